"""Lhotse's manifests, read as plain data: building its objects would take most of the time."""

import marshal
import math
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from melmill.audio import Location
from melmill.audio.limits import MAX_RATE, MAX_SECONDS, MIN_RATE
from melmill.audio.records import Transform, Utterance
from melmill.base import Json
from melmill.corpus.claims import check_claim, check_span
from melmill.corpus.containers import files
from melmill.corpus.entries import Entries, Lines, Manifest, blocks_of_lines, entry_in
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Block, Listing, Malformed, Reading
from melmill.corpus.tarred import in_shar, without_placeholders
from melmill.corpus.values import label, number, positive, seconds
from melmill.errors import CorpusError

_TRANSFORMS = {
    "Speed": ("speed", "factor"),
    "Volume": ("volume", "factor"),
    "Resample": ("resample", "target_sampling_rate"),
}
_RANGES = {"speed": (0.1, 10), "volume": (0, 1_000_000), "resample": (MIN_RATE, MAX_RATE)}
_SUPERVISION_FIELDS = frozenset(
    {"id", "start", "duration", "text", "language", "speaker", "gender", "custom", "alignment"}
)
_BAD_ENTRY = (Malformed, LookupError, TypeError, ValueError, AttributeError)


def read_cuts(manifest: Manifest, reading: Reading) -> Iterator[Block]:
    converter = _Converter(AudioPaths(manifest.path, reading), reading)
    if manifest.form == "lines":
        return blocks_of_lines(manifest.path, converter.lines)
    return reading.ahead(converter.cuts(manifest.entries))


def read_recordings(
    path: str, recordings: Entries, supervisions: Entries, reading: Reading
) -> Listing:
    converter = _Converter(AudioPaths(path, reading), reading)
    with tempfile.TemporaryFile() as file:
        waiting = _Waiting(file, supervisions)
        for recording, where in recordings:
            try:
                labels = [fields for fields, _ in waiting.take(recording["id"])]
                utterances = converter.recording(recording, labels)
            except _BAD_ENTRY as error:
                raise _explain(where, "recording", error) from None
            for utterance in utterances:
                yield utterance, where
        for unknown in waiting.recordings():
            raise CorpusError(
                f"{waiting.take(unknown)[0][1]}: the recording {unknown!r} is not in {path}; "
                "add it, or drop such supervisions with `lhotse fix`"
            )


def _explain(where: str, kind: str, error: Exception) -> CorpusError:
    if isinstance(error, Malformed):
        return CorpusError(f"{where}: {error}")
    cause = f"it lacks the field {error}" if isinstance(error, KeyError) else str(error)
    return CorpusError(f"{where}: not a Lhotse {kind} ({cause}); write it again with Lhotse")


class _Waiting:
    """Supervisions in any order, kept on disk. Each points to its recording's previous one."""

    def __init__(self, file: IO[bytes], supervisions: Entries) -> None:
        self._fd = file.fileno()
        self._latest: dict[str, int] = {}
        """The offset of a record, above 32 bits that hold its size."""
        offset = 0
        for fields, where in supervisions:
            try:
                recording = label(fields["recording_id"], "recording_id")
                _check_supervision(fields)
            except _BAD_ENTRY as error:
                raise _explain(where, "supervision", error) from None
            size = file.write(marshal.dumps((fields, where, self._latest.get(recording, 0))))
            self._latest[recording] = offset << 32 | size
            offset += size
        file.flush()

    def take(self, recording: Any) -> list[tuple[Json, str]]:
        found = []
        link = self._latest.pop(label(recording, "id"), 0)
        while link:
            fields, where, link = marshal.loads(os.pread(self._fd, link & 0xFFFFFFFF, link >> 32))
            found.append((fields, where))
        return found[::-1]

    def recordings(self) -> Iterator[str]:
        return iter(self._latest)


