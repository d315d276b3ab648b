"""Features in lilcom's chunks, as Lhotse's `lilcom_chunky` reads them from any file."""

import os
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from melmill.features.lilcom import CHUNK_FRAMES, Integers, chunk_count
from melmill.store.index import Index, damaged

DATASET = "lilcom"
DATA_OFFSET = 1 << 14
"""Where the chunks begin in a shard. HDF5's records come before."""


def own_bounds(bounds: Integers, offset: int, frames: int) -> Integers:
    """Of the chunks of the utterance that begins at `offset`."""
    first = int(bounds.searchsorted(offset))
    return bounds[first : first + 1 - (-frames // CHUNK_FRAMES)]


def storage_keys(index: Index) -> list[str]:
    """Lhotse's: an utterance's offset, and then the size of each of its chunks."""
    bounds, offsets, frames = (
        index.chunk_bounds,
        index.placement["offset"],
        index.placement["frames"],
    )
    assert bounds is not None
    sizes, firsts = list(map(str, np.diff(bounds).tolist())), bounds.searchsorted(offsets)
    places = np.stack([offsets, firsts, firsts + chunk_count(frames)], axis=1).tolist()
    return [f"{at},{','.join(sizes[first:stop])}" if at else "" for at, first, stop in places]


class CompactRows:
    """An utterance, decoded by the stock library just as it will be for Lhotse."""

    def __init__(self, file: BinaryIO, bounds: Integers, frames: int, dim: int) -> None:
        self._file, self._bounds, self._frames, self._dim = file, bounds.tolist(), frames, dim

    def __len__(self) -> int:
        return self._frames

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        first, stop, _ = where.indices(self._frames)
        skipped, lead = divmod(first, CHUNK_FRAMES)
        chunks = map(self._chunk, range(skipped, -(-stop // CHUNK_FRAMES)))
        values = np.concatenate([np.empty((0, self._dim), np.float32), *chunks])
        return values[lead : lead + max(0, stop - first)]

    def _chunk(self, number: int) -> NDArray[np.float32]:
        import lilcom

        begin, end = self._bounds[number : number + 2]
        frames = min(CHUNK_FRAMES, self._frames - number * CHUNK_FRAMES)
        with suppress(ValueError, MemoryError):
            values = lilcom.decompress(os.pread(self._file.fileno(), end - begin, begin))
            if values.shape == (frames, self._dim):
                return values
        raise damaged(self._file.name, f"has a damaged chunk at byte {begin}")
