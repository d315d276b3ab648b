"""Launches the kernels that read features. Each has a file of its name."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from melmill.features import filters
from melmill.features.backends.cuda import tiles
from melmill.features.backends.cuda.runtime import Argument, Kernel, Launcher
from melmill.features.ragged import Array, Excerpts, Ragged
from melmill.features.types import FeatureType
from melmill.options import CmvnOptions, DeltaOptions

THREADS = 128
MOMENTS_TILE = 256
DELTAS_TILE = 32
ROWS_TILE = 128
FLOOR_THREADS = 512
NORMALIZE_TILE = 1024
"""Each tile first sums a whole window, so shorter tiles read more."""
NORMALIZE_DEPTH = 8
"""Frames loaded at once. For an hour on an H100: 0.18 ms with 4, 0.16 with 8, 0.17 with 16."""
FIXED, ONLINE, SLIDING, CENTERED = range(4)
MOST_FRAMES = 2**30
"""Frames are counted in 32 bits. At 10 ms each, this is four months."""


def moments(launcher: Launcher, features: Ragged) -> Array:
    dim, work = features.data.shape[1], _cut(launcher, features, MOMENTS_TILE)
    partial = launcher.new((len(work.owners), dim, 2), np.float64)
    result = launcher.new((len(features), 2, dim + 1), np.float64)
    sum_tiles, sum_items = (
        _kernel("moments", name, TILE_FRAMES=MOMENTS_TILE) for name in ("sum_tiles", "sum_items")
    )
    _launch_on_columns(launcher, sum_tiles, work, features, partial)
    blocks = -(-len(features) * (dim + 1) // THREADS)
    launcher.launch(sum_items, blocks, THREADS, work.items, len(features), partial, dim, result)
    return result


def normalize(
    launcher: Launcher,
    features: Ragged,
    cmvn: CmvnOptions,
    global_stats: Array | None,
    priors: Array | None,
) -> Array:
    dim = features.data.shape[1]
    modes = {"online": ONLINE, "sliding": CENTERED if cmvn.center else SLIDING}
    kernel = _kernel(
        "normalize",
        "normalize",
        MODE=modes.get(cmvn.mode, FIXED),
        NORM_VARS=cmvn.norm_vars,
        TILE_FRAMES=NORMALIZE_TILE,
        DEPTH=NORMALIZE_DEPTH,
        THREADS=THREADS,
    )
    skipped = launcher.table(_column_mask, dim, cmvn.skip_dims)
    spans = (cmvn.cmn_window, cmvn.min_cmn_window, cmvn.speaker_frames, cmvn.global_frames)
    settings = (skipped, global_stats, priors, *(np.int32(min(n, MOST_FRAMES)) for n in spans))
    result = tiles.new_result(launcher, features, features.lengths, dim)
    work = _cut(launcher, features, NORMALIZE_TILE)
    _launch_on_columns(launcher, kernel, work, features, *settings, result)
    return result


def deltas(launcher: Launcher, features: Ragged, options: DeltaOptions) -> Array:
    orders, reach = options.order + 1, options.order * options.window
    kernel = _kernel("deltas", "deltas", ORDERS=orders, REACH=reach, TILE_FRAMES=DELTAS_TILE)
    result = tiles.new_result(launcher, features, features.lengths, orders * features.data.shape[1])
    weights, work = launcher.table(_delta_filters, options), _cut(launcher, features, DELTAS_TILE)
    _launch_on_columns(launcher, kernel, work, features, weights, result)
    return result


def floored(launcher: Launcher, frames: Ragged, options: FeatureType) -> Array:
    kernel, dim = _kernel("floored", "floored", THREADS=FLOOR_THREADS), frames.data.shape[1]
    result = tiles.new_result(launcher, frames, frames.lengths, dim)
    arguments = _cut(launcher, frames, MOST_FRAMES).items, frames.data, dim, options.dynamic_range
    launcher.launch(kernel, len(frames), FLOOR_THREADS, *arguments, result)
    return result


def rows(launcher: Launcher, frames: Excerpts, options: FeatureType) -> Array:
    kernel = _kernel(
        "rows",
        "rows",
        STACKED=options.stack_frames,
        SHIFT=options.stack_shift,
        FIRST_FRAME=options.row_start(0),
        REPEAT_EDGES=options.stack_centered,
        TILE_FRAMES=ROWS_TILE,
    )
    result = tiles.new_result(launcher, frames.held, frames.counts, options.dim)
    work = tiles.cut(launcher, frames, ROWS_TILE)
    arguments = *work, len(work.owners), frames.held.data, options.dim, result
    launcher.launch(kernel, -(-len(work.owners) * options.dim // THREADS), THREADS, *arguments)
    return result


def _kernel(source: str, name: str, **constants: int) -> Kernel:
    return Kernel(Path(__file__).with_name(f"{source}.cu"), name, tuple(constants.items()))


def _cut(launcher: Launcher, features: Ragged, size: int) -> tiles.Tiles:
    if features.lengths.max(initial=0) >= MOST_FRAMES:
        raise ValueError(f"An item must have fewer than {MOST_FRAMES} frames.")
    return tiles.cut(launcher, Excerpts.whole(features, features.lengths, features.used), size)


def _launch_on_columns(
    launcher: Launcher, kernel: Kernel, work: tiles.Tiles, features: Ragged, *rest: Argument
) -> None:
    count, dim = len(work.owners), features.data.shape[1]
    blocks = -(-count * dim // THREADS)
    launcher.launch(kernel, blocks, THREADS, *work, count, features.data, dim, *rest)


def _column_mask(dim: int, columns: tuple[int, ...]) -> NDArray[np.bool_]:
    return np.isin(np.arange(dim), columns)


def _delta_filters(options: DeltaOptions) -> NDArray[np.float32]:
    return filters.delta_filters(options).astype(np.float32)
