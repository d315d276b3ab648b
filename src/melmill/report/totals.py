"""What the report knows of some utterances. Totals add up, so shards are read one at a time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Utterance

DURATION_EDGES = 10 ** (np.arange(-24, 61) / 12)
"""In seconds, twelve to a decade. The outermost bins take whatever lies beyond them."""

SPEAKERS = np.dtype([("hash", "<u8"), ("seconds", "<f4"), ("number", "<i4")])
"""Each utterance may have a speaker of its own, so names stay on disk: `number` leads to one."""

KEPT_CASES = 20


class Case(NamedTuple):
    """An utterance that has a fault or, if not `found`, comes close to it."""

    found: bool
    score: float
    audio_hash: int
    split: str
    utterance: Utterance
    seconds: float
    description: str
    twin: int


@dataclass
class Totals:
    counts: Counter[Any] = field(default_factory=Counter)
    """Under a name, or under a topic and what it is divided by."""
    durations: NDArray[np.int64] = field(
        default_factory=lambda: np.zeros(len(DURATION_EDGES) - 1, np.int64)
    )
    moments: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """By copy: all the raw features, and a sample of the normalized ones."""
    speakers: list[NDArray[Any]] = field(default_factory=list)
    cases: dict[str, list[Case]] = field(default_factory=dict)
    """By fault, the worst first."""

    def __iadd__(self, other: "Totals") -> Self:
        self.counts.update(other.counts)
        self.durations += other.durations
        for copy, moments in other.moments.items():
            self.moments[copy] = self.moments.get(copy, 0) + moments
        self.speakers += other.speakers
        for fault, cases in other.cases.items():
            self.add_cases(fault, cases)
        return self

    def add_cases(self, fault: str, cases: list[Case]) -> None:
        """Copies of one sound make one case."""
        distinct: dict[int, Case] = {}
        for case in sorted(self.cases.get(fault, []) + cases, key=lambda c: (-c.found, -c.score)):
            distinct.setdefault(case.audio_hash, case)
        self.cases[fault] = list(distinct.values())[:KEPT_CASES]

    def by(self, topic: str) -> dict[Any, Any]:
        items = self.counts.items()
        return dict(sorted((k[1], n) for k, n in items if isinstance(k, tuple) and k[0] == topic))


def by_speaker(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """One row of SPEAKERS for each speaker."""
    rows = np.concatenate([np.empty(0, SPEAKERS), *parts])
    rows = rows[np.argsort(rows["hash"], kind="stable")]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = rows["hash"][1:] != rows["hash"][:-1]
    totals = rows[is_first]
    totals["seconds"] = np.add.reduceat(rows["seconds"], np.flatnonzero(is_first), dtype=float)
    return totals
