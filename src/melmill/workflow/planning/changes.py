"""Notices audio that has changed under a shard, and tells it from audio that was only touched."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import Location, Utterance, probe
from melmill.audio.fingerprint import fingerprint_of_part, has_summed_fingerprint
from melmill.base import chain_in_threads, chunked
from melmill.errors import Rejected

_FILES_PER_TASK = 64
_WORTH_A_WORD = 1000

log = logging.getLogger(__name__)

Lookup = Callable[[list[int]], list[Utterance]]
"""The utterances in some rows of a shard."""


def is_same_audio(
    seen: NDArray[Any], signatures: NDArray[np.uint64], lookup: Lookup, threads: int
) -> bool:
    """Whether extraction would find what it has `seen`. Only touched files are read."""
    # No size or time shows that a program has been installed, or that a job lacked a right.
    failed = lookup(np.flatnonzero(seen["command_failed"]).tolist())
    if any(map(_command_works, {utterance.audio for utterance in failed})):
        return False
    unopened = (seen["fingerprint"] == 0) & (signatures != 0)
    rows = np.flatnonzero((seen["signature"] != signatures) | unopened)
    expected = seen[["fingerprint", "begin", "end"]][rows].tolist()
    reads = {
        (utterance.audio, fingerprint, begin, end): None
        for utterance, (fingerprint, begin, end) in zip(
            lookup(rows.tolist()), expected, strict=True
        )
    }
    if len(reads) >= _WORTH_A_WORD:
        log.warning("Reading %d touched audio files, to see whether they changed.", len(reads))
    tasks = chunked(reads, _FILES_PER_TASK)
    with closing(chain_in_threads(_compare, tasks, threads, _FILES_PER_TASK)) as same:
        return all(same)


def _compare(reads: list[tuple[Location, int, int, int]]) -> Iterator[bool]:
    for audio, expected, begin, end in reads:
        if end:
            yield _fingerprint_between(audio, begin, end) == expected
        else:
            yield audio.fingerprint() == expected or has_summed_fingerprint(audio.files(), expected)


def _fingerprint_between(audio: Location, begin: int, end: int) -> int | None:
    try:
        with os.fdopen(audio.open(), "rb", buffering=0) as file:
            return fingerprint_of_part(file.fileno(), os.pread(file.fileno(), end - begin, begin))
    except (OSError, Rejected):
        return None


def _command_works(command: Location) -> bool:
    try:
        probe(command)
    except Rejected as why:
        return why.reason != "command_failed"
    return True
