"""Flat entries, one utterance each: the rows of a table and the lines of a NeMo manifest."""

import re
from collections.abc import Container, Sequence
from operator import itemgetter
from typing import Any

from melmill.audio import File, Utterance
from melmill.corpus.claims import check_claim
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Malformed
from melmill.corpus.supervisions import supervision
from melmill.corpus.values import channel_index, label, number, seconds, span_length

ALIASES = {
    "audio": "audio_filepath audio_path audio_file audio_filename wav_filename wav_path wav audio "
    "path file_path filepath file_name filename file",
    "id": "id utt_id utterance_id uttid utt key segment_id cut_id",
    "text": "text sentence transcript transcription txt wrd words normalized_text",
    "speaker": "speaker speaker_id spk_id spk client_id",
    "language": "language lang locale",
    "gender": "gender sex",
    "channel": "channel",
    "start": "offset start start_time begin begin_time",
    "end": "end end_time stop",
    "duration": "duration dur",
}
"""Names for each role. Where several are present the first wins, and the rest are custom fields."""

_TIMES = ("start", "end", "duration")
_RANKS = {
    alias.replace("_", ""): (role, rank)
    for role, aliases in ALIASES.items()
    for rank, alias in enumerate(aliases.split())
}
_UNITS = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1000, "msec": 1000, "milliseconds": 1000}
_WORD = re.compile(r"[^\W_]+")
_COUNTED = re.compile(r"(.+)(?:sample|frame)s?")
_NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_DISAGREEMENT_SECONDS = 0.05


def role_of(name: str) -> tuple[str, int, int] | None:
    """A column's role, its rank among that role's names, and its units to a second."""
    words = _WORD.findall(name.lower())
    if found := _RANKS.get(joined := "".join(words)):
        return *found, 1
    for unit, units in _UNITS.items():
        found = _RANKS.get(joined.removesuffix(unit))
        if found and found[0] in _TIMES and (unit != "s" or words[-1] == "s"):  # not `offsets`
            return *found, units
    return None


def _refuse_counts(names: Sequence[str], roles: Container[str]) -> None:
    """As custom fields, bounds in samples would leave every row with its whole recording."""
    for name in names:
        counted = _COUNTED.fullmatch("".join(_WORD.findall(name.lower())))
        role, _ = _RANKS.get(counted[1] if counted else "", ("", 0))
        if role in ("start", "end") and "start" not in roles:
            raise Malformed(
                f"{name!r} is not in seconds; add the columns `start` and `end` in seconds, "
                "or rename it if each file is one utterance already"
            )


def _loadable(name: str, value: Any) -> Any:
    if type(value) is dict and "width" in value:
        raise Malformed(
            f"Lhotse would take {name!r} for an image, by its `width`, and fail to load the "
            "manifest; rename that key, or remove the field"
        )
    return value


class Columns:
    """What the values under one list of names mean."""

    def __init__(
        self, names: Sequence[str], paths: AudioPaths, *, nemo: bool, decimal_comma: bool = False
    ) -> None:
        self._paths, self._nemo, self._decimal_comma = paths, nemo, decimal_comma
        best: dict[str, tuple[int, int, int]] = {}
        for index, name in enumerate(names):
            if found := role_of(name):
                role, rank, units = found
                if role in best and best[role][0] == rank:
                    raise Malformed(f"{name!r} and {names[best[role][1]]!r} clash; rename one")
                best[role] = min(best.get(role, (rank, index, units)), (rank, index, units))
        if "audio" not in best:
            raise Malformed("nothing names the audio; add a field `audio_filepath`")
        if not nemo:  # whose own loaders ignore such fields
            _refuse_counts(names, best)
        self.indices = {role: index for role, (_, index, _) in best.items()}
        self._units = {role: units for role, (_, _, units) in best.items()}
        # An absent role picks the None that `utterance` appends.
        self._pick = itemgetter(*(self.indices.get(role, -1) for role in ALIASES))
        taken = set(self.indices.values())
        self._custom = [(name, i) for i, name in enumerate(names) if name and i not in taken]

    def utterance(self, values: list[Any]) -> Utterance:
        values.append(None)
        path, name, text, speaker, language, gender, channel, start, end, length = self._pick(
            values
        )
        if type(path) is not str or not (path := path.strip()):
            raise Malformed("it names no audio file; fill that in, or remove the entry")
        start, duration, declared = self._span(start, end, length)
        recording = None
        if start is not None:
            recording = self._paths.id_of(path)
        if name is not None and name != "":
            name = label(name, "the id")
        elif start is None:
            name = self._paths.id_of(path)
        else:
            until = "end" if duration is None else f"{round(1000 * (start + duration)):08d}"
            name = f"{recording}-{round(1000 * start):08d}-{until}"
        if channel is not None:
            channel = None if channel == "" else channel_index(channel)
            if channel and values[self.indices.get("id", -1)] in (None, ""):
                name = f"{name}-{channel}"
        if speaker is not None:
            speaker = label(speaker, "the speaker") or None
        if text is not None:
            text = label(text, "the text")
        if self._nemo:
            custom = {key: _loadable(key, values[index]) for key, index in self._custom}
        else:
            custom = {key: value for key, index in self._custom if (value := values[index])}
        utterance = Utterance(
            name,
            File(self._paths.absolute(path)),
            channel,
            start or 0.0,
            duration,
            declared,
            speaker=speaker,
            recording_id=recording,
            supervisions=[supervision(text, speaker, language, gender)],
            custom=custom or None,
            crop=self._nemo and declared is not None,
        )
        return check_claim(utterance)

    def _span(
        self, start: Any, end: Any, length: Any
    ) -> tuple[float | None, float | None, float | None]:
        """Start (None for a whole recording), duration, and the recording's declared duration."""
        start = None if start is None else self._seconds(start, "start")
        end = None if end is None or end in (-1, "-1") else self._seconds(end, "end")
        length = None if length is None else self._seconds(length, "duration")
        if self._nemo and not length:  # NeMo's way to say "to the end"
            length = None
        if end is None:
            return (None, None, length) if start is None else (start, length, None)
        if start is None and "start" in self.indices:
            raise Malformed("it has an end but no start; fill that in")
        duration = span_length(start or 0.0, end)
        if length is not None and abs(length - duration) > _DISAGREEMENT_SECONDS:
            raise Malformed(
                f"its start and end are {duration:g} s apart, but its duration is {length:g} s; "
                "give all three in seconds, or drop one"
            )
        return start or 0.0, duration, None

    def _seconds(self, value: Any, role: str) -> float | None:
        if type(value) is str and value.lower() in _NO_VALUE:
            return None
        name = f"the {role}"
        return seconds(number(value, name, self._decimal_comma) / self._units[role], name)
