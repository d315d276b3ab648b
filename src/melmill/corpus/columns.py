"""Flat entries, one utterance each: the rows of a table, and JSON objects."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from melmill.audio import File, Utterance, probe
from melmill.audio.estimate import estimate_seconds
from melmill.audio.timeline import MAX_OVERSHOOT
from melmill.corpus.account import some
from melmill.corpus.claims import check_claim
from melmill.corpus.layouts import Layout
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
_UNREADABLE = 16_000, 0.0
"""Any rate will do for audio that is going to be rejected."""
_NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_DISAGREEMENT_SECONDS = 0.05


class Columns:
    """What the values under one list of names mean. They are JSON's if `typed`, or else text."""

    def __init__(
        self,
        names: Sequence[str],
        layout: Layout,
        paths: AudioPaths,
        reading: Reading,
        *,
        typed: bool,
        decimal_comma: bool = False,
    ) -> None:
        self.names, self.layout, self.typed = names, layout, typed
        self._paths, self._reading, self._decimal_comma = paths, reading, decimal_comma
        self.meanings = meanings(names, layout, reading.hints.columns)
        if "audio" not in self.meanings:
            raise Malformed(
                f"nothing names the audio among {some(list(names)) or 'its fields'}; add a field "
                "`audio_filepath`, or say which it is with `columns: {audio: NAME}`"
            )
        self.indices = {role: names.index(name) for role, name in self.meanings.items()}
        # An absent role picks the None that `utterance` appends.
        self._pick = itemgetter(*(self.indices.get(role, -1) for role in ALIASES))
        self.time_unit = reading.hints.time_unit or layout.time_unit
        self._units = {role: self._units_of(role) for role in TIMES}
        self._crops = typed and layout.crops
        self._span_in = layout.span and (names.index(layout.span[0]), layout.span[1])
        taken, holder = set(self.indices.values()), self.meanings["audio"].partition(".")[0]
        self.unused = [
            (name, at)
            for at, name in enumerate(names)
            if name not in ("", holder) and at not in taken
        ]
        self._measured, self._estimated = ("", _UNREADABLE), ("", 0.0)

    def utterance(self, values: list[Any]) -> Utterance:
        values.append(None)
        path, name, text, text_file, speaker, language, gender, channel, start, end, length = (
            self._pick(values)
        )
        layout, units = self.layout, self._units
        if self._span_in and (found := self._span_in[1].fullmatch(values[self._span_in[0]])):
            inside, units = found.groupdict(), _IN_SAMPLES
            path, (start, end, length) = inside.get("audio", path), map(inside.get, TIMES)
        if channel is not None:
            channel = None if channel == "" else channel_index(channel)
        side = channel
        if type(path) is list and path:
            path, channel = self._reading.file_of_channel(path, channel)
        if type(path) is not str or not (path := path.strip()):
            raise Malformed("it names no audio file; fill that in, or remove the entry")
        if layout.audio:
            path = layout.audio.format(path)
        file = self._paths.absolute(path)
        start, duration, declared = self._span(start, end, length, units, file)
        recording = None if start is None else self._paths.id_of(path)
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
            custom = {key: _loadable(key, values[index]) for key, index in self.unused}
        else:
            custom = {key: value for key, index in self.unused if (value := values[index])}
        span = channel, start or 0.0, duration, declared, (), 1.0, None
        said = [supervision(text, speaker, language, gender)], custom or None
        crop = self._crops and declared is not None
        # By position, which is much quicker than by keyword.
        utterance = Utterance(name, File(file), *span, speaker, recording, None, *said, crop)
        check_claim(utterance)
        if duration is not None and layout.reads_to_end:
            return self._to_the_end(utterance, duration, in_samples=not units["end"])
        return utterance

    def _units_of(self, role: str) -> int:
        if self.time_unit:
            return _PER_SECOND[self.time_unit]
        found = role_of(self.meanings.get(role, ""))
        return found[2] if found else 1

    def _span(
        self, start: Any, end: Any, length: Any, units: dict[str, int], file: str
    ) -> tuple[float | None, float | None, float | None]:
        """Start (None for a whole recording), duration, and the recording's declared duration."""
        start = None if start is None else self._seconds(start, "start", units, file)
        end = None if end is None or end in (-1, "-1") else self._seconds(end, "end", units, file)
        length = None if length is None else self._seconds(length, "duration", units, file)
        if self.typed and not length:  # NeMo's way to say "to the end"
            length = None
        if end is None:
            return (None, None, length) if start is None else (start, length, None)
        if start is None and "start" in self.indices:
            raise Malformed("it has an end but no start; fill that in")
        duration = span_length(start or 0.0, end)
        if length is not None and abs(length - duration) > _DISAGREEMENT_SECONDS:
            raise Malformed(
                f"its start and end are {duration:g} s apart, but its duration is {length:g} s; "
                "give all three in seconds, or set `time_unit` and `columns: {duration: null}`"
            )
        return start or 0.0, duration, None

    def _seconds(self, value: Any, role: str, units: dict[str, int], file: str) -> float | None:
        if type(value) is str and value.lower() in _NO_VALUE:
            return None
        name, per_second = f"the {role}", units[role] or self._measure(file)[0]
        return seconds(number(value, name, self._decimal_comma) / per_second, name)

    def _to_the_end(self, utterance: Utterance, duration: float, in_samples: bool) -> Utterance:
        """A duration that someone has measured stays, so that audio cut short is rejected."""
        if not duration:
            return utterance._replace(duration=None) if in_samples else utterance
        file, end = utterance.audio.text, utterance.start + duration
        is_suspect = in_samples or (duration.is_integer() and self._may_be_shorter(file, duration))
        needed = (end if in_samples else duration) - MAX_OVERSHOOT
        if is_suspect and 0 < self._measure(file)[1] < needed:
            return utterance._replace(duration=None, declared=end)
        return utterance

    def _measure(self, file: str) -> tuple[int, float]:
        """Its rate and seconds. The rows of a file usually follow one another."""
        if file != self._measured[0]:
            try:
                info = probe(File(file))
                self._measured = file, (info.rate, info.samples / info.rate)
            except Rejected:
                self._measured = file, _UNREADABLE
        return self._measured[1]

    def _may_be_shorter(self, file: str, duration: float) -> bool:
        if file != self._estimated[0]:
            self._estimated = file, estimate_seconds(file)
        return self._estimated[1] < duration


def _loadable(name: str, value: Any) -> Any:
    if type(value) is dict and "width" in value:
        raise Malformed(
            f"Lhotse would take {name!r} for an image, by its `width`, and fail to load the "
            "manifest; rename that key, or remove the field"
        )
    return value
