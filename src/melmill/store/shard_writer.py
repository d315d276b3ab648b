"""Writes a shard. HDF5 only allots the space: the values go to their offsets, outside its lock."""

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

from melmill.base import Json, Stopwatch, atomic
from melmill.base.files import write_at
from melmill.store.index import PLACEMENT
from melmill.store.rows import HeldRows, Rows, checksum_of, chunks
from melmill.store.shard import runs, structure_checksum
from melmill.version import FORMAT_VERSION


def _block_size(rows: int) -> int:
    """HDF5 keeps its records in blocks of this size. Between them the values lie end to end."""
    return min(2048 + 400 * rows, 1 << 19)


class ShardWriter:
    """Takes utterances in the order of their rows. The bytes do not depend on the batches."""

    def __init__(self, file: BinaryIO, rows: int, dim: int, dtype: str, clock: Stopwatch) -> None:
        self.placement = np.zeros(rows, PLACEMENT)
        self.about: Json = {"dim": dim, "dtype": dtype}
        self._file, self._dim, self._dtype, self._clock = file, dim, np.dtype(dtype), clock
        self._hdf5 = h5py.File(
            file.name, "w", locking=False, track_order=False, meta_block_size=_block_size(rows)
        )
        self._type = h5py.h5t.py_create(self._dtype)
        self._creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        self._creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        self._creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        self._creation.set_obj_track_times(False)
        self._thread = ThreadPoolExecutor(1)
        self._pending: list[Future[None]] = []

    def add(self, utterances: Sequence[tuple[int, Rows]]) -> None:
        """Returns while the values are still being written, so leave them as they are."""
        rows = [row for row, _ in utterances]
        with self._clock("allot"):
            self.placement["frames"][rows] = [len(values) for _, values in utterances]
            self.placement["offset"][rows] = [self._allot(r, len(v)) for r, v in utterances]
        held = {row: values for row, values in utterances if isinstance(values, HeldRows)}
        self.placement["checksum"][list(held)] = [values.checksum for values in held.values()]
        self._wait()
        submit = self._thread.submit
        self._pending = [submit(self._write, held)]
        self._pending += [submit(self._write_long, *u) for u in utterances if u[0] not in held]

    def note(self, row: int, values: Rows) -> None:
        """Record an utterance's length and checksum without storing it."""
        self.placement[row] = len(values), 0, checksum_of(values)

    def _allot(self, row: int, frames: int) -> int:
        space = h5py.h5s.create_simple((frames, self._dim))
        name = b"%d" % row
        return h5py.h5d.create(self._hdf5.id, name, self._type, space, self._creation).get_offset()

    def _write(self, held: dict[int, HeldRows]) -> None:
        for run in runs(self.placement, list(held), self._dim * self._dtype.itemsize):
            self._put([held[row].values for row in run], int(self.placement["offset"][run[0]]))

    def _write_long(self, row: int, values: Rows) -> None:
        state, offset = xxhash.xxh3_64(), int(self.placement["offset"][row])
        for chunk in chunks(values):
            state.update(chunk.data)
            self._put([chunk], offset)
            offset += chunk.nbytes
        self.placement["checksum"][row] = state.intdigest()

    def _put(self, matrices: list[NDArray[Any]], offset: int) -> None:
        descriptor, size = self._file.fileno(), sum(matrix.nbytes for matrix in matrices)
        with self._clock("write"):
            write_at(descriptor, [m.reshape(-1).view(np.uint8).data for m in matrices], offset)
            if hasattr(os, "posix_fadvise"):
                # Starts the disk on these pages now, rather than at the final sync.
                os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_DONTNEED)

    def _wait(self) -> None:
        for pending in self._pending:
            pending.result()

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
