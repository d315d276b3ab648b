"""Launches lilcom.cu."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.features import lilcom
from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.lilcom import Integers
from melmill.features.ragged import Array, Ragged

THREADS, WARP = 512, 32
WORD_BYTES = 8


@cache
def kernel(name: str, tick_power: int) -> Kernel:
    constants = {
        "THREADS": THREADS,
        "TICK_POWER": tick_power,
        "MARK": int.from_bytes(lilcom.MARK, "little"),
        "MARK_BITS": 8 * len(lilcom.MARK),
    } | {n: getattr(lilcom, n) for n in ("HEADER_NUMBERS", "ONE", "MOST_TICKS", "WIDEST")}
    return Kernel(Path(__file__).with_suffix(".cu"), name, tuple(constants.items()))


def rounded(launcher: Launcher, values: Array, tick_power: int) -> Array:
    result, count = launcher.new(values.shape, np.float32), math.prod(values.shape)
    blocks = -(-count // THREADS)
    launcher.launch(kernel("round_values", tick_power), blocks, THREADS, values, count, result)
    return result


def encode(
    launcher: Launcher, features: Ragged, tick_power: int, fetch: Callable[[Array], NDArray[Any]]
) -> tuple[Array, Integers]:
    """A packed batch's chunks end to end, and their bounds. `fetch` waits for their sizes."""
    chunks, dim = lilcom.chunks_of(features.starts, features.lengths), features.data.shape[1]
    numbers = len(features.data) * dim + len(chunks) * lilcom.HEADER_NUMBERS
    batch = launcher.upload(chunks), features.data, dim, launcher.new((numbers,), np.uint8)
    measured = launcher.new((len(chunks),), np.int64)
    launcher.launch(kernel("measure", tick_power), len(chunks), THREADS, *batch, measured)
    lilcom.refuse_unfit(chunks, sizes := fetch(measured), tick_power)

    bounds = lilcom.bounds_of(sizes)
    content = launcher.new((whole_words(bounds[-1]),), np.uint8, zeroed=True)
    arguments = *batch, launcher.upload(bounds), content
    launcher.launch(kernel("encode", tick_power), len(chunks), THREADS, *arguments)
    return content, bounds


def decode(
    launcher: Launcher,
    content: Array,
    bounds: Integers,
    lengths: Integers,
    dim: int,
    tick_power: int,
) -> Array:
    """The inverse, from `content` of whole words."""
    chunks = lilcom.chunks_of(lilcom.bounds_of(lengths), lengths)
    result = launcher.new((int(lengths.sum()), dim), np.float32, zeroed=True)
    arguments = launcher.upload(chunks), content, launcher.upload(bounds), dim, result
    launcher.launch(kernel("decode", tick_power), len(chunks), WARP, *arguments)
    return result


def whole_words(size: int) -> int:
    return -(-int(size) // WORD_BYTES) * WORD_BYTES
