"""Cuts a ragged batch into tiles of outputs. tiles.cuh is the device's side."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.ragged import Array, Excerpts, Ragged

FIND_OWNERS = Kernel(Path(__file__).with_suffix(".cu"), "find_owners")
THREADS = 128
HELD, TOTAL, COUNT = 1, 3, 5
"""Columns of `struct Item`."""


class Tiles(NamedTuple):
    items: Array
    """A `struct Item` for each item."""
    owners: Array
    """The item that each tile belongs to."""


def cut(
    launcher: Launcher,
    excerpts: Excerpts,
    size: int,
    *,
    alignment: int = 1,
    keys: NDArray[np.uint64] | None = None,
    banks: ArrayLike = 0,
) -> Tiles:
    """An item's tiles start at its first output, rounded down to a multiple of `alignment`."""
    tiles = (excerpts.counts + excerpts.firsts % alignment + size - 1) // size
    fields = (
        excerpts.held.starts,
        excerpts.held.lengths,
        excerpts.origins,
        excerpts.totals,
        excerpts.firsts,
        excerpts.counts,
        np.cumsum(excerpts.counts) - excerpts.counts,
        np.cumsum(tiles) - tiles,
        0 if keys is None else keys.view(np.int64),
        banks,
    )
    records = launcher.staging((len(tiles), len(fields)), np.int64)
    for column, field in enumerate(fields):
        records[:, column] = field
    items, count = launcher.send(records), int(tiles.sum())
    if excerpts.held.used is not None and excerpts.used is not None:
        # The tiles cover all the room. Those beyond the true count find nothing to do.
        items[:, HELD] = items[:, TOTAL] = excerpts.held.used
        items[:, COUNT] = excerpts.used
    owners = launcher.new((count,), np.int32)
    launcher.launch(FIND_OWNERS, -(-count // THREADS), THREADS, items, len(records), owners, count)
    return Tiles(items, owners)


def new_result(launcher: Launcher, batch: Ragged, rows: NDArray[np.int64], *columns: int) -> Array:
    """Float32, with `rows` for each item. No kernel writes padding, so that starts as zero."""
    return launcher.new((int(rows.sum()), *columns), np.float32, zeroed=batch.used is not None)
