"""Reads a shard back, and says how it differs from what was written."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import xxhash

from melmill.base import chunked, map_in_processes
from melmill.store.index import Index
from melmill.store.rows import Rows, chunks
from melmill.store.shard import ShardReader, structure_checksum

_FRAMES_PER_READ = 4096  # so that the checks find the values in the cache
_READS_PER_TASK = 512

Fault = tuple[str, int | None, str]
"""The check that failed, the row if it concerns one, and what was found."""


def faults(
    shard: ShardReader, workers: int, values: bool = True, opened: list[int] | None = None
) -> Iterator[Fault]:
    """Without `values`, only HDF5's own records are read. HDF5 opens the rows `opened`, or all."""
    about = shard.index.about
    size = os.fstat(shard.file.fileno()).st_size
    if size != about["size"]:
        yield "checksums", None, f"has {size} bytes, but was written with {about['size']}"
        return
    frame_bytes = shard.dim * shard.dtype.itemsize
    found = structure_checksum(shard.file, shard.index.placement, frame_bytes)
    if found != about["structure_checksum"]:
        yield "checksums", None, "has a damaged HDF5 structure"
        return
    yield from _shape_faults(shard, shard.stored_rows() if opened is None else opened)
    # In processes: threads would spend their time handing over the GIL, once an utterance.
    check = partial(_faults_of_part, shard.path, replace(shard.index, audio=np.empty(0)))
    parts = chunked(shard.batches(_FRAMES_PER_READ) if values else [], _READS_PER_TASK)
    for found_faults in map_in_processes(check, parts, workers):
        yield from found_faults


def _faults_of_part(path: Path, index: Index, batches: list[list[int]]) -> list[Fault]:
    with ShardReader(path, index) as shard:
        return list(_value_faults(shard, batches))


def _shape_faults(shard: ShardReader, rows: list[int]) -> Iterator[Fault]:
    """Lhotse goes by HDF5's own records, which have to agree with the index."""
    with h5py.File(shard.path, "r", locking=False) as hdf5:
        for row in rows:
            frames, offset, _ = shard.index.placement[row].item()
            dataset = h5py.h5d.open(hdf5.id, b"%d" % row)
            found, expected = (dataset.shape, dataset.get_offset()), ((frames, shard.dim), offset)
            if found != expected:
                yield "shapes", row, f"has shape and offset {found}, not {expected}"


def _value_faults(shard: ShardReader, batches: list[list[int]]) -> Iterator[Fault]:
    placement, buffer = shard.index.placement, np.empty((_FRAMES_PER_READ, shard.dim), shard.dtype)
    for rows in batches:
        ends = np.cumsum(placement["frames"][rows]).tolist()
        matrices: list[Rows] = [shard[rows[0]]]
        if ends[-1] <= len(buffer):
            shard.read_into(buffer, rows)
            matrices = [buffer[begin:end] for begin, end in pairwise([0, *ends])]
        for row, matrix in zip(rows, matrices, strict=True):
            state, finite = xxhash.xxh3_64(), True
            for chunk in chunks(matrix):
                state.update(chunk.data)
                finite &= bool(np.isfinite(chunk).all())
            if state.intdigest() != placement["checksum"][row]:
                yield "checksums", row, "differs from what was written"
            elif not finite:
                yield "finite", row, "holds values that are not finite"
