"""Finds the files that earlier plans left behind."""

from pathlib import Path

from melmill.layout import ARCHIVE_RULES, NORMALIZED, RAW
from melmill.plan import Plan


def superseded(plan: Plan) -> list[Path]:
    """Only files of the kinds that melmill writes, in the folders that it keeps for them."""
    layout = plan.layout
    needed = {path for job in plan.jobs() for path in plan.files(*job)}
    needed |= {layout.listing(plan.inventory.watched, "paths")}
    for shard in plan.shards:
        group = shard.group
        needed |= {layout.listing(group.listing, kind) for kind in ("jsonl", "paths", "ids.npy")}
        needed |= {layout.fingerprints(group.audio), layout.unreached(group.audio)}
        needed |= {layout.speaker_stats(shard.normalized or "")}

    digest = "[0-9a-f]" * 16
    patterns = [
        *(
            file(copy, f"*-{digest}")
            for copy in (RAW, NORMALIZED)
            for file in (layout.shard, layout.index)
        ),
        *(
            file(export, f"*-{digest}")
            for export in ARCHIVE_RULES
            for file in (layout.archive, layout.archive_keys)
        ),
        layout.shard(NORMALIZED, "*").with_suffix(".*.ready"),
        layout.listing("*", "*"),
        layout.fingerprints("*"),
        layout.speaker_stats("*"),
        layout.stats("*"),
        layout.receipt("*", "*").with_suffix(".*"),
    ]
    found = (
        p for pattern in patterns for p in layout.root.glob(str(pattern.relative_to(layout.root)))
    )
    # Receipts first: should this be cut short, none may vouch for a file that is gone.
    return sorted(set(found) - needed, key=lambda path: (path.suffix != ".json", path))
