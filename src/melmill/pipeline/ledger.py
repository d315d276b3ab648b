"""What extraction finds out about a shard's utterances. Threads fill in rows of their own."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio.levels import LEVELS, Levels
from melmill.base import Json
from melmill.errors import Rejected
from melmill.store import Entry
from melmill.store.index import AUDIO, SOURCE
from melmill.store.seen import SEEN
from melmill.store.spot_check import Sample


class Ledger:
    def __init__(self, rows: int, candidates: Collection[int] = ()) -> None:
        self.audio, self.seen = np.zeros(rows, AUDIO), np.zeros(rows, SEEN)
        self.rejected: dict[int, Json] = {}
        self.redone: set[int] = set()
        """Rows that were decoded a second time, by the libraries, whose findings stand."""
        self.candidates = candidates
        """The rows that may be checked against the reference."""
        self.own_decoding: dict[int, NDArray[Any] | None] = {}
        """Of those, unless a library would soon decode the very same."""
        self.samples: dict[int, Sample] = {}
        """For the checks, of those rows whose audio validation could not have, or at a cost."""

    def reject(self, entry: Entry, why: Rejected) -> None:
        row, seconds, utterance = entry
        cause = {"reason": why.reason, "detail": why.detail}
        self.rejected[row] = {"row": row, "id": utterance.id, "seconds": seconds} | cause
        self.seen["command_failed"][row] = why.reason == "command_failed"

    def saw(
        self, rows: Any, seen: tuple[Any, ...], info: tuple[Any, ...], misdeclared: Any
    ) -> None:
        """For one row or several: the first fields of `SEEN`, and those of an `AudioInfo`."""
        for column, value in zip(("signature", "fingerprint", "begin", "end"), seen, strict=True):
            self.seen[column][rows] = value
        facts = *info, misdeclared, seen[1]
        for column, value in zip((*SOURCE, "misdeclared", "fingerprint"), facts, strict=True):
            self.audio[column][rows] = value

    def measured(self, rows: Any, samples: Any, clamped: Any, levels: Levels) -> None:
        self.audio["samples"][rows], self.audio["clamped"][rows] = samples, clamped
        self.audio["levels"][rows] = np.ascontiguousarray(levels).reshape(-1).view(LEVELS)
