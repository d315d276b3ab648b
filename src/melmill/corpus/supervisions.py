"""Supervisions: making one from a corpus's labels, and cutting an utterance at its own."""

from collections.abc import Iterator

from melmill.audio import Utterance
from melmill.base import Json

_OVERHANG_SECONDS = 1e-3


def supervision(
    text: str | None,
    speaker: str | None = None,
    language: str | None = None,
    gender: str | None = None,
) -> Json:
    """Covers its whole utterance. Text is never absent: Lhotse's ASR dataset cannot batch None."""
    fields = {"text": text or ""}
    if speaker:
        fields["speaker"] = speaker
    if language:
        fields["language"] = language
    if gender:
        fields["gender"] = gender
    return fields


def one_per_supervision(utterance: Utterance) -> Iterator[Utterance]:
    """Lhotse's `trim_to_supervisions(keep_overlapping=False)`.

    The readers have already put each supervision in an utterance of its own channel. One that
    reaches beyond its utterance, which Lhotse refuses, gets all the audio that its text covers.
    """
    several = len(utterance.supervisions) > 1
    for index, original in enumerate(utterance.supervisions):
        fields = dict(original)
        offset, duration = fields.pop("start", 0.0), fields.pop("duration", None)
        if utterance.duration is not None:
            rest = round(utterance.duration - offset, 9)
            if duration is None or 0 < duration - rest <= _OVERHANG_SECONDS:
                duration = rest
        start = round(utterance.start + offset, 9)
        if start < 0:
            start, duration = 0.0, duration and max(0.0, round(duration + start, 9))
        name = fields.get("id", f"{utterance.id}-{index}" if several else utterance.id)
        recording = utterance.recording_id or utterance.id
        speaker = fields.get("speaker", None if several else utterance.speaker)
        yield utterance._replace(
            id=name,
            start=start,
            duration=duration,
            speaker=None if speaker is None else str(speaker),
            recording_id=None if recording == name else recording,
            supervisions=[fields],
        )
