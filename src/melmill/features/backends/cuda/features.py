"""Specialises features.cu on the options, builds its tables, and launches it."""

import math
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.features.backends.cuda import tiles
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.ragged import Array, Excerpts
from melmill.features.types import FeatureType


class Shape(NamedTuple):
    """`team` threads share a frame, with `points` complex numbers each."""

    points: int
    team: int
    frames: int
    threads: int
    resident_blocks: int
    """How many blocks should fit a multiprocessor, which caps each thread's registers."""
    rounds: int = 1
    """A block does this many times `frames`, and has the next samples fetched meanwhile."""
    keep_factors: bool = False


SHAPES = {
    8: Shape(4, 1, 32, 256, 4),
    16: Shape(4, 2, 32, 256, 4),
    32: Shape(4, 4, 32, 256, 4),
    64: Shape(8, 4, 32, 256, 4),
    128: Shape(8, 8, 32, 256, 4),
    256: Shape(16, 8, 16, 128, 8, 6),
    400: Shape(20, 10, 16, 256, 4),
    512: Shape(16, 16, 16, 256, 4, 6),
    1024: Shape(32, 16, 8, 128, 4, 6),
    2048: Shape(32, 32, 8, 256, 2, 6),
}
"""By FFT size. From 256 on, each is within 3% of the quickest that was tried on an H200."""
WINDOWED_512 = Shape(16, 16, 16, 128, 4, 8, keep_factors=True)
"""A tenth quicker where a frame is only windowed, and a tenth slower for Kaldi's."""
LEAST_CLASSIC_FFT = 256


def features(
    launcher: Launcher,
    excerpts: Excerpts,
    options: FeatureType,
    keys: NDArray[np.uint64],
    warps: NDArray[np.float64],
) -> Array:
    sizes = [size for size in SHAPES if size >= LEAST_CLASSIC_FFT or not options.is_classic]
    if options.fft_size not in sizes:
        raise KernelUnavailable(f"The kernel has FFTs of {sizes}, not {options.fft_size}.")
    audio, shape = excerpts.held.data, _shape(options)
    kernel = _kernel(options, shape, audio.element_size() == 2)
    if kernel.shared_bytes > launcher.max_shared_bytes:
        raise KernelUnavailable(f"A shift of {options.hop} samples is too long for the kernel.")

    result = tiles.new_result(launcher, excerpts.held, excerpts.counts, options.dim)
    if len(result) == 0:
        return result
    distinct = np.unique(warps)
    factors = tuple(distinct.tolist())
    tables = (
        launcher.table(_spectrum_tables, options, shape),
        launcher.table(_filters, options, factors),
        launcher.table(_filter_weights, options, factors),
        launcher.table(_projection, options) if dict(kernel.constants)["CEPSTRA"] else None,
    )
    work = tiles.cut(
        launcher,
        excerpts,
        shape.frames * shape.rounds,
        keys=keys,
        banks=distinct.searchsorted(warps),
    )
    arguments = (*work, audio, *tables, *_settings(options), result)
    launcher.launch(kernel, len(work.owners), shape.threads, *arguments)
    return result


def _shape(options: FeatureType) -> Shape:
    is_only_windowed = not (options.is_classic or options.removes_dc or options.frame_preemphasis)
    return (
        WINDOWED_512 if is_only_windowed and options.fft_size == 512 else SHAPES[options.fft_size]
    )


@lru_cache(maxsize=64)
def _kernel(options: FeatureType, shape: Shape, int16: bool) -> Kernel:
    constants = {name.upper(): value for name, value in shape._asdict().items()} | {
        "INT16": int16,
        "WINDOW": options.window,
        "HOP": options.hop,
        "FIRST_SAMPLE": options.frame_start(0),
        "REPEAT_EDGE": options.repeats_edge,
        "MIRROR": options.pad_mode != "zeros",
        "EMPHASIZE_SIGNAL": options.preemphasize_signal,
        "EMPHASIZE_FRAME": options.frame_preemphasis > 0 or options.is_classic,
        "DITHER": options.dither > 0,
        "REMOVE_DC": options.removes_dc,
        "RAW_ENERGY": options.raw_energy,
        "ENERGY_COLUMN": -1 if options.energy_column is None else options.energy_column,
        "USE_POWER": options.use_power,
        "QUICK_ROOT": not options.is_classic,
        "ADD_EPSILON": options.magnitude_epsilon > 0,
        "USE_LOG": options.use_log_fbank,
        "ADD_OFFSET": options.log_offset > 0,
        "FILTERS": options.num_mel_bins * options.has_filters,
        "CEPSTRA": options.projection() is not None,
        "DIM": options.dim,
    }
    # No less than `struct Shared`, which the compiler checks.
    samples = (shape.frames - 1) * options.hop + options.window + 2 * shape.team
    mels = shape.frames * (constants["FILTERS"] + 4)
    spectra = shape.frames * (shape.team * (shape.points | 4) + 8)
    floats = max(samples, mels) + max(spectra, mels) + shape.frames + 4
    source = Path(__file__).with_suffix(".cu")
    return Kernel(source, "features", tuple(constants.items()), 4 * floats)


def _settings(options: FeatureType) -> tuple[float, ...]:
    frames = (options.sample_scale, options.dither, options.preemphasis, options.least_energy)
    floor, scale = options.mel_floor, options.log_scale
    logarithm = (floor, scale * math.log(floor), scale, options.log_offset)
    return (*frames, *logarithm, options.magnitude_epsilon)


def _spectrum_tables(options: FeatureType, shape: Shape) -> NDArray[np.float32]:
    """A `struct SpectrumTables`, in which a member's factors for two points lie together."""
    bins = options.fft_size // 2
    window = np.pad(options.window_weights(), (0, options.fft_size - options.window))
    between_passes = np.outer(np.arange(shape.points), np.arange(shape.team)).ravel() / bins
    unpacking = np.arange(bins // 2) / options.fft_size
    twiddles = np.exp(-2j * np.pi * np.concatenate([between_passes, unpacking]))
    by_point = np.concatenate([window, twiddles.view(np.float64)]).reshape(-1, 2, shape.team, 2)
    return by_point.swapaxes(1, 2).astype(np.float32, order="C")


@lru_cache(maxsize=1024)
def _sparse_bank(options: FeatureType, warp: float) -> list[tuple[int, NDArray[np.float32]]]:
    """Each filter's first bin and weights, widened to whole quads of the spectrum."""
    sparse = []
    for weights in options.mel_bank(warp).T:
        live = np.flatnonzero(weights) if weights.any() else [0]
        first, stop = live[0] // 4 * 4, live[-1] // 4 * 4 + 4
        sparse.append((first, np.pad(weights, (0, 3))[first:stop].astype(np.float32)))
    return sparse


def _filters(options: FeatureType, warps: tuple[float, ...]) -> NDArray[np.int32]:
    """A `struct Filter` for each filter of each bank."""
    rows, first_quad = [], 0
    for warp in warps:
        for first_bin, weights in _sparse_bank(options, warp):
            rows.append((first_bin, first_quad, len(weights) // 4, 0))
            first_quad += len(weights) // 4
    return np.array(rows, np.int32)


def _filter_weights(options: FeatureType, warps: tuple[float, ...]) -> NDArray[np.float32]:
    return np.concatenate([weights for warp in warps for _, weights in _sparse_bank(options, warp)])


def _projection(options: FeatureType) -> NDArray[np.float32]:
    rows = np.asarray(options.projection()).T
    return np.pad(rows, ((0, 0), (0, -options.num_mel_bins % 4))).astype(np.float32, order="C")
