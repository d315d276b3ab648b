"""A shard's HDF5 file: one contiguous dataset an utterance, as Lhotse's `numpy_hdf5` reads it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from melmill.base.files import read_range
from melmill.store.index import Index, damaged
from melmill.store.plan import Plan, Shard
from melmill.store.rows import CHUNK_FRAMES, FileRows


def structure_checksum(file: BinaryIO, placement: NDArray[Any], frame_bytes: int) -> int:
    """Covers every byte that the utterances' own checksums do not."""
    stored = placement[placement["offset"] > 0]
    stored = stored[stored["offset"].argsort()]
    begins = [0, *(stored["offset"] + stored["frames"] * frame_bytes).tolist()]
    ends = [*stored["offset"].tolist(), os.fstat(file.fileno()).st_size]
    state = xxhash.xxh3_64()
    for begin, end in ((b, e) for b, e in zip(begins, ends, strict=True) if b < e):
        for chunk in read_range(file.fileno(), begin, end):
            state.update(chunk)
    return state.intdigest()


def _runs(placement: NDArray[Any], rows: list[int], frame_bytes: int) -> list[list[int]]:
    """`rows`, split wherever the next one does not follow at once in the file."""
    offsets, frames = placement["offset"][rows], placement["frames"][rows]
    breaks = np.flatnonzero(offsets[1:] != (offsets + frames * frame_bytes)[:-1]) + 1
    return [run.tolist() for run in np.split(np.array(rows), breaks) if len(run)]


class ShardReader:
    """Reads by the offsets of the index. Threads may share it."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self.dim, self.dtype = index.about["dim"], np.dtype(index.about["dtype"])
        self.file = path.open("rb", buffering=0)

    @classmethod
    def named(cls, plan: Plan, name: str) -> Self:
        copy = plan.shard(name).copy_named(name)
        return cls(plan.layout.shard(copy, name), Index.load(plan.layout.index(copy, name)))

    def __getitem__(self, row: int) -> FileRows:
        frames, offset, _ = self.index.placement[row].item()
        if not offset:
            raise KeyError(f"{self.path} does not hold row {row}")
        return FileRows(self.file, offset, frames, self.dim, self.dtype)

    def stored_rows(self) -> list[int]:
        return np.flatnonzero(self.index.placement["offset"]).tolist()

    def sample(self, shard: Shard, count: int) -> list[int]:
        """Stored rows in the seeded order that validation takes them in."""
        order = shard.spot_checks()
        return order[self.index.placement["offset"][order] > 0][:count].tolist()

    def checked_chunks(self, row: int, frames: int) -> Iterator[NDArray[Any]]:
        """An utterance, `frames` at a time. Damage must not pass into a file that checks out."""
        values, state = self[row], xxhash.xxh3_64()
        with suppress(EOFError):  # what has been read cannot match
            for first in range(0, len(values), frames):
                state.update((chunk := values[first : first + frames]).data)
                yield chunk
        if state.intdigest() != self.index.placement["checksum"][row]:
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

    def read_into(self, values: NDArray[Any], rows: list[int]) -> None:
        """Fill `values` with the frames of `rows`, end to end."""
        placement, done = self.index.placement, 0
        for run in _runs(placement, rows, self.dim * self.dtype.itemsize):
            frames = int(placement["frames"][run].sum())
            self[run[0]].read_into(values[done : done + frames])
            done += frames

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
