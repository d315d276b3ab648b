"""Flat entries, one utterance each: the rows of a table, and JSON objects."""

import math
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

from melmill.audio import Location, Utterance
from melmill.audio.limits import MAX_SECONDS
from melmill.audio.stated import measure
from melmill.audio.timeline import MAX_OVERSHOOT
from melmill.corpus.account import some
from melmill.corpus.claims import LEAST_SUSPECT, check_claim
from melmill.corpus.containers import files
from melmill.corpus.layouts import ListingLayout
from melmill.corpus.names import ALIASES, TIMES, meanings, role_of
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Malformed, Reading
from melmill.corpus.supervisions import supervision
from melmill.corpus.text import read_transcript
from melmill.corpus.values import channel_index, label, number, seconds, span_length
from melmill.errors import Rejected

_PER_SECOND = {"seconds": 1, "milliseconds": 1000, "samples": 0}
"""0 stands for the file's own rate."""
_IN_SAMPLES = dict.fromkeys(TIMES, 0)
_UNREADABLE = 16_000, math.inf
"""Any rate and length will do for audio that is going to be rejected."""
NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_DISAGREEMENT_SECONDS = 0.05


class Located(NamedTuple):
    """A cell whose audio has been found already. Its name serves as a path would, for ids."""

    name: str
    audio: Location


