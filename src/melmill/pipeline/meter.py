"""Measures the levels of source samples wherever they are."""

import logging

from melmill.features.backends.cuda import levels as kernel
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.frontend import Frontend
from melmill.features.ragged import Array, Ragged

log = logging.getLogger(__name__)


class Meter:
    def __init__(self, frontend: Frontend) -> None:
        self._frontend, self._launcher = frontend, frontend.launcher

    def measure(self, audio: Ragged, position: int = 0) -> Array:
        """A row of `levels.Levels` for each item, on the audio's device."""
        if launcher := self._launcher:
            try:
                return kernel.levels(launcher, audio, position)
            except KernelUnavailable as reason:
                log.warning("The CPU measures the audio's levels, more slowly. %s", reason)
                self._launcher = None
        from melmill.features.backends.numba import levels

        samples = self._frontend.tensor(audio.data).cpu().numpy()
        return self._frontend.upload(levels.measure(samples, audio.starts, audio.lengths, position))
