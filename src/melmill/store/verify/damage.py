"""Finds files that are missing, or no longer as they were written."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from melmill.base import checksum, read_json
from melmill.store import integrity
from melmill.store.index import Index
from melmill.store.layout import SHARD_RULES
from melmill.store.listing import listing_name
from melmill.store.plan import Plan
from melmill.store.shard import ShardReader


def of_job(plan: Plan, rule: str, name: str, receipt: Path, threads: int) -> Iterator[str]:
    if missing := [path for path in plan.outputs(rule, name) if not path.exists()]:
        yield from (f"{path} is missing" for path in missing)
        return
    try:
        checksums = read_json(receipt)["files"]
    except FileNotFoundError:
        yield unfinished(rule, name)
        return
    except (ValueError, KeyError):
        yield f"{receipt} is damaged"
        return
    sound = True
    for file, expected in checksums.items():
        path = plan.layout.root / file
        if not path.exists() or checksum(path) != expected:
            sound = False
            yield f"{path} " + ("differs from what was written" if path.exists() else "is missing")
    if sound and rule in SHARD_RULES.values():
        path, index = plan.outputs(rule, name)
        with ShardReader(path, Index.load(index)) as shard:
            for _, row, what in integrity.faults(shard, threads):
                yield f"{path} {what}" if row is None else f"{path}: dataset {row} {what}"


def of_listing(path: Path) -> Iterator[str]:
    """Its name ends in a digest of its lines. What comes before that is only a label."""
    if not path.exists():
        yield f"{path} is missing"
        return
    label, _, _ = path.stem.rpartition("-")
    with path.open("rb") as lines:
        name = listing_name(label, np.fromiter(map(xxh3_64_intdigest, lines), np.uint64))
    if name != path.stem:
        yield f"{path} differs from what was written"


def unfinished(rule: str, name: str) -> str:
    failed = "the verdict is 'fail', or " if rule == "verdict" else ""
    return f"{failed}the job {rule} {name} has not finished"
