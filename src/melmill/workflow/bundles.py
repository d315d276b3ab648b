"""A bundle is one of Snakemake's jobs that does several shards, so that a process starts once.

Snakemake sees only the bundle's receipt. It would delete every file of a job that fails.
"""

import heapq
from operator import itemgetter
from pathlib import Path

from melmill.base import digest, read_json, write_json
from melmill.store import Layout, Plan

_SUFFIX = "shards"


def bundled(plan: Plan, rule: str, names: list[str], count: int | None) -> dict[str, list[str]]:
    """Shards in up to `count` even bundles, or as many as can be. One alone keeps its own name."""
    companies = [
        (sum(plan.shard(name).group.seconds for name in own), own)
        for own in plan.companies(rule, names)
    ]
    bundles: list[tuple[float, list[str]]] = [(0.0, []) for _ in companies[:count]]
    for seconds, company in sorted(companies, key=itemgetter(0), reverse=True):
        total, taken = heapq.heappop(bundles)
        heapq.heappush(bundles, (total + seconds, taken + company))
    return {_name(taken): taken for _, taken in bundles}


def save(layout: Layout, rule: str, name: str, names: list[str]) -> list[Path]:
    """Returns the files that are of no use once the run has ended."""
    write_json(_listing(layout, rule, name), names)
    return [_listing(layout, rule, name), layout.receipt(rule, name)]


def members(layout: Layout, rule: str, name: str) -> list[str]:
    return read_json(_listing(layout, rule, name)) if name.endswith(_SUFFIX) else [name]


def _name(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{digest(names)}-{len(names)}-{_SUFFIX}"


def _listing(layout: Layout, rule: str, name: str) -> Path:
    return layout.receipt(rule, name).with_suffix(".todo")
