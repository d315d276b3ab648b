"""Measures the levels of source samples wherever they are."""

import logging

import numpy as np
import torch

from melmill.features.backends.cuda import levels as kernel
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.ragged import Ragged

log = logging.getLogger(__name__)


class Meter:
    def __init__(self, launcher: Launcher | None) -> None:
        self._launcher = launcher

    def measure(self, audio: Ragged, position: int = 0) -> torch.Tensor:
        """A row of `levels.Levels` for each item, on the audio's device."""
        if launcher := self._launcher:
            try:
                return kernel.levels(launcher, audio, position)
            except KernelUnavailable as reason:
                log.warning("The CPU measures the audio's levels, more slowly. %s", reason)
                self._launcher = None
        from melmill.features.backends.numba import levels

        samples = audio.data.cpu().numpy()
        bounds = zip(audio.starts.tolist(), (audio.starts + audio.lengths).tolist(), strict=True)
        rows = [levels.measure(samples[start:stop], position) for start, stop in bounds]
        return torch.from_numpy(np.stack(rows)).to(audio.data.device)
