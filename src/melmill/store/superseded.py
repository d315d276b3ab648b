"""Finds the files that earlier plans left behind."""

from pathlib import Path

from melmill.config import NORMALIZED, RAW
from melmill.store.exports import EXPORTS
from melmill.store.layout import DIGEST_PATTERN, SHARD_PATTERN
from melmill.store.listing import SUFFIXES
from melmill.store.plan import Plan


def superseded(plan: Plan) -> list[Path]:
    """Only files named as melmill names them, in the folders that it keeps for them."""
    layout = plan.layout
    needed = {path for job in plan.jobs() for path in plan.files(*job)}
    needed |= {layout.listing(plan.inventory.watched, "paths")}
    for shard in plan.shards:
        needed |= {layout.listing(shard.group.listing, suffix) for suffix in SUFFIXES}
        needed |= {layout.speaker_stats(shard.normalized or ""), layout.fingerprints(shard.raw)}
        if not layout.fingerprints(shard.raw).exists():
            needed.add(layout.fingerprints(shard.group.audio))

    named = f"*{DIGEST_PATTERN}*"
    patterns = [
        layout.shard(NORMALIZED, SHARD_PATTERN).with_suffix(".*.ready"),
        layout.listing(named, "*"),
        layout.speaker_stats(named),
        layout.stats(named),
        layout.state / "samples" / f"{named}.npz",  # which nothing writes any more
        layout.receipt("*", named).with_suffix(".*"),
    ]
    for copy in RAW, NORMALIZED:
        patterns += layout.shard(copy, SHARD_PATTERN), layout.index(copy, SHARD_PATTERN)
    for export in EXPORTS.values():
        patterns += (layout.archive(export.name, SHARD_PATTERN, s) for s in (export.suffix, "keys"))
    # Frozen statistics can be named after shards that are gone, whose names have to stay taken.
    patterns += [] if plan.frozen_stats else [layout.fingerprints(named)]
    found = {path for pattern in patterns for path in layout.matching(pattern)}
    found.update(layout.earlier_plans())
    # Receipts first: should this be cut short, none may vouch for a file that is gone.
    return sorted(found - needed, key=lambda path: (path.suffix != ".json", path))
