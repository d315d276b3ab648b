"""Writes a shard. HDF5 only allots the space: the values go to their offsets, outside its lock."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from melmill.base import Json, Stopwatch, atomic
from melmill.base.files import write_at
from melmill.features.lilcom import Integers, bounds_of
from melmill.store import compact
from melmill.store.allotment import Allotter, space_only
from melmill.store.index import AUDIO, PLACEMENT, Index
from melmill.store.rows import Matrices, chunks
from melmill.store.shard import structure_checksum


class ShardWriter(ABC):
    """Takes batches in the order of their rows. The bytes do not depend on the batches."""

    def __init__(
        self, rows: int, about: Json, core: AbstractContextManager[Any], clock: Stopwatch
    ) -> None:
        """`about` begins the index's. The thread that writes holds `core` while it does."""
        self.placement, self._about = np.zeros(rows, PLACEMENT), about
        self._core, self._clock = core, clock
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    @contextmanager
    def creating(self, path: Path, options: Json) -> Iterator[Self]:
        """Once the block has ended, `index` is complete and `path` exists."""
        attributes = {
            "melmill_format_version": self._about["format_version"],
            "melmill_options": np.bytes_(json.dumps(options, sort_keys=True)),
        }
        with atomic(path) as self._file:
            with _as_os_error(path), self._keeping_records(attributes), self._thread:
                yield self
                self._wait()
            with self._clock("sync"):
                os.fsync(self._file.fileno())
            self._about["size"] = os.fstat(self._file.fileno()).st_size
            self._about["structure_checksum"] = structure_checksum(self._file, self.index())

    def add(self, batch: Sequence[Matrices]) -> None:
        """Returns while the values are still being written, so leave them as they are."""
        if not (batch := [part for part in batch if len(part.rows)]):
            return
        for part in batch:
            self.placement["frames"][part.rows] = part.frames
        rows = np.sort(np.concatenate([part.rows for part in batch]))
        with self._clock("allot"):
            self.placement["offset"][rows] = self._allot(rows, batch)
        self._wait()
        self._pending = self._thread.submit(self._write, batch)

    def note(self, part: Matrices) -> None:
        """Record the utterances' lengths and checksums without storing them."""
        self.placement["frames"][part.rows] = part.frames
        self.placement["checksum"][part.rows] = part.checksums()

    def index(self, **about: Any) -> Index:
        """With no moments, and nothing on the audio."""
        return Index(self._about | about, self.placement, np.empty((2, 0)), np.empty(0, AUDIO))

    @abstractmethod
    def _keeping_records(self, attributes: Json) -> AbstractContextManager[object]:
        """HDF5's own are complete once this has ended."""

    @abstractmethod
    def _allot(self, rows: Integers, batch: list[Matrices]) -> Sequence[int] | Integers:
        """The offset of each of these rows, which are the batch's in order."""

    def _write(self, batch: list[Matrices]) -> None:
        for part in batch:
            offsets, starts, ends = self.placement["offset"][part.rows], part.starts, part.ends
            if not isinstance(part.values, np.ndarray):
                self._write_long(part, int(offsets[0]))
                continue
            self.placement["checksum"][part.rows] = part.checksums()
            # One call for all that lies end to end both here and in the file.
            follows = offsets[1:] == (offsets + (ends - starts) * part.values[0].nbytes)[:-1]
            follows &= starts[1:] == ends[:-1]
            for first, stop in pairwise([0, *np.flatnonzero(~follows) + 1, len(offsets)]):
                self._put(part.values[starts[first] : ends[stop - 1]], int(offsets[first]))

    def _write_long(self, part: Matrices, offset: int) -> None:
        state = xxhash.xxh3_64()
        for chunk in chunks(part.values):
            state.update(chunk.data)
            self._put(chunk, offset)
            offset += chunk.nbytes
        self.placement["checksum"][part.rows] = state.intdigest()

    def _put(self, values: NDArray[Any], offset: int) -> None:
        with self._core, self._clock("write"):
            write_at(self._file.fileno(), values.reshape(-1).view(np.uint8).data, offset)
            # Starts the disk on these pages now, rather than at the final sync.
            os.posix_fadvise(self._file.fileno(), offset, values.nbytes, os.POSIX_FADV_DONTNEED)

    def _wait(self) -> None:
        if self._pending:
            self._pending.result()


class PlainWriter(ShardWriter):
    """A dataset for each utterance."""

    def __init__(self, allotter: Allotter, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._allotter = allotter

    @contextmanager
    def _keeping_records(self, attributes: Json) -> Iterator[None]:
        """The first batch is computed meanwhile, as the allotter may still be starting."""
        form = len(self.placement), self._about["dim"], self._about["dtype"]
        self._opened = self._thread.submit(self._allotter.open, self._file.name, *form, attributes)
        try:
            yield
        finally:
            self._opened.result()
            self._allotter.close()

    def _allot(self, rows: Integers, batch: list[Matrices]) -> list[int]:
        self._opened.result()
        return self._allotter.allot(rows.tolist(), self.placement["frames"][rows].tolist())


class CompactWriter(ShardWriter):
    """One dataset of bytes, with all the utterances' chunks end to end."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._bounds = [np.array([compact.DATA_OFFSET])]

    def index(self, **about: Any) -> Index:
        return replace(super().index(**about), chunk_bounds=np.concatenate(self._bounds))

    @contextmanager
    def _keeping_records(self, attributes: Json) -> Iterator[None]:
        """The dataset is declared last, when its size is known, and follows HDF5's first block."""
        import h5py

        path = self._file.name
        with h5py.File(path, "w", locking=False, meta_block_size=compact.DATA_OFFSET) as hdf5:
            hdf5.attrs.update(attributes)
            yield
            shape, creation = (self._bounds[-1][-1] - compact.DATA_OFFSET,), space_only()
            hdf5.create_dataset(compact.DATASET, shape, np.uint8, dcpl=creation)

    def _allot(self, rows: Integers, batch: list[Matrices]) -> Integers:
        owners, sizes = map(np.concatenate, zip(*map(Matrices.chunk_sizes, batch), strict=True))
        order = owners.argsort(stable=True)
        bounds = self._bounds[-1][-1] + bounds_of(sizes[order])
        self._bounds.append(bounds[1:])
        return bounds[owners[order].searchsorted(rows)]


@contextmanager
def _as_os_error(path: Path) -> Iterator[None]:
    """h5py tells of a full disk in a RuntimeError's words."""
    try:
        yield
    except RuntimeError as error:
        if not (found := re.search(r"errno = (\d+)", str(error))):
            raise
        raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from None
