"""A shard's HDF5 file: one contiguous dataset an utterance, as Lhotse's `numpy_hdf5` reads it.

HDF5 only allots the space. The values are written and read at their offsets, outside its lock.
"""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from melmill.files import atomic, read_range, write_at
from melmill.records import Json
from melmill.stopwatch import Stopwatch
from melmill.store.index import PLACEMENT, Index
from melmill.store.rows import FileRows, Rows, chunks
from melmill.version import FORMAT_VERSION


def checksum_of(rows: Rows) -> int:
    state = xxhash.xxh3_64()
    for chunk in chunks(rows):
        state.update(chunk.data)
    return state.intdigest()


def structure_checksum(file: BinaryIO, placement: NDArray[Any], frame_bytes: int) -> int:
    """Covers every byte that the utterances' own checksums do not."""
    stored = np.sort(placement[placement["offset"] > 0], order="offset")
    begins = [0, *(stored["offset"] + stored["frames"] * frame_bytes).tolist()]
    ends = [*stored["offset"].tolist(), os.fstat(file.fileno()).st_size]
    state = xxhash.xxh3_64()
    for begin, end in zip(begins, ends, strict=True):
        for chunk in read_range(file.fileno(), begin, end):
            state.update(chunk)
    return state.intdigest()


class ShardWriter:
    """Takes utterances in the order of their rows. The bytes do not depend on the batches."""

    def __init__(self, file: BinaryIO, rows: int, dim: int, dtype: str, clock: Stopwatch) -> None:
        self.placement = np.zeros(rows, PLACEMENT)
        self.about: Json = {"dim": dim, "dtype": dtype}
        self._file, self._dim, self._dtype, self._clock = file, dim, np.dtype(dtype), clock
        self._hdf5 = h5py.File(file.name, "w", locking=False, track_order=False)
        self._type = h5py.h5t.py_create(self._dtype)
        self._creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        self._creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        self._creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        self._creation.set_obj_track_times(False)
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def add(self, utterances: Sequence[tuple[int, Rows]]) -> None:
        """Returns while the values are still being written, so leave them as they are."""
        with self._clock("allot"):
            offsets = [self._allot(row, len(values)) for row, values in utterances]
        self._wait()
        self._writing = self._thread.submit(self._write, utterances, offsets)

    def note(self, row: int, values: Rows) -> None:
        """Record an utterance's length and checksum without storing it."""
        self.placement[row] = len(values), 0, checksum_of(values)

    def _allot(self, row: int, frames: int) -> int:
        space = h5py.h5s.create_simple((frames, self._dim))
        name = b"%d" % row
        return h5py.h5d.create(self._hdf5.id, name, self._type, space, self._creation).get_offset()

    def _write(self, utterances: Sequence[tuple[int, Rows]], offsets: list[int]) -> None:
        descriptor, end = self._file.fileno(), 0
        with self._clock("write"):
            for (row, values), offset in zip(utterances, offsets, strict=True):
                state, end = xxhash.xxh3_64(), offset
                for chunk in chunks(values):
                    content = chunk.data.cast("B")
                    state.update(content)
                    write_at(descriptor, content, end)
                    end += len(content)
                self.placement[row] = len(values), offset, state.intdigest()
            if offsets and end > offsets[0] and hasattr(os, "posix_fadvise"):
                # Starts the disk on these pages now, rather than at the final sync.
                os.posix_fadvise(descriptor, offsets[0], end - offsets[0], os.POSIX_FADV_DONTNEED)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    @classmethod
    @contextmanager
    def create(
        cls, path: Path, rows: int, dim: int, dtype: str, options: Json, clock: Stopwatch
    ) -> Iterator[Self]:
        """Once the block has ended, `placement` and `about` are complete and `path` exists."""
        with atomic(path) as file:
            writer = cls(file, rows, dim, dtype, clock)
            with writer._hdf5 as hdf5, writer._thread:
                hdf5.attrs["melmill_format_version"] = FORMAT_VERSION
                hdf5.attrs["melmill_options"] = np.bytes_(json.dumps(options, sort_keys=True))
                yield writer
                writer._wait()
            with clock("sync"):
                os.fsync(file.fileno())
            frame_bytes = dim * writer._dtype.itemsize
            writer.about["size"] = os.fstat(file.fileno()).st_size
            writer.about["structure_checksum"] = structure_checksum(
                file, writer.placement, frame_bytes
            )


class ShardReader:
    """Reads by the offsets of the index. Threads may share it."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self.dim, self.dtype = index.about["dim"], np.dtype(index.about["dtype"])
        self.file = path.open("rb", buffering=0)

    def __getitem__(self, row: int) -> FileRows:
        frames, offset, _ = self.index.placement[row].item()
        if not offset:
            raise KeyError(f"{self.path} does not hold row {row}")
        return FileRows(self.file, offset, frames, self.dim, self.dtype)

    def stored_rows(self) -> list[int]:
        return np.flatnonzero(self.index.placement["offset"]).tolist()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
