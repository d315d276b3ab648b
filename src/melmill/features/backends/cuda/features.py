"""Specialises features.cu on the options, builds its tables, and launches it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.features.backends.cuda import banks, tiles
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Argument, Kernel, Launcher, encode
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
    kept_tables: int = 0
    """So many stay in registers of the tables `between_passes`, `unpacking` and `window`."""

    @property
    def group_size(self) -> int:
        """Filters at once. Eight threads share one, and so read the spectra in different banks."""
        return self.threads // 8


SHAPES = {
    8: Shape(4, 1, 32, 256, 4),
    16: Shape(4, 2, 32, 256, 4),
    32: Shape(4, 4, 32, 256, 4),
    64: Shape(8, 4, 32, 256, 4),
    128: Shape(8, 8, 32, 256, 4),
    256: Shape(16, 8, 16, 128, 8, 6),
    400: Shape(20, 10, 16, 256, 4, 6),
    512: Shape(16, 16, 16, 256, 4, 6),
    1024: Shape(32, 16, 8, 128, 4, 6),
    2048: Shape(32, 32, 8, 256, 2, 6),
}
"""By FFT size. From 256 on, each is within 3% of the quickest that was tried on an H200."""
ONLY_WINDOWED = SHAPES | {
    512: Shape(16, 16, 16, 128, 4, 16, kept_tables=3),
    1024: Shape(32, 16, 8, 128, 4, 12, kept_tables=1),
}
"""Where nothing else is done to a frame, which leaves registers to spare."""
LEAST_CLASSIC_FFT = 256


def features(
    launcher: Launcher,
    excerpts: Excerpts,
    options: FeatureType,
    keys: NDArray[np.uint64],
    warps: NDArray[np.float64],
) -> Array:
    result = tiles.new_result(launcher, excerpts.held, excerpts.counts, options.dim)
    if len(result) == 0:
        return result
    audio, is_alike = excerpts.held.data, (warps == warps[0]).all()  # which spares sorting them
    factors = tuple((warps[:1] if is_alike else np.unique(warps)).tolist())
    program = _program(options, factors, audio.element_size() == 2)
    if program.kernel.shared_bytes > launcher.max_shared_bytes:
        raise KernelUnavailable(f"A shift of {options.hop} samples is too long for the kernel.")

    shape = program.shape
    which = 0 if is_alike else np.searchsorted(factors, warps)
    work = tiles.cut(launcher, excerpts, shape.frames * shape.rounds, keys=keys, banks=which)
    tables = (launcher.table(_Program.table, program, n) for n in range(len(program.tables)))
    blocks, partial = len(work.owners), None
    if options.normalize_utterance:
        partial = launcher.new((blocks, max(shape.threads, options.dim), 2), np.float64)
    arguments = (*work, audio, *tables, *program.settings, partial, result)
    launcher.launch(program.kernel, blocks, shape.threads, *arguments)
    return result


@dataclass(frozen=True, eq=False)
class _Program:
    """All that follows from the options. Unlike them, it takes no time to look up."""

    shape: Shape
    kernel: Kernel
    tables: tuple[NDArray[Any], ...]
    settings: tuple[bytes, ...]

    def table(self, number: int) -> NDArray[Any]:
        return self.tables[number]


@lru_cache(maxsize=64)
def _program(options: FeatureType, warps: tuple[float, ...], int16: bool) -> _Program:
    sizes = [size for size in SHAPES if size >= LEAST_CLASSIC_FFT or not _is_classic(options)]
    if options.fft_size not in sizes:
        raise KernelUnavailable(f"The kernel has FFTs of {sizes}, not {options.fft_size}.")
    shape = _shape(options)
    bank = banks.grouped(options, warps, shape.group_size)
    tables = _spectrum_tables(options, shape), bank.first_bins, bank.weights, _projection(options)
    settings = tuple(map(encode, _settings(options)))
    return _Program(shape, _kernel(options, shape, bank, int16), tables, settings)


def _shape(options: FeatureType) -> Shape:
    is_only_windowed = not (_is_classic(options) or options.removes_dc or options.frame_preemphasis)
    return (ONLY_WINDOWED if is_only_windowed else SHAPES)[options.fft_size]


def _kernel(options: FeatureType, shape: Shape, bank: banks.Banks, int16: bool) -> Kernel:
    # Leaving the bins out that no filter reads would change how the others are rounded.
    keeps_all = _is_classic(options) or not options.has_filters
    constants = {name.upper(): value for name, value in shape._asdict().items()} | {
        "TILE_FRAMES": shape.frames * shape.rounds,
        "INT16": int16,
        "WINDOW": options.window,
        "HOP": options.hop,
        "FIRST_SAMPLE": options.frame_start(0),
        "REPEAT_EDGE": options.repeats_edge,
        "MIRROR": options.pad_mode != "zeros",
        "EMPHASIZE_SIGNAL": options.preemphasize_signal,
        "EMPHASIZE_FRAME": options.frame_preemphasis > 0 or _is_classic(options),
        "DITHER": options.dither > 0,
        "REMOVE_DC": options.removes_dc,
        "RAW_ENERGY": options.raw_energy,
        "ENERGY_COLUMN": -1 if options.energy_column is None else options.energy_column,
        "USE_POWER": options.use_power,
        "FUSED": not _is_classic(options),
        "TWISTED": _is_twisted(options, shape),
        "USED_BINS": options.fft_size if keeps_all else bank.used_bins,
        "GROUP_SIZE": shape.group_size,
        "GROUP_QUADS": bank.group_quads,
        "BANK_QUADS": bank.weights[0].size // 4,
        "NORMALIZE": options.normalize_utterance,
        "ADD_EPSILON": options.magnitude_epsilon > 0,
        "USE_LOG": options.use_log_fbank,
        "ADD_OFFSET": options.log_offset > 0,
        "FILTERS": options.num_mel_bins * options.has_filters,
        "CEPSTRA": options.projection() is not None,
        "DIM": options.dim,
    }
    # No less than `struct Shared`, which the compiler checks.
    samples = (shape.frames - 1) * options.hop + options.window + 2 * shape.team
    mels = shape.frames * (options.num_mel_bins * options.has_filters + 9)
    spectra = shape.frames * (shape.team * (shape.points | 4) + 8)
    floats = samples + max(spectra, mels) + mels + shape.frames + 4
    source = Path(__file__).with_suffix(".cu")
    return Kernel(source, "features", tuple(constants.items()), 4 * floats)


def _is_classic(options: FeatureType) -> bool:
    """Frames must be the same whether this kernel normalizes them, or a later step does."""
    return options.framewise.is_classic


def _is_twisted(options: FeatureType, shape: Shape) -> bool:
    return not _is_classic(options) and shape.team.bit_count() == 1


def _settings(options: FeatureType) -> tuple[Argument, ...]:
    frames = (options.sample_scale, options.dither, options.preemphasis, options.least_energy)
    floor, scale = options.mel_floor, options.log_scale
    logarithm = (floor, scale * math.log(floor), scale, options.log_offset)
    offsets = np.float64(options.variance_offset), np.float64(options.deviation_offset)
    return (*frames, *logarithm, options.magnitude_epsilon, *offsets)


def _spectrum_tables(options: FeatureType, shape: Shape) -> NDArray[np.float32]:
    """A `struct SpectrumTables`, in which a member's factors for two points lie together."""
    bins = options.fft_size // 2
    window = np.pad(options.window_weights(), (0, options.fft_size - options.window))
    window = window if _is_classic(options) else window / 2  # see POWER_SCALE
    between_passes = np.outer(np.arange(shape.points), np.arange(shape.team)).ravel() / bins
    if _is_twisted(options, shape):
        between_passes = np.resize(_twisted_turns(shape), bins)
    unpacking = np.arange(bins // 2) / options.fft_size
    twiddles = np.exp(-2j * np.pi * np.concatenate([between_passes, unpacking]))
    by_point = np.concatenate([window, twiddles.view(np.float64)]).reshape(-1, 2, shape.team, 2)
    return by_point.swapaxes(1, 2).astype(np.float32, order="C")


def _twisted_turns(shape: Shape) -> NDArray[np.float64]:
    """The angles of `twisted_dft`'s factors, for each of a member's shares, by member."""
    steps = np.arange(shape.points).reshape(-1, shape.team) / shape.points
    sizes = (2 << level for level in range(shape.team.bit_length() - 1))
    turns = [(steps + k) / size for size in sizes for k in range(math.ceil(size / 4))]
    return np.stack(turns or [steps], axis=1)


def _projection(options: FeatureType) -> NDArray[np.float32]:
    if (projection := options.projection()) is None:
        return np.zeros(0, np.float32)
    rows = np.pad(projection.T, ((0, 0), (0, -options.num_mel_bins % 4)))
    return rows.astype(np.float32, order="C")
