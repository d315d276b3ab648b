"""Finds the splits that lie mixed in a gzip file. Each would inflate most of it for itself.

So a smaller split is divided where the larger is, and its shards are extracted beside those hosts.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Gzipped
from melmill.workflow.planning.split_table import SplitTable


class Hosts:
    def __init__(self) -> None:
        self.listings = [""]
        """By a host's number. 0 stands for none."""
        self._stretches = defaultdict[int, list[tuple[int, int, int]]](list)
        """By container, each host's first and last offset there, and its number."""

    def add(self, table: SplitTable, rows: NDArray[np.int64], listing: str) -> None:
        for container, own in _in_gzip_files(table, rows):
            offsets = table.rows["offset"][own]
            self._stretches[container].append((offsets.min(), offsets.max(), len(self.listings)))
        self.listings.append(listing)

    def of(self, table: SplitTable) -> NDArray[np.int64]:
        """A number for each row."""
        found = np.zeros(len(table.rows), np.int64)
        if not self._stretches:
            return found
        for container, own in _in_gzip_files(table, np.arange(len(found))):
            if container in self._stretches:
                firsts, lasts, numbers = np.array(sorted(self._stretches[container])).T
                offsets = table.rows["offset"][own]
                at = (np.searchsorted(firsts, offsets, "right") - 1).clip(min=0)
                if ((firsts[at] <= offsets) & (offsets <= lasts[at])).any():
                    found[own] = numbers[at]
        return found


def _in_gzip_files(
    table: SplitTable, rows: NDArray[np.int64]
) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Each such container, with those of the rows that lie in it."""
    if not len(rows := rows[table.rows["offset"][rows] > 0]):
        return
    rows = rows[np.argsort(table.rows["container"][rows])]
    containers, begins = np.unique(table.rows["container"][rows], return_index=True)
    firsts = table.utterances(table.rows[rows[begins]])
    for container, own, first in zip(containers, np.split(rows, begins[1:]), firsts, strict=True):
        if isinstance(first.audio, Gzipped):
            yield int(container), own
