"""Notices audio that has changed under a shard, and tells it from audio that was only touched."""

import logging
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio import audio_files
from melmill.files import digest
from melmill.fingerprint import fingerprint_again
from melmill.layout import Layout
from melmill.parallel import chain_in_threads, chunked
from melmill.planning.survey import Survey

_FILES_PER_TASK = 64
_WORTH_A_WORD = 1000

log = logging.getLogger(__name__)


def revise(
    layout: Layout, audio: str, survey: Survey, rows: NDArray[Any], workers: int
) -> tuple[str, NDArray[Any] | None]:
    """The name for a shard's audio as it is now, and its record if that needs writing again."""
    while layout.fingerprints(audio).exists():
        seen = np.load(layout.fingerprints(audio))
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
