"""Launches levels.cu."""

from pathlib import Path

import numpy as np

from melmill.audio.levels import NOTHING, TILE, weights
from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.ragged import Array, Ragged

THREADS = 256
_BYTES_A_THREAD = 48


def kernel(int16: bool) -> Kernel:
    constants = ("INT16", int16), ("TILE", TILE), ("THREADS", THREADS), ("FIELDS", len(NOTHING))
    source = Path(__file__).with_suffix(".cu")
    return Kernel(source, "levels", constants, THREADS * _BYTES_A_THREAD)


def levels(launcher: Launcher, audio: Ragged, position: int = 0) -> Array:
    """A row of `melmill.audio.levels.Levels` for each item, which has under 2**31 samples."""
    bounds = launcher.upload(np.stack([audio.starts, audio.lengths], axis=1))
    result = launcher.new((len(audio), len(NOTHING)), np.int64)
    arguments = bounds, audio.data, position, launcher.table(weights), result
    launcher.launch(kernel(audio.data.element_size() == 2), len(audio), THREADS, *arguments)
    return result
