"""A shortcut for the usual Lhotse cut: short, of a mono file, one supervision, nothing amiss.

The schema says what is usual. `lhotse.py` reads every other cut, and says what is wrong with one.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from melmill.audio import Utterance
from melmill.audio.limits import MAX_RATE, MAX_SECONDS, MIN_RATE
from melmill.corpus.claims import LEAST_SUSPECT
from melmill.corpus.containers import files
from melmill.corpus.paths import AudioPaths
from melmill.corpus.tarred import without_placeholders

_Name = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
_Place = Literal["id", "recording_id", "channel", "start", "duration"]
_Label = Literal["text", "language", "speaker", "gender", "custom", "alignment"]


class _Source(Struct):
    type: Literal["file"]
    channels: tuple[Literal[0]]
    source: str


class _Recording(Struct):
    id: _Name
    sources: tuple[_Source]
    sampling_rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)]
    duration: _Seconds
    transforms: None = None


class _Cut(Struct):
    type: Literal["MonoCut"]
    id: _Name
    channel: Literal[0]
    start: _Seconds
    duration: Annotated[float, Meta(ge=0, lt=LEAST_SUSPECT - 1)]
    recording: _Recording
    supervisions: tuple[dict[Literal[_Place, _Label], Any]]  # a dict keeps the fields' order
    custom: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_Cut).decode


def usual_cut(line: str, paths: AudioPaths) -> Utterance | None:
    try:
        cut = _decode(line)
    except (msgspec.DecodeError, RecursionError):
        return None
    recording, fields = cut.recording, cut.supervisions[0]
    fields.pop("recording_id", None)
    offset, length, speaker = fields.get("start"), fields.get("duration"), fields.get("speaker")
    if not (
        fields.pop("channel", 0) == 0
        and (type(name := fields.get("id")) is str and name)
        and (speaker is None or type(speaker) is str)
        and ((type(offset) is int or type(offset) is float) and 0 <= offset <= MAX_SECONDS)
        and (type(length) is float and 0 <= length < LEAST_SUSPECT)
    ):
        return None
    declared, half_sample = recording.duration, 0.5 / recording.sampling_rate
    is_whole = not cut.start and abs(cut.duration - declared) < half_sample
    if is_whole and not offset and abs(length - declared) < half_sample:
        del fields["duration"]
    return Utterance(
        cut.id,
        files.locate(paths.absolute(recording.sources[0].source)),
        0,
        cut.start,
        None if is_whole else cut.duration,
        declared,
        speaker=speaker,
        recording_id=None if recording.id == cut.id else recording.id,
        supervisions=[fields],  # type: ignore[list-item]
        custom=without_placeholders(cut.custom),
    )
