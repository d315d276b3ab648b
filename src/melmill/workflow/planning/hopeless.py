"""Stops a run whose jobs would reject every row, and says what is likely to be wrong."""

import os

import numpy as np

from melmill.audio import File, Lost, Member, Utterance
from melmill.audio.estimate import estimate
from melmill.audio.stated import measure
from melmill.audio.timeline import MAX_OVERSHOOT, transformed_seconds
from melmill.errors import CorpusError, Rejected
from melmill.workflow.planning.split_table import SplitTable

_SAMPLE = 100
_LEAST_SECONDS = 0.005


def refuse_hopeless(split: str, table: SplitTable) -> None:
    """A sound listing costs one look at one file."""
    for part in table.parts:
        first, end = table.rows["ordinal"].searchsorted([part.ordinals.start, part.ordinals.stop])
        rows = table.rows[np.linspace(first, end - 1, min(end - first, _SAMPLE)).astype(int)]
        sample = [] if part.is_tree else table.utterances(rows)
        if len(table.parts) > 1:  # one lost container must not cost the others
            sample = [u for u in sample if str(u.audio) != part.location.get("path")]
        if fault := _common_fault(sample):
            raise CorpusError(
                f"Each row that was tried of the split '{split}' ({len(rows)} of {end - first:,}) "
                f"is missing or out of bounds. In {table.place(rows[0])}, {fault} To go on all "
                "the same, set max_rejected to 1."
            )


def _common_fault(sample: list[Utterance]) -> str | None:
    """Spans that were let run to the end count as faulty, unless they are the most."""
    if not sample or not all(_fault(_as_listed(u)) for u in sample):
        return None
    rejected = sum(bool(_fault(u)) for u in sample)
    return _fault(_as_listed(sample[0])) if 2 * rejected >= len(sample) else None


def _as_listed(u: Utterance) -> Utterance:
    ran_to_end = u.duration is None and u.recording_id
    return u._replace(duration=u.declared - u.start) if ran_to_end and u.declared else u


def _fault(utterance: Utterance) -> str | None:
    if not isinstance(audio := utterance.audio, File | Member | Lost):
        return None
    path, why = str(audio), audio.why() if isinstance(audio, Lost) else None
    if why and why.reason != "missing":
        return f"{why}."
    if why or (isinstance(audio, File) and not os.path.exists(path)):  # noqa: PTH110
        if "shard_id" in (utterance.custom or ()) and not why:
            return f"{path} seems to lie in an archive. Set `root` to the folder of audio_0.tar."
        return (
            f"{path} does not exist. Set `root` to the folder where relative paths start, or "
            "`columns: {audio: NAME}` if another column has the paths, or mount the disk."
        )
    if 0 < (utterance.duration or 0) < _LEAST_SECONDS:
        return f"the segment lasts {utterance.duration:g} s. Set `time_unit` to that of its times."
    end = utterance.start + (utterance.duration or 0)
    least = max(utterance.start, end - MAX_OVERSHOOT)
    if not least or least < transformed_seconds(estimate(audio), utterance):
        return None
    try:
        seconds = transformed_seconds(measure(audio).value, utterance)
    except Rejected:
        return None
    if least < seconds:
        return None
    return (
        f"the segment reaches {end:g} s, but {path} lasts {seconds:g} s. If the times are "
        "milliseconds or samples, set `time_unit`. If the files are cut already, set "
        "`columns: {start: null, end: null}`."
    )
