"""A bundle is one of Snakemake's jobs that does several shards, so that a process starts once.

Snakemake sees only the bundle's receipt. It would delete every file of a job that fails.
"""

import heapq
from pathlib import Path

from melmill.base import digest, read_json, write_json
from melmill.store import Layout

_SUFFIX = "shards"


def bundled(seconds: dict[str, float], count: int) -> dict[str, list[str]]:
    """Shards, by their seconds, in up to `count` even bundles. One alone keeps its own name."""
    bundles: list[tuple[float, list[str]]] = [(0.0, []) for _ in range(min(count, len(seconds)))]
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True):
        total, names = heapq.heappop(bundles)
        names.append(name)
        heapq.heappush(bundles, (total + seconds[name], names))
    return {_name(names): names for _, names in bundles}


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
