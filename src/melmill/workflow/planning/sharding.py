"""Assigns utterances to shards. One that has a place keeps it; the rest go into new shards."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FILES_TO_WRITE_AT_ONCE = 16  # one takes only 2 or 3 GB/s, even in RAM
_ORDER = "container", "offset", "recording", "start", "seconds"
_USUAL_HOURS, _MOST_HOURS = 25, 100
_USUAL_JOBS = 4  # one with a shard more than the others would keep them waiting


def shard_seconds(table: NDArray[Any], hours: float | None) -> float:
    """Unless `hours` are given, it goes by the split alone, so that no host changes a byte."""
    if hours:
        return 3600 * hours
    total = float(table["seconds"].sum()) / 3600
    count = max(min(total / _USUAL_HOURS, _FILES_TO_WRITE_AT_ONCE), total / _MOST_HOURS)
    if count <= 2:
        return 3600 * _USUAL_HOURS
    count = math.ceil(count / _USUAL_JOBS) * _USUAL_JOBS
    return 3600 * total / count * (1 + 1e-9)  # or rounding could make one more


def assign(
    table: NDArray[Any],
    previous: Sequence[NDArray[np.uint64]],
    shard_seconds: float,
    hosts: NDArray[np.int64] | int = 0,
) -> list[NDArray[np.int64]]:
    """Each shard as indices into `table`. `previous` has the ids of each existing shard.

    The rows of a new shard have one number in `hosts`.
    """
    by_id = np.argsort(table["id"] if previous else table["id"][:0])
    ids = table["id"][by_id]
    placed = np.zeros(len(table), bool)
    shards = []
    for old in previous:
        at = np.searchsorted(ids, old).clip(max=len(ids) - 1)
        kept = by_id[at[ids[at] == old]]
        placed[kept] = True
        shards.append(kept)
    for host in np.flatnonzero(np.bincount(np.broadcast_to(hosts, len(table))[~placed])):
        new = np.flatnonzero(~placed & (hosts == host))
        columns = (table[column][new] for column in _ORDER)
        shards += [new[rows] for rows in _assign_anew(*columns, shard_seconds=shard_seconds)]
    return [shard for shard in shards if len(shard)]


def _assign_anew(
    containers: NDArray[np.uint64],
    offsets: NDArray[np.int64],
    recordings: NDArray[np.uint64],
    starts: NDArray[np.float64],
    seconds: NDArray[np.float64],
    *,
    shard_seconds: float,
) -> list[NDArray[np.int64]]:
    """Even shards in the corpus's order, but with each recording's segments together, by time.

    A container's members follow one another as they lie in it.
    """
    recording = _first_mentions(recordings)
    container = recording if np.array_equal(containers, recordings) else _first_mentions(containers)
    order = np.lexsort((starts, recording, offsets, container))
    oversized = (np.bincount(recording, seconds) > shard_seconds)[recording[order]]
    may_begin = (np.diff(recording[order], prepend=-1) != 0) | (
        oversized & (np.diff(starts[order], prepend=-1) != 0)
    )
    begins = np.flatnonzero(may_begin)
    sizes = np.add.reduceat(seconds[order], begins)
    total = sizes.sum()
    if total <= shard_seconds:
        return [order]
    count = math.ceil(total / shard_seconds)
    shard = np.minimum((np.cumsum(sizes) - sizes / 2) // (total / count), count - 1)
    return np.split(order, begins[np.flatnonzero(np.diff(shard)) + 1])


def _first_mentions(keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    """For each, the place of the first that equals it. `np.unique` takes a slower sort for that."""
    order, firsts = np.argsort(keys), np.empty(len(keys), np.int64)
    ordered = keys[order]
    is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    firsts[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[is_new.cumsum() - 1]
    return firsts
