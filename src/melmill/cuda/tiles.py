"""Cuts a ragged batch into tiles of outputs. tiles.cuh is the device's side."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from melmill.cuda.runtime import Launcher
from melmill.ragged import Excerpts


class Tiles(NamedTuple):
    items: torch.Tensor
    """A `struct Item` for each item."""
    owners: torch.Tensor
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
    tiles = -(-(excerpts.counts + excerpts.firsts % alignment) // size)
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
    items = np.empty((len(tiles), len(fields)), np.int64)
    for column, field in enumerate(fields):
        items[:, column] = field
    owners = np.repeat(np.arange(len(tiles), dtype=np.int32), tiles)
    return Tiles(launcher.upload(items), launcher.upload(owners))