class RowFormat:
    """What the values under one list of names mean. They are JSON's if `typed`, or else text."""

    def __init__(
        self,
        names: Sequence[str],
        layout: ListingLayout,
        paths: AudioPaths,
        reading: Reading,
        *,
        typed: bool,
        decimal_comma: bool = False,
    ) -> None:
        self.names, self.layout, self.typed = names, layout, typed
        self._paths, self._reading, self._decimal_comma = paths, reading, decimal_comma
        self.meanings = meanings(names, layout, reading.hints.columns)
        if not (audio := self.meanings.get("audio")):
            raise Malformed(
                f"nothing names the audio among {some(names) or 'its fields'}; add a field "
                "`audio_filepath`, or say which it is with `columns: {audio: NAME}`"
            )
        self.indices = {role: names.index(name) for role, name in self.meanings.items()}
        # An absent role picks the None that `utterance` appends.
        self._pick = itemgetter(*(self.indices.get(role, -1) for role in ALIASES))
        self.time_unit = reading.hints.time_unit or layout.time_unit
        self._units = {role: self._units_of(role) for role in TIMES}
        self._crops = typed and layout.crops
        self._bounds = None
        if layout.bounds and (column := layout.bounds[0].format(audio)) in names:
            self._bounds = names.index(column), layout.bounds[1]
        taken, holder = self.indices.values(), audio.partition(".")[0]
        self._custom = [
            (n, at) for at, n in enumerate(names) if n not in ("", holder) and at not in taken
        ]
        self._latest: tuple[Location | None, tuple[int, float]] = None, _UNREADABLE

    def utterance(self, values: list[Any]) -> Utterance:
        values.append(None)
        path, name, text, text_file, speaker, language, gender, side, start, end, length = (
            self._pick(values)
        )
        units = self._units
        channel = side = None if side is None or side == "" else channel_index(side)
        if self._bounds and (found := self._bounds[1].fullmatch(values[self._bounds[0]])):
            inside, units = found.groupdict(), _IN_SAMPLES
            path, (start, end, length) = inside.get("audio", path), map(inside.get, TIMES)
        file = None
        if type(path) is not str:
            if type(path) is Located:
                path, file = path
            if type(path) is dict:
                path, bounds = _opened(path, self.meanings["audio"])
                if bounds:
                    (start, end), length, units = bounds, None, _IN_SAMPLES
            if type(path) is list and path:
                path, channel = self._reading.file_of_channel(path, channel)
        if type(path) is not str or not (path := path.strip()):
            raise Malformed("it names no audio file; fill that in, or remove the entry")
        if self.layout.audio:
            path = self.layout.audio.format(path)
        file = file or files.locate(self._paths.absolute(path))

        recording = duration = declared = None
        if start is not None or end is not None or length is not None:
            start, duration, declared = self._span(start, end, length, units, file)
        if start is not None:
            recording = self._paths.id_of(path)
        if name is not None and name != "":
            name = label(name, "the id")
        else:
            if start is None:
                name = self._paths.id_of(path)
            else:
                until = "end" if duration is None else f"{round(1000 * (start + duration)):08d}"
                name = f"{recording}-{round(1000 * start):08d}-{until}"
            if side:
                name = f"{name}-{side}"

        if speaker is not None:
            speaker = label(speaker, "the speaker") or None
        if text is not None:
            text = label(text, "the text")
        elif text_file:
            text_file = self._paths.absolute(label(text_file, "the text's file"))
            text = read_transcript(text_file, self._reading.watch)
        if self.typed:
            custom = {key: _loadable(key, values[index]) for key, index in self._custom}
        else:
            custom = {key: value for key, index in self._custom if (value := values[index])}
        crop = self._crops and bool(declared or (duration and self.layout.reads_to_end))
        span = channel, start or 0.0, duration, declared, (), 1.0, None
        said = [supervision(text, speaker, language, gender)], custom or None
        # By position, which is much quicker than by keyword.
        utterance = Utterance._make((name, file, *span, speaker, recording, None, *said, crop))
        if (duration or declared or 0) >= LEAST_SUSPECT and not (
            duration and crop and self.time_unit
        ):
            check_claim(utterance)
        return utterance

    def require_file(self, cell: str) -> None:
        if cell and "/" not in cell and not files.exists(self._paths.absolute(cell)):
            raise Malformed(
                f"{cell!r} is no audio file; remove lines that are no utterances, such as totals"
            )

    def _units_of(self, role: str) -> int:
        if self.time_unit:
            return _PER_SECOND[self.time_unit]
        found = role_of(self.meanings.get(role, ""))
        return found[2] if found else 1

    def _span(
        self, start: Any, end: Any, length: Any, units: dict[str, int], file: Location
    ) -> tuple[float | None, float | None, float | None]:
        """Start (None for a whole recording), duration, and the recording's declared duration."""
        start = None if start is None else self._seconds(start, "start", units, file)
        end = None if end is None or end in (-1, "-1") else self._seconds(end, "end", units, file)
        length = None if length is None else self._seconds(length, "duration", units, file)
        if self.typed and not length:  # NeMo's way to say "to the end"
            length = None
        if end is None:
            return (None, None, length) if start is None else (start, length, None)
        is_lenient = self.layout.reads_to_end and not units["end"]  # as SpeechBrain is
        if is_lenient and (end == start or end > self._measure(file)[1] + MAX_OVERSHOOT):
            return start or 0.0, None, None if end == start else end
        if start is None and "start" in self.indices:
            raise Malformed("it has an end but no start; fill that in")
        duration = span_length(start or 0.0, end)
        if length is not None and abs(length - duration) > _DISAGREEMENT_SECONDS:
            raise Malformed(
                f"its start and end are {duration:g} s apart, but its duration is {length:g} s; "
                "give all three in seconds, or set `time_unit` and `columns: {duration: null}`"
            )
        return start or 0.0, duration, None

    def _seconds(
        self, value: Any, role: str, units: dict[str, int], file: Location
    ) -> float | None:
        if type(value) is str and value.lower() in NO_VALUE:
            return None
        name = f"the {role}"
        time = number(value, name, self._decimal_comma) / (units[role] or self._measure(file)[0])
        return time if time <= MAX_SECONDS else seconds(time, name)

    def _measure(self, file: Location) -> tuple[int, float]:
        """Its rate and seconds. The rows of a file usually follow one another."""
        if file != self._latest[0]:
            self._latest = file, _UNREADABLE
            with suppress(Rejected):
                length = measure(file)
                self._latest = file, (length.rate, length.value)
        return self._latest[1]


def _opened(audio: dict[str, Any], name: str) -> tuple[Any, tuple[Any, Any] | None]:
    """The path and the bounds in Hugging Face's or SpeechBrain's object for a piece of audio."""
    if audio.keys() <= {"path", "bytes", "array", "sampling_rate"}:
        return audio.get("path"), None
    if audio.keys() <= {"file", "files", "start", "stop"}:
        bounds = audio.get("start", 0), audio.get("stop")
        return audio.get("file") or audio.get("files"), bounds if len(audio) > 1 else None
    raise Malformed(
        f"{name!r} holds {some(audio)}; say what they mean, as in `columns: {{audio: {name}.NAME}}`"
    )


def _loadable(name: str, value: Any) -> Any:
    if type(value) is dict and "width" in value:
        raise Malformed(
            f"Lhotse would take {name!r} for an image, by its `width`, and fail to load the "
            "manifest; rename that key, or remove the field"
        )
    return value
