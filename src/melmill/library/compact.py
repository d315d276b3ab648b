"""Reads a compact shard's utterances with the compiled decoder, which is quicker than lilcom's."""

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.store.compact import own_bounds
from melmill.store.index import damaged, read_arrays


class CompactShard:
    def __init__(self, path: str, dim: int, tick_power: int) -> None:
        index = Path(path).with_suffix(".npz")
        self._bounds, placement = read_arrays(index, "chunk_bounds", "placement")
        stored = placement[placement["offset"] > 0]
        self._offsets, self._checksums = stored["offset"].copy(), stored["checksum"].copy()
        self._dim, self._tick_power = dim, tick_power

    def read(self, file: BinaryIO, offset: int, frames: int) -> NDArray[np.float32]:
        """That decoder cannot tell damage, so the checksum has to."""
        from melmill.features.backends.numba.lilcom import decode

        bounds = own_bounds(self._bounds, offset, frames) - offset
        content = os.pread(file.fileno(), bounds[-1], offset)
        if xxh3_64_intdigest(content) != self._checksums[self._offsets.searchsorted(offset)]:
            raise damaged(file.name, f"has a damaged chunk in the utterance at byte {offset}")
        form = np.array([frames]), self._dim, self._tick_power
        return decode(np.frombuffer(content, np.uint8), bounds, *form)
