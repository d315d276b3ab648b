"""Stops a run whose jobs would reject every row, and says what is likely to be wrong."""

import os
import re

import numpy as np

from melmill.audio import File, Utterance, probe
from melmill.audio.estimate import estimate_seconds
from melmill.audio.timeline import MAX_OVERSHOOT, transformed_seconds
from melmill.errors import CorpusError, Rejected
from melmill.workflow.planning.split_table import SplitTable

_SAMPLE = 100
_IN_ARCHIVE = re.compile(r"\.(zip|tar|ark)[:/]")


def refuse_hopeless(split: str, table: SplitTable) -> None:
    """A sound corpus costs one look at one file."""
    count = min(len(table.rows), _SAMPLE)
    rows = table.rows[np.linspace(0, len(table.rows) - 1, count).astype(int)]
    sample = table.utterances(rows)
    if all(map(_fault, sample)):
        raise CorpusError(
            f"Each row that was tried of the split '{split}' ({count} of {len(table.rows):,}) is "
            f"missing or out of bounds. In {table.place(rows[0])}, {_fault(sample[0])} To go on "
            "all the same, set max_rejected to 1."
        )


def _fault(utterance: Utterance) -> str | None:
    if not isinstance(audio := utterance.audio, File):
        return None
    if not os.path.exists(path := audio.text):  # noqa: PTH110 - pathlib's raises on a stale mount
        if _IN_ARCHIVE.search(path) or "shard_id" in (utterance.custom or ()):
            return f"{path} seems to lie in an archive. Unpack it, and list the files."
        return (
            f"{path} does not exist. Set `root` to the folder where relative paths start, or "
            "`columns: {audio: NAME}` if another column has the paths, or mount the disk."
        )
    end = utterance.start + (utterance.duration or 0)
    least = max(utterance.start, end - MAX_OVERSHOOT)
    if not least or least < transformed_seconds(estimate_seconds(path), utterance):
        return None
    try:
        info = probe(audio)
    except Rejected:
        return None
    if least < (seconds := transformed_seconds(info.samples / info.rate, utterance)):
        return None
    return (
        f"the segment reaches {end:g} s, but {path} lasts {seconds:g} s. If the times are "
        "milliseconds or samples, set `time_unit`. If the files are cut already, set "
        "`columns: {start: null, end: null}`."
    )
