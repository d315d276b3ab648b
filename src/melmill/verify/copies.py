"""Holds a normalized shard, or an export's archive, to the shard that it was made from.

The rows that validation takes are compared. If the source is the newer of the two, all rows are.
"""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import BinaryIO

import lilcom
import numpy as np

from melmill import reference
from melmill.filters import Floats
from melmill.layout import KALDI
from melmill.parallel import chain_in_threads
from melmill.plan import Plan
from melmill.reference import tolerance
from melmill.settings import Settings
from melmill.store import archives, kaldi_matrix
from melmill.store.rows import FileRows, Rows, chunks
from melmill.store.shard import ShardReader
from melmill.store.statistics import global_stats, speaker_stats

_MOST_FRAMES = 4000  # of a longer utterance, only the start is recomputed
_LILCOM_TICK = 2**-5


def normalized(plan: Plan, name: str, every_row: bool, threads: int) -> Iterator[str]:
    shard = plan.shard(name)
    overall, priors = global_stats(plan), speaker_stats(plan, shard)
    with archives.open_source(plan, shard.raw) as raw, archives.open_source(plan, name) as made:
        found, expected = (reader.index.placement["frames"] for reader in (made, raw))
        if not np.array_equal(found, expected):
            row = np.argmax(found != expected)
            lengths = f"{found[row]} frames, but {expected[row]} in {raw.path}"
            yield f"{made.path}: dataset {row} has {lengths}"
            return

        def check(row: int) -> Iterator[str]:
            prior = None if priors is None else priors[row]
            if not _is_normalized(raw[row], made[row], plan.settings, overall, prior):
                yield f"{made.path}: dataset {row} was not made from {raw.path} and the statistics"

        rows = _rows(plan, name, raw, every_row)
        with closing(chain_in_threads(check, rows, threads, depth=1)) as faults:
            yield from islice(faults, 1)


def archive(plan: Plan, export: str, name: str, every_row: bool) -> Iterator[str]:
    path, keys = plan.layout.archive(export, name), archives.read_keys(plan.layout, export, name)
    holds = _ark_holds if export == KALDI else _lca_holds
    with archives.open_source(plan, name) as shard, path.open("rb") as file:
        has_the_rows = [row for row, key in enumerate(keys) if key] == shard.stored_rows()
        rows = _rows(plan, name, shard, every_row)
        if not (has_the_rows and all(holds(file, keys[row], shard[row]) for row in rows)):
            yield f"{path} is no copy of {shard.path}"


def _rows(plan: Plan, name: str, source: ShardReader, every_row: bool) -> list[int]:
    if every_row:
        return source.stored_rows()
    order = plan.shard(name).spot_checks()
    stored = order[source.index.placement["offset"][order] > 0]
    return stored[: plan.settings.validation_samples].tolist()


def _is_normalized(
    raw: Rows, stored: Rows, settings: Settings, overall: Floats | None, prior: Floats | None
) -> bool:
    """Within what validation allows."""
    if settings.cmvn.mode == "utterance":
        prior = np.sum([reference.moments(chunk) for chunk in chunks(raw)], axis=0)
    head = raw[: _MOST_FRAMES + settings.reach]
    expected, allowed = tolerance.normalized_with_allowance(head, settings.cmvn, overall, prior)
    if settings.deltas.order:
        expected, allowed = tolerance.deltas_with_allowance(expected, settings.deltas, allowed)
    found, expected, allowed = (values[:_MOST_FRAMES] for values in (stored, expected, allowed))
    limits = np.finfo(settings.dtype)
    rounding = (np.abs(expected) + allowed) * float(limits.eps) / 2 + float(
        limits.smallest_subnormal
    )
    return bool((np.abs(found - expected) <= allowed + rounding).all())


def _ark_holds(file: BinaryIO, key: str, values: Rows) -> bool:
    frames, dim = len(values), values[:1].shape[1]
    header = kaldi_matrix.header(b"FM ", frames, dim)
    if os.pread(file.fileno(), len(header), int(key)) != header:
        return False
    stored = FileRows(file, int(key) + len(header), frames, dim, "<f4")
    return all(map(np.array_equal, chunks(stored), chunks(values)))


def _lca_holds(file: BinaryIO, key: str, values: Rows) -> bool:
    offset, *sizes = map(int, key.split(","))
    file.seek(offset)
    done = 0
    for size in sizes:
        found = lilcom.decompress(file.read(size))
        expected = values[done : done + len(found)]
        if found.shape != expected.shape or not np.allclose(found, expected, atol=_LILCOM_TICK):
            return False
        done += len(found)
    return done == len(values)
