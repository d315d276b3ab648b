"""Reads a shard's HDF5 file: a dataset for each utterance, or lilcom's chunks in one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from melmill.base.files import read_range
from melmill.base.mapped import cached_bytes
from melmill.features.lilcom import Integers, bounds_of, chunk_places
from melmill.store.compact import CompactRows, own_bounds
from melmill.store.index import Index, damaged
from melmill.store.plan import Plan, Shard
from melmill.store.rows import CHUNK_FRAMES, FileRows, Rows, checksum_of


def structure_checksum(file: BinaryIO, index: Index) -> int:
    """Covers every byte that the utterances' own checksums do not."""
    offsets = index.placement["offset"]
    stored = offsets.argsort()[np.count_nonzero(offsets == 0) :]
    begins = [0, *(offsets + index.sizes())[stored].tolist()]
    ends = [*offsets[stored].tolist(), os.fstat(file.fileno()).st_size]
    state = xxhash.xxh3_64()
    for begin, end in ((b, e) for b, e in zip(begins, ends, strict=True) if b < e):
        for chunk in read_range(file.fileno(), begin, end):
            state.update(chunk)
    return state.intdigest()


class ShardReader:
    """Reads by the offsets of the index. Threads may share it."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self.dim, self.dtype = index.about["dim"], np.dtype(index.about["dtype"])
        self.file = path.open("rb", buffering=0)
        self.sizes = index.sizes()

    @classmethod
    def named(cls, plan: Plan, name: str) -> Self:
        copy = plan.shard(name).copy_named(name)
        return cls(plan.layout.shard(copy, name), Index.load(plan.layout.index(copy, name)))

    def __getitem__(self, row: int) -> Rows:
        frames, offset, _ = self.index.placement[row].item()
        if not offset:
            raise KeyError(f"{self.path} does not hold row {row}")
        if (bounds := self.index.chunk_bounds) is None:
            return FileRows(self.file, offset, frames, self.dim, self.dtype)
        return CompactRows(self.file, own_bounds(bounds, offset, frames), frames, self.dim)

    def content(self, row: int) -> FileRows:
        """An utterance's bytes, as a column."""
        offset = int(self.index.placement["offset"][row])
        return FileRows(self.file, offset, int(self.sizes[row]), 1, np.uint8)

    def stored_rows(self) -> list[int]:
        return np.flatnonzero(self.index.placement["offset"]).tolist()

    def sample(self, shard: Shard, count: int) -> list[int]:
        """Stored rows in the seeded order that validation takes them in."""
        order = shard.spot_checks()
        return order[self.index.placement["offset"][order] > 0][:count].tolist()

    def checked(self, row: int) -> Rows:
        """Damage must not pass into a file that checks out."""
        with suppress(EOFError):
            if checksum_of(self.content(row)) == self.index.placement["checksum"][row]:
                return self[row]
        raise damaged(f"Dataset {row} of {self.path}", "differs from what was written")

    def batches(self, most_frames: int) -> Iterator[list[int]]:
        """The stored rows in order. One that is longer than a batch or a chunk comes alone."""
        batch: list[int] = []
        frames, total = self.index.placement["frames"].tolist(), 0
        for row in self.stored_rows():
            weight = most_frames + 1 if frames[row] > CHUNK_FRAMES else frames[row]
            if batch and total + weight > most_frames:
                yield batch
                batch, total = [], 0
            batch.append(row)
            total += weight
        if batch:
            yield batch

    def read_into(self, values: NDArray[Any], rows: Integers) -> None:
        """Fill the start of `values` with what is stored of `rows`, end to end."""
        offsets, sizes = self.index.placement["offset"][rows], self.sizes[rows]
        places, content = bounds_of(sizes), values.reshape(-1).view(np.uint8)
        gaps = np.flatnonzero(offsets[1:] != (offsets + sizes)[:-1]) + 1
        for first, stop in pairwise([0, *gaps, len(rows)]):
            place = content[places[first] : places[stop]]
            if (cached := cached_bytes(self.file.fileno(), offsets[first], len(place))) is None:
                self.content(rows[first]).read_into(place)
            else:
                place[:] = cached

    def bounds_within(self, rows: Integers) -> Integers:
        """Of a compact shard's chunks, in what `read_into` gives."""
        bounds, own = self.index.chunk_bounds, self.index.placement[rows]
        assert bounds is not None
        places = chunk_places(bounds, own["offset"], own["frames"])
        return bounds_of(bounds[places + 1] - bounds[places])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
