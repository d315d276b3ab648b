"""Finds the same samples twice, anywhere in the corpus, in a few tens of bytes an utterance."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.report.quality.measures import is_silent

NONE = -1
SOUND = np.dtype([("hash", "u8"), ("samples", "u4"), ("row", "i4")])

_ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


class Twins(NamedTuple):
    """For each utterance of the corpus, the number of another with its samples, or NONE."""

    earlier: NDArray[np.int32]
    """In the same split and at the same speed. The first of several copies has none."""
    elsewhere: NDArray[np.int32]
    """In another split, at any speed."""

    def between(self, first: int, stop: int) -> "Twins":
        return Twins(self.earlier[first:stop], self.elsewhere[first:stop])


def audio_hash(levels: NDArray[Any]) -> NDArray[np.uint64]:
    hashed, count, squares = (levels[f].astype(np.uint64) for f in ("hash", "count", "squares"))
    return hashed + count * _ODD[0] + squares * _ODD[1]


def sounds(audio: NDArray[Any]) -> NDArray[Any]:
    """From an index's `audio`, a SOUND for each row that is not silent, as a rejected one is."""
    rows = np.flatnonzero(~is_silent(audio["levels"]))
    found = np.empty(len(rows), SOUND)
    found["hash"], found["row"] = audio_hash(audio["levels"])[rows], rows
    found["samples"] = audio["samples"][rows]
    return found


def find_twins(shards: Iterable[tuple[int, int, NDArray[Any]]], total: int) -> Twins:
    """Takes the numbers of each shard's split and of its first utterance, and its `sounds`."""
    parts = [
        (first + own["row"], own["samples"], np.full(len(own), split, np.int16), own["hash"])
        for split, first, own in shards
    ]
    numbers, lengths, splits, hashes = map(np.concatenate, zip(*parts, strict=True))
    # Few hashes repeat, and one key is sorted several times quicker than three.
    order = np.argsort(hashes)
    pairs = np.flatnonzero(np.diff(hashes[order]) == 0)
    order = np.union1d(order[pairs], order[pairs + 1])
    order = order[np.lexsort((lengths[order], splits[order], hashes[order]))]
    numbers, lengths, splits, hashes = (c[order] for c in (numbers, lengths, splits, hashes))

    twins = Twins(*np.full((2, total), NONE, np.int32))
    same_audio, same_split = hashes[1:] == hashes[:-1], splits[1:] == splits[:-1]
    repeats = same_audio & same_split & (lengths[1:] == lengths[:-1])
    twins.earlier[numbers[1:][repeats]] = numbers[:-1][repeats]

    shared = np.flatnonzero(np.isin(hashes, hashes[1:][same_audio & ~same_split]))
    first, stop = (np.searchsorted(hashes, hashes[shared], side) for side in ("left", "right"))
    twins.elsewhere[numbers[shared]] = numbers[
        np.where(splits[shared] == splits[first], stop - 1, first)
    ]
    return twins
