"""Notices audio that has changed under a shard, and tells it from audio that was only touched."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import audio_files, probe
from melmill.errors import Rejected
from melmill.files import digest
from melmill.fingerprint import fingerprint, fingerprint_again
from melmill.layout import Layout
from melmill.parallel import chain_in_threads, chunked
from melmill.planning.survey import Survey
from melmill.records import Utterance
from melmill.store.index import read_record

_FILES_PER_TASK = 64
_WORTH_A_WORD = 1000

log = logging.getLogger(__name__)


def revise(
    layout: Layout, audio: str, survey: Survey, rows: NDArray[Any], workers: int
) -> tuple[str, NDArray[Any] | None]:
    """The name for a shard's audio as it is now, and its record if that needs writing again."""
    while layout.fingerprints(audio).exists():
        seen = read_record(layout.fingerprints(audio))
        if seen is None or is_within_reach(layout, audio, lambda at: survey.utterances(rows[at])):
            audio = digest(audio, "again")
            continue
        touched = np.flatnonzero(seen["signature"] != rows["signature"])
        if not len(touched):
            break
        now = _fingerprints(survey, rows[touched], seen[touched], workers)
        altered = now != seen["fingerprint"][touched]
        if not altered.any():
            seen["signature"] = rows["signature"]
            return audio, seen
        audio = digest(audio, touched[altered].tolist(), now[altered].tolist())
    return audio, None


def is_within_reach(
    layout: Layout, audio: str, utterances: Callable[[list[int]], Iterable[Utterance]]
) -> bool:
    """Whether some audio can be had now that extraction could not get at.

    No size or time shows that a program has been installed, or that a job lacked a mount.
    """
    if not layout.unreached(audio).exists():
        return False
    if (rows := read_record(layout.unreached(audio))) is None:
        return True  # extraction will tell
    return any(starmap(_is_reached, {(u.audio, u.piped) for u in utterances(rows.tolist())}))


def _is_reached(audio: str, piped: bool) -> bool:
    if not piped:
        return bool(fingerprint([audio]))
    try:
        probe(audio, piped)
    except Rejected as why:
        return why.reason != "command_failed"
    return True


def _fingerprints(
    survey: Survey, rows: NDArray[Any], seen: NDArray[Any], workers: int
) -> NDArray[np.uint64]:
    parts = np.rec.fromarrays([rows["recording"], seen["begin"], seen["end"]])
    _, first, part = np.unique(parts, return_index=True, return_inverse=True)
    if len(first) >= _WORTH_A_WORD:
        log.warning("Reading %d touched audio files, to see whether they changed.", len(first))
    files = (audio_files(u.audio, u.piped) for u in survey.utterances(rows[first]))
    reads = zip(files, seen["begin"][first].tolist(), seen["end"][first].tolist(), strict=True)
    tasks = chunked(reads, _FILES_PER_TASK)
    found = chain_in_threads(partial(starmap, fingerprint_again), tasks, workers, _FILES_PER_TASK)
    return np.fromiter(found, np.uint64)[part]
