"""Cuts a ragged batch into tiles of outputs. tiles.cuh is the device's side."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.ragged import Array, Excerpts, Ragged

LAY_OUT = Kernel(Path(__file__).with_suffix(".cu"), "lay_out")
THREADS = 128
START, HELD, ORIGIN, TOTAL, FIRST, COUNT, KEY, BANK, OUTPUTS_END, TILES_END = range(10)
"""The columns that tiles.cu takes."""
ITEM_WORDS = 10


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
    held, counts = excerpts.held, excerpts.counts
    covered = counts if alignment == 1 else counts + excerpts.firsts % alignment
    fields = held.starts, held.lengths, excerpts.origins, excerpts.totals, excerpts.firsts, counts
    staged = launcher.staging((TILES_END + 1, len(counts)), np.int64)
    np.concatenate(fields, out=staged[:KEY].ravel())
    staged[KEY] = 0 if keys is None else keys.view(np.int64)
    staged[BANK] = banks
    counts.cumsum(out=staged[OUTPUTS_END])
    ends = ((covered + (size - 1)) // size).cumsum(out=staged[TILES_END])
    count = int(ends[-1]) if len(ends) else 0
    columns = launcher.send(staged)
    if held.used is not None and excerpts.used is not None:
        # The tiles cover all the room. Those beyond the true count find nothing to do.
        columns[HELD] = columns[TOTAL] = held.used
        columns[COUNT] = excerpts.used
    items = launcher.new((len(counts), ITEM_WORDS), np.int64)
    owners, blocks = launcher.new((count,), np.int32), -(-max(count, len(counts)) // THREADS)
    launcher.launch(LAY_OUT, blocks, THREADS, columns, len(counts), count, items, owners)
    return Tiles(items, owners)


def new_result(launcher: Launcher, batch: Ragged, rows: NDArray[np.int64], *columns: int) -> Array:
    """Float32, with `rows` for each item. No kernel writes padding, so that starts as zero."""
    return launcher.new((int(rows.sum()), *columns), np.float32, zeroed=batch.used is not None)
