"""Reads a shard back, and says how it differs from what was written."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import call
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from melmill.base import map_in_processes
from melmill.base.mapped import cached_bytes
from melmill.store.compact import DATA_OFFSET, DATASET
from melmill.store.index import Index
from melmill.store.rows import FileRows
from melmill.store.shard import ShardReader, structure_checksum

_READ_BYTES = 1 << 19  # so that the checks find them in the cache
_TASK_BYTES = 1 << 26

Fault = tuple[str, int | None, str]
"""The check that failed, the row if it concerns one, and what was found."""
Check = Callable[[], list[Fault]]


def faults(shard: ShardReader, workers: int) -> Iterator[Fault]:
    structure, *values = checks(shard, shard.stored_rows())
    return faults_in([structure(), *map_in_processes(call, values, workers)])


def faults_in(results: Iterable[list[Fault]]) -> Iterator[Fault]:
    """Of all of a shard's `checks`. If the file is damaged as a whole, its rows say no more."""
    structure, *values = results
    if any(check == "checksums" for check, _, _ in structure):
        return iter(structure)
    return chain(structure, *values)


def checks(shard: ShardReader, opened: list[int], values: bool = True) -> list[Check]:
    """For processes: threads would spend their time handing over the GIL, once an utterance.

    HDF5 opens the rows `opened`. Without `values`, only its own records are read.
    """
    found: list[Check] = [partial(_structure_faults, shard.path, shard.index, opened)]
    if os.fstat(shard.file.fileno()).st_size != shard.index.about["size"]:
        return found
    table = np.stack([np.arange(len(shard.sizes)), shard.index.placement["offset"], shard.sizes], 1)
    rows = np.flatnonzero(shard.sizes * values)
    parts = np.split(rows, np.flatnonzero(np.diff(shard.sizes[rows].cumsum() // _TASK_BYTES)) + 1)
    tasks = ((table[part], shard.index.placement["checksum"][part]) for part in parts if len(part))
    # lilcom's integers are always finite.
    dtype = shard.dtype if shard.index.chunk_bounds is None else None
    return found + [partial(_value_faults, shard.path, dtype, task) for task in tasks]


def _structure_faults(path: Path, index: Index, opened: list[int]) -> list[Fault]:
    with ShardReader(path, index) as shard:
        size, written = os.fstat(shard.file.fileno()).st_size, index.about["size"]
        if size != written:
            return [("checksums", None, f"has {size} bytes, but was written with {written}")]
        if structure_checksum(shard.file, index) != index.about["structure_checksum"]:
            return [("checksums", None, "has a damaged HDF5 structure")]
        return list(_shape_faults(shard, opened))


def _shape_faults(shard: ShardReader, rows: list[int]) -> Iterator[Fault]:
    """Lhotse and h5py go by HDF5's own records, which have to agree with the index."""
    import h5py

    expected: dict[int | None, object] = {}
    if (bounds := shard.index.chunk_bounds) is None:
        for row in rows:
            frames, offset, _ = shard.index.placement[row].item()
            expected[row] = (frames, shard.dim), offset
    elif len(bounds) > 1:
        expected[None] = (int(bounds[-1]) - DATA_OFFSET,), DATA_OFFSET
    with h5py.File(shard.path, "r", locking=False) as hdf5:
        for which, right in expected.items():
            dataset = h5py.h5d.open(hdf5.id, (DATASET if which is None else str(which)).encode())
            if (found := (dataset.shape, dataset.get_offset())) != right:
                yield "shapes", which, f"has shape and offset {found}, not {right}"


def _value_faults(
    path: Path, dtype: np.dtype[Any] | None, task: tuple[NDArray[Any], NDArray[Any]]
) -> list[Fault]:
    found: list[Fault] = []
    with path.open("rb", buffering=0) as file:
        read = _reader(file, task[0][:, 1:])
        for (row, offset, size), checksum in zip(*(own.tolist() for own in task), strict=True):
            state, finite = xxh3_64(), True
            for first in range(0, size, _READ_BYTES):
                piece = read(offset + first, min(size - first, _READ_BYTES))
                state.update(piece.data)
                finite &= dtype is None or _are_finite(piece.view(dtype))
            if state.intdigest() != checksum:
                found.append(("checksums", row, "differs from what was written"))
            elif not finite:
                found.append(("finite", row, "holds values that are not finite"))
    return found


@np.errstate(all="ignore")
def _are_finite(values: NDArray[Any]) -> bool:
    """For float32, a finite sum of squares is the quickest proof."""
    is_proven = values.dtype == np.float32 and math.isfinite(values @ values)
    return is_proven or bool(np.isfinite(values).all())


def _reader(file: BinaryIO, spans: NDArray[Any]) -> Callable[[int, int], NDArray[np.uint8]]:
    """For pieces of these offsets and sizes. A piece lasts until the next is asked for."""
    begin, end = int(spans[:, 0].min()), int(spans.sum(axis=1).max())
    is_small = end - begin < 2 * _TASK_BYTES  # a map counts as the job's memory
    if is_small and (cached := cached_bytes(file.fileno(), begin, end - begin)) is not None:
        return lambda offset, size: cached[offset - begin :][:size]
    buffer = np.empty(_READ_BYTES, np.uint8)

    def read(offset: int, size: int) -> NDArray[np.uint8]:
        FileRows(file, offset, size, 1, np.uint8).read_into(buffer[:size])
        return buffer[:size]

    return read