class _Converter:
    def __init__(self, paths: AudioPaths, reading: Reading) -> None:
        self._paths, self._reading = paths, reading

    def lines(self, lines: Lines) -> Listing:
        from melmill.corpus.usual_cut import usual_cut  # which other formats can do without

        for line, where in lines:
            try:
                usual = usual_cut(line, self._paths)
            except _BAD_ENTRY as error:
                raise _explain(where, "cut", error) from None
            if usual:
                yield usual, where
            else:
                yield from self.cuts([(entry_in(line, where), where)])

    def cuts(self, entries: Iterable[tuple[Json, str]]) -> Listing:
        for cut, where in entries:
            try:
                utterances = self.cut(cut)
            except _BAD_ENTRY as error:
                raise _explain(where, "cut", error) from None
            for utterance in utterances:
                yield utterance, where

    def cut(self, cut: Json) -> list[Utterance]:
        kind = cut.get("type", "MonoCut")
        if kind not in ("MonoCut", "MultiCut", "Cut"):
            raise Malformed(
                f"a {kind} cannot be honoured, only a MonoCut or MultiCut; mix and pad after "
                "extraction, or write the audio out with `CutSet.save_audios`"
            )
        if not (recording := cut.get("recording")):
            raise Malformed("the cut has no recording; use the manifests that point to the audio")
        supervisions = cut.get("supervisions") or []
        for fields in supervisions:
            _check_supervision(fields)
        channels = cut["channel"]
        return self._by_channel(
            _id(cut),
            recording,
            channels if type(channels) is list else [channels],
            seconds(cut["start"], "start"),
            seconds(cut["duration"], "duration"),
            supervisions,
            without_placeholders(cut.get("custom")),
        )

    def recording(self, recording: Json, supervisions: list[Json]) -> list[Utterance]:
        channels = [channel for source in recording["sources"] for channel in source["channels"]]
        return self._by_channel(
            _id(recording), recording, sorted(channels), 0.0, None, supervisions, None
        )

    def _by_channel(
        self,
        name: str,
        recording: Json,
        channels: list[int],
        start: float,
        duration: float | None,
        supervisions: list[Json],
        custom: Json | None,
    ) -> list[Utterance]:
        declared = number(recording["duration"], "the recording's duration")
        half_sample = 0.5 / positive(recording["sampling_rate"], "sampling_rate")
        if not start and (duration is None or abs(duration - declared) < half_sample):
            duration = None
            for fields in supervisions:
                if not fields["start"] and abs(fields["duration"] - declared) < half_sample:
                    del fields["duration"]  # so that it too follows the decoded length
        transforms = _transforms(listed) if (listed := recording.get("transforms")) else ()
        recording_id = _id(recording)
        groups = _group(supervisions, channels)
        utterances = []
        for candidates, group in groups:
            audio, channel = self._source(name, recording, candidates)
            own_name = name if len(groups) == 1 else f"{name}-{candidates[0]}"
            speakers = {fields.get("speaker") for fields in group}
            utterances.append(
                Utterance(
                    own_name,
                    audio,
                    channel,
                    start,
                    duration,
                    declared,
                    transforms,
                    speaker=speakers.pop() if len(speakers) == 1 else None,
                    recording_id=None if recording_id == own_name else recording_id,
                    channel_id=None if channel in (None, candidates[0]) else candidates[0],
                    supervisions=group,
                    custom=custom,
                )
            )
            _check_claims(utterances[-1])
        return utterances

    def _source(
        self, name: str, recording: Json, candidates: list[int]
    ) -> tuple[Location, int | None]:
        """The first candidate's place, unless any channel of one file will do."""
        for source in recording["sources"]:
            if candidates[0] in source["channels"]:
                break
        else:
            raise Malformed(f"its recording has no channel {candidates[0]}; correct the channel")
        held, kind = source["channels"], source["type"]
        free = len(held) > 1 and candidates == held == list(range(len(held)))
        channel = None if free else held.index(candidates[0])
        if kind == "shar":
            return in_shar(self._paths.manifest, name), channel
        if kind in ("file", "url"):
            return files.locate(self._paths.absolute(source["source"])), channel
        if kind == "command":
            return self._reading.command(source["source"].strip()), channel
        raise Malformed(
            f"a source of type {kind!r} cannot be honoured, only a file, URL, command or Shar; "
            "write the audio out with `CutSet.save_audios`"
        )


def _id(entry: Json) -> str:
    if type(name := entry["id"]) is not str or not name:  # YAML would have read 007 as 7
        raise Malformed(f"the id is {name!r}; it must be text, in quotes")
    return name


def _check_claims(utterance: Utterance) -> None:
    check_claim(utterance)
    for fields in utterance.supervisions:
        name = f"the end of the supervision {fields['id']!r}"
        check_span(utterance, utterance.start + fields["start"], fields.get("duration", 0), name)


def _check_supervision(fields: Json) -> None:
    _id(fields)
    fields.pop("recording_id", None)
    start = fields["start"]
    if type(start) not in (int, float) or not abs(start) <= MAX_SECONDS:
        fields["start"] = seconds(start, "a supervision's start")
    fields["duration"] = seconds(fields["duration"], "a supervision's duration")
    if (speaker := fields.get("speaker")) is not None and type(speaker) is not str:
        fields["speaker"] = label(speaker, "speaker")
    if len(unknown := fields.keys() - _SUPERVISION_FIELDS) > ("channel" in fields):
        raise Malformed(
            f"a Lhotse supervision has no field {min(unknown - {'channel'})!r}; "
            "move it into `custom`"
        )


def _group(supervisions: list[Json], channels: list[int]) -> list[tuple[list[int], list[Json]]]:
    """Share out supervisions, so that each is heard. A group may use any of its channels."""
    heard = []
    for fields in supervisions:
        named = fields.pop("channel", channels)
        named = named if type(named) is list else [named]
        if not (usable := named if named == channels else [c for c in channels if c in named]):
            raise Malformed(
                f"the supervision {fields['id']!r} is on channel {named}, but the audio on "
                f"{channels}; correct one of them"
            )
        heard.append(usable)
    if len(channels) == 1 or not supervisions:
        return [(channels, supervisions)]
    shared = [channel for channel in channels if all(channel in usable for usable in heard)]
    if shared:
        return [(shared, supervisions)]
    needed = {usable[0] for usable in heard if len(usable) == 1}
    groups: dict[int, list[Json]] = {}
    for fields, usable in zip(supervisions, heard, strict=True):
        groups.setdefault(min(needed.intersection(usable) or usable), []).append(fields)
    return [([channel], groups[channel]) for channel in sorted(groups)]


def _transforms(listed: list[Json]) -> list[Transform]:
    transforms = []
    for transform in listed:
        if (name := transform["name"]) not in _TRANSFORMS:
            raise Malformed(
                f"the transform {name} cannot be honoured, only {', '.join(_TRANSFORMS)}; "
                "drop it, or write the audio out with `CutSet.save_audios`"
            )
        kind, argument = _TRANSFORMS[name]
        value = (number if kind == "volume" else positive)(transform["kwargs"][argument], argument)
        transforms.append((kind, int(value) if kind == "resample" else value))
        if kind != "resample":  # factors compound
            value = math.prod(factor for other, factor in transforms if other == kind)
        least, most = _RANGES[kind]
        if not least <= value <= most:
            raise Malformed(
                f"the {argument} of {name} comes to {value:g}, outside {least:,} to {most:,}; "
                "correct it"
            )
    return transforms
