"""Writes a shard. HDF5 only allots the space: the values go to their offsets, outside its lock."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from melmill.base import Json, Stopwatch, atomic
from melmill.base.files import write_at
from melmill.store.allotment import Allotter
from melmill.store.index import PLACEMENT
from melmill.store.rows import Matrices, chunks
from melmill.store.shard import structure_checksum
from melmill.version import FORMAT_VERSION


class ShardWriter:
    """Takes batches in the order of their rows. The bytes do not depend on the batches."""

    def __init__(
        self,
        file: BinaryIO,
        rows: int,
        dim: int,
        dtype: str,
        allotter: Allotter,
        core: AbstractContextManager[Any],
        clock: Stopwatch,
    ) -> None:
        self.placement = np.zeros(rows, PLACEMENT)
        self.about: Json = {"dim": dim, "dtype": dtype}
        self._file, self._frame_bytes = file, dim * np.dtype(dtype).itemsize
        self._allotter, self._core, self._clock = allotter, core, clock
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def add(self, batch: Sequence[Matrices]) -> None:
        """Returns while the values are still being written, so leave them as they are."""
        if not (batch := [part for part in batch if len(part.rows)]):
            return
        for part in batch:
            self.placement["frames"][part.rows] = part.frames
        rows = np.sort(np.concatenate([part.rows for part in batch]))
        with self._clock("allot"):
            frames = self.placement["frames"][rows].tolist()
            self.placement["offset"][rows] = self._allotter.allot(rows.tolist(), frames)
        self._wait()
        self._pending = self._thread.submit(self._write, batch)

    def note(self, part: Matrices) -> None:
        """Record the utterances' lengths and checksums without storing them."""
        self.placement["frames"][part.rows] = part.frames
        self.placement["checksum"][part.rows] = part.checksums()

    def _write(self, batch: list[Matrices]) -> None:
        for part in batch:
            offsets = self.placement["offset"][part.rows]
            if not isinstance(part.values, np.ndarray):
                self._write_long(part, int(offsets[0]))
                continue
            self.placement["checksum"][part.rows] = part.checksums()
            ends = part.starts + part.frames
            # One call for all that lies end to end both here and in the file.
            follows = offsets[1:] == (offsets + part.frames * self._frame_bytes)[:-1]
            follows &= part.starts[1:] == ends[:-1]
            for first, stop in pairwise([0, *np.flatnonzero(~follows) + 1, len(offsets)]):
                self._put(part.values[part.starts[first] : ends[stop - 1]], int(offsets[first]))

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

    @classmethod
    @contextmanager
    def create(
        cls,
        path: Path,
        rows: int,
        dim: int,
        dtype: str,
        options: Json,
        allotter: Allotter,
        core: AbstractContextManager[Any],
        clock: Stopwatch,
    ) -> Iterator[Self]:
        """Once the block has ended, `placement` and `about` are complete and `path` exists.

        The thread that writes holds `core` while it does.
        """
        attributes = {
            "melmill_format_version": FORMAT_VERSION,
            "melmill_options": np.bytes_(json.dumps(options, sort_keys=True)),
        }
        with atomic(path) as file:
            writer = cls(file, rows, dim, dtype, allotter, core, clock)
            allotter.open(file.name, rows, dim, dtype, attributes)
            try:
                with writer._thread:
                    yield writer
                    writer._wait()
            finally:
                allotter.close()
            with clock("sync"):
                os.fsync(file.fileno())
            writer.about["size"] = os.fstat(file.fileno()).st_size
            writer.about["structure_checksum"] = structure_checksum(
                file, writer.placement, writer._frame_bytes
            )
