"""Reads a whole output back, and marks what is damaged for the next run to make again."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from melmill.files import checksum, read_json
from melmill.layout import SHARD_RULES
from melmill.plan import Plan
from melmill.store import integrity, manifests
from melmill.store.index import Index
from melmill.store.listing import listing_name
from melmill.store.shard import ShardReader

_COPY_OF_RULE = {rule: copy for copy, rule in SHARD_RULES.items()}


def problems(plan: Plan, threads: int) -> Iterator[str]:
    """Nothing is deleted but the damaged jobs' receipts, which are put aside."""
    for rule, name in plan.jobs():
        receipt = plan.layout.receipt(rule, name)
        record = receipt if receipt.exists() else _put_aside(receipt)
        found = list(_job_problems(plan, rule, name, record, threads))
        if found and receipt.exists():
            _mark(receipt, _put_aside(receipt))
        elif not found and not receipt.exists():
            _mark(record, receipt)  # the files have been restored
        yield from found
    for shard in plan.shards:
        path = plan.layout.listing(shard.group.listing)
        if not path.exists():
            yield f"{path} is missing"
        elif _listing_name(path, shard.group.split) != shard.group.listing:
            _mark(path, _put_aside(path))
            yield f"{path} differs from what was written"
    yield from _moved(plan)


def _moved(plan: Plan) -> Iterator[str]:
    """A manifest that cannot be read has been named already, by its checksum."""
    layout, settings = plan.layout, plan.settings
    path = layout.manifest(settings.copies[-1], settings.name, next(iter(settings.corpus)))
    with suppress(OSError, EOFError, ValueError, LookupError, zlib.error):
        shard = Path(json.loads(next(manifests.read_lines(path), b""))["features"]["storage_path"])
        if not shard.is_relative_to(layout.resolved().root):
            yield f"{layout.root} has been moved: its manifests still point to {shard.parent}"


def _mark(path: Path, renamed: Path) -> None:
    """An output that is read-only, or someone else's, can still be checked."""
    if os.access(path.parent, os.W_OK):
        path.replace(renamed)


def _put_aside(path: Path) -> Path:
    return path.with_suffix(".damaged")


def _listing_name(path: Path, split: str) -> str:
    with path.open("rb") as lines:
        return listing_name(split, np.fromiter(map(xxh3_64_intdigest, lines), np.uint64))


def _job_problems(plan: Plan, rule: str, name: str, receipt: Path, threads: int) -> Iterator[str]:
    if missing := [path for path in plan.outputs(rule, name) if not path.exists()]:
        yield from (f"{path} is missing" for path in missing)
        return
    try:
        checksums = read_json(receipt)["files"]
    except FileNotFoundError:
        failed = "the verdict is 'fail', or " if rule == "verdict" else ""
        yield f"{failed}the job {rule} {name} has not finished"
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
    if sound and rule in _COPY_OF_RULE:
        path, index = plan.outputs(rule, name)
        with ShardReader(path, Index.load(index)) as shard:
            for _, row, what in integrity.faults(shard, threads):
                yield f"{path} {what}" if row is None else f"{path}: dataset {row} {what}"
