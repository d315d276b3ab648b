"""Features on the device to what a shard stores, and back: as they are, or in lilcom's chunks."""

import logging
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.features import lilcom
from melmill.features.backends.cuda import lilcom as kernels
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.lilcom import Integers
from melmill.features.ragged import Array, Ragged
from melmill.pipeline.transfers import Transfers
from melmill.store import FileRows, Rows, ShardReader
from melmill.store.rows import Matrices

_FRAMES_AT_ONCE = 256 * lilcom.CHUNK_FRAMES

log = logging.getLogger(__name__)


class Plain:
    """What it gives as `Matrices` arrives after `wait`."""

    def __init__(self, transfers: Transfers, dtype: str) -> None:
        self._transfers, self._dtype = transfers, dtype

    def rounded(self, features: Ragged) -> Ragged:
        """The float32 values that reading them back will give."""
        return self._transfers.cast(self._transfers.cast(features, self._dtype), "float32")

    def encode(self, rows: Integers, features: Ragged) -> Matrices:
        return self._transfers.matrices(rows, self._transfers.cast(features, self._dtype))

    def decode(self, shard: ShardReader, rows: Integers) -> tuple[Ragged, Matrices]:
        """In float32, and as they were read."""
        frames = shard.index.placement["frames"][rows]
        staged = self._transfers.staging((int(frames.sum()), shard.dim), shard.dtype)
        shard.read_into(staged, rows)
        sent = Ragged.packed(self._transfers.send(staged), frames)
        return self._transfers.cast(sent, "float32"), self._transfers.matrices(rows, sent, staged)

    def rounded_long(self, values: Rows) -> Rows:
        return values

    def encode_long(self, row: int, values: Rows) -> Matrices:
        return Matrices.long(row, values)


class Compact(Plain):
    def __init__(
        self, transfers: Transfers, launcher: Launcher | None, tick_power: int, scratch: Path
    ) -> None:
        super().__init__(transfers, "float32")
        self._launcher = launcher
        self._tick_power, self._scratch = tick_power, scratch

    def rounded(self, features: Ragged) -> Ragged:
        with self._trying_kernels():
            if self._launcher:
                data = kernels.rounded(self._launcher, features.data, self._tick_power)
                return replace(features, data=data)
        values = lilcom.rounded(self._fetch(features.data), self._tick_power)
        return replace(features, data=self._transfers.upload(values).data)

    def encode(self, rows: Integers, features: Ragged) -> Matrices:
        try:
            content, bounds = self._encode(features)
        except lilcom.OutOfRange as error:
            raise lilcom.OutOfRange(self._tick_power, int(rows[error.item])) from None
        return Matrices.compact(rows, features.lengths, content, bounds)

    def decode(self, shard: ShardReader, rows: Integers) -> tuple[Ragged, Matrices]:
        frames, bounds = shard.index.placement["frames"][rows], shard.bounds_within(rows)
        staged = self._transfers.staging((kernels.whole_words(bounds[-1]),), np.uint8)
        shard.read_into(staged, rows)
        data = self._decode(staged, bounds, frames, shard.dim, self._tick_power)
        return Ragged.packed(data, frames), Matrices.compact(rows, frames, staged, bounds)

    def rounded_long(self, values: Rows) -> Rows:
        return _Rounded(values, self._tick_power)

    def encode_long(self, row: int, values: Rows) -> Matrices:
        """Its bytes wait on disk."""
        rows, sizes = np.array([row]), []
        file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115 - closed with its rows

        def encode(frames: NDArray[Any]) -> Matrices:
            piece = self.encode(rows, self._transfers.upload(frames))
            self._transfers.wait()
            return piece

        for first in range(0, len(values), _FRAMES_AT_ONCE):
            piece = self._transfers.retry(encode, values[first : first + _FRAMES_AT_ONCE])
            file.write(piece.values[: piece.ends[0]].data)
            sizes.append(piece.chunk_sizes()[1])
        file.flush()
        bounds = lilcom.bounds_of(np.concatenate(sizes))
        weakref.finalize(content := FileRows(file, 0, int(bounds[-1]), 1, np.uint8), file.close)
        return Matrices.compact(rows, np.array([len(values)]), content, bounds)

    def _encode(self, features: Ragged) -> tuple[NDArray[Any], Integers]:
        with self._trying_kernels():
            if launcher := self._launcher:
                content, bounds = kernels.encode(launcher, features, self._tick_power, self._fetch)
                return self._transfers.download(content), bounds
        from melmill.features.backends.numba.lilcom import encode

        values = self._fetch(features.data)
        return encode(values, features.starts, features.lengths, self._tick_power)

    def _decode(self, content: NDArray[Any], *form: Any) -> Array:
        with self._trying_kernels():
            if self._launcher:
                return kernels.decode(self._launcher, self._transfers.send(content), *form)
        from melmill.features.backends.numba.lilcom import decode

        return self._transfers.upload(decode(content, *form)).data

    def _fetch(self, array: Array) -> NDArray[Any]:
        values = self._transfers.download(array)
        self._transfers.wait()
        return values

    @contextmanager
    def _trying_kernels(self) -> Iterator[None]:
        try:
            yield
        except KernelUnavailable as reason:
            log.warning("The CPU codes lilcom, more slowly. %s", reason)
            self._launcher = None


class _Rounded:
    def __init__(self, values: Rows, tick_power: int) -> None:
        self._values, self._tick_power = values, tick_power

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        return lilcom.rounded(self._values[where], self._tick_power)
