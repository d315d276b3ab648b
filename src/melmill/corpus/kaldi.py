"""Kaldi data directories."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from melmill.audio import Location, Utterance
from melmill.audio.formats import is_audio_name
from melmill.corpus.claims import check_claim
from melmill.corpus.containers import files
from melmill.corpus.kaldi_table import KaldiTable, read_pairs
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Listing, Malformed, Reading
from melmill.corpus.supervisions import supervision
from melmill.corpus.values import channel_index, number, positive, seconds, span_length
from melmill.errors import CorpusError

_TO_THE_END = re.compile(r"-1([.,]0*)?")
_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}


def read_kaldi(folder: str, reading: Reading) -> Listing:
    return _DataDirectory(Path(folder), reading).read()


class _DataDirectory:
    def __init__(self, folder: Path, reading: Reading) -> None:
        self._folder, self._reading = folder, reading
        self._tables: list[KaldiTable] = []
        reading.watch(str(folder))
        self._wav_scp = str(folder / "wav.scp")
        reading.watch(self._wav_scp)
        self._paths = AudioPaths(self._wav_scp, reading, working_directory_first=True)
        self._segments = self._file("segments")
        self._text = self._table("text")
        self._utt2spk = self._table("utt2spk")
        self._spk2utt = None if self._utt2spk else self._read_spk2utt()
        self._utt2lang = self._table("utt2lang")
        self._spk2gender = self._table("spk2gender")
        # Kaldi's scripts prefer spk2warp too.
        self._spk2warp = self._table("spk2warp")
        self._utt2warp = None if self._spk2warp else self._table("utt2warp")
        self._durations = self._table("reco2dur")
        if not (self._durations or self._segments):
            self._durations = self._table("utt2dur")
        self._sides = self._read_sides()

    def read(self) -> Listing:
        path = self._segments or self._wav_scp
        recordings = self._table("wav.scp") if self._segments else None
        for name, value, line in read_pairs(path):
            where = f"{path} line {line}"
            try:
                if recordings:
                    utterance = self._segment(name, value, recordings)
                else:
                    audio, channel = self._audio(value, self._sides.get(name))
                    utterance = self._utterance(name, name, audio, channel)
            except Malformed as error:
                raise CorpusError(f"{where}: {error}") from None
            yield utterance, where
        for table in self._tables:
            table.check_unique()

    def _segment(self, name: str, value: str, recordings: KaldiTable) -> Utterance:
        fields = value.split()
        if len(fields) not in (3, 4):
            raise Malformed("it must read: utterance recording start end, and perhaps a channel")
        recording = fields[0]
        start = seconds(fields[1], "the start")
        duration = None
        if not _TO_THE_END.fullmatch(fields[2]):
            duration = span_length(start, seconds(fields[2], "the end"))
        channel = channel_index(fields[3]) if len(fields) == 4 else self._sides.get(recording)
        if (entry := recordings.get(recording)) is None:
            raise Malformed(f"the recording {recording} is not in {recordings.path}; add it there")
        try:
            audio, channel = self._audio(entry, channel)
        except Malformed as error:
            raise CorpusError(f"{recordings.place(recording)}: {error}") from None
        return self._utterance(name, recording, audio, channel, start, duration)

    def _audio(self, entry: str, channel: int | None) -> tuple[Location, int | None]:
        if entry.endswith("|"):
            return self._reading.command(entry[:-1].rstrip()), channel
        if not entry:
            raise Malformed("no audio follows the id; add a path, or a command that ends with |")
        if entry[0] == entry[-1] and entry[0] in "\"'":
            entry = entry[1:-1]
        elif (" " in entry or "\t" in entry) and all(map(is_audio_name, each := entry.split())):
            entry, channel = self._reading.file_of_channel(each, channel)  # as in ESPnet
        return files.locate(self._paths.absolute(entry)), channel

    def _utterance(
        self,
        name: str,
        recording: str,
        audio: Location,
        channel: int | None = None,
        start: float = 0.0,
        duration: float | None = None,
    ) -> Utterance:
        speaker = self._speaker(name)
        text = self._text.take(name) if self._text else None
        language = self._utt2lang.take(name) if self._utt2lang else None
        gender = self._spk2gender.get(speaker) if self._spk2gender and speaker else None
        declared = None
        if self._durations:
            declared = _parse(self._durations, recording, number, keep=bool(self._segments))
        span = channel, start, duration, declared, (), 1.0, self._warp(name, speaker)
        names = speaker, None if recording == name else recording, None
        said = [supervision(text, speaker, language, gender)]
        utterance = Utterance._make((name, audio, *span, *names, said, None, False))
        try:
            return check_claim(utterance)
        except Malformed as error:
            if self._durations and duration is None:
                raise CorpusError(f"{self._durations.place(recording)}: {error}") from None
            raise

    def _speaker(self, name: str) -> str | None:
        if self._utt2spk:
            speaker = self._utt2spk.take(name)
        elif self._spk2utt is not None:
            speaker = self._spk2utt.get(name)
        else:
            return None
        if not speaker:
            self._check_listed_once(name)
            listing = self._folder / ("utt2spk" if self._utt2spk else "spk2utt")
            raise Malformed(f"{name} has no speaker in {listing}; add it, or run fix_data_dir.sh")
        return speaker

    def _check_listed_once(self, name: str) -> None:
        """An id that comes again finds its speaker taken, and that is not its fault."""
        path = self._segments or self._wav_scp
        if len(lines := [line for key, _, line in read_pairs(path) if key == name]) > 1:
            raise CorpusError(
                f"the id {name!r} is used twice, in {path} line {lines[0]} and in {path} line "
                f"{lines[1]}; rename or remove one"
            )

    def _warp(self, name: str, speaker: str | None) -> float | None:
        if not (table := self._spk2warp or self._utt2warp):
            return None
        key = (speaker or name) if self._spk2warp else name
        if (warp := _parse(table, key, positive, keep=True)) is None:
            raise Malformed(f"{key} has no factor in {table.path}; add it (1 for no warp)")
        return warp

    def _read_spk2utt(self) -> dict[str, str] | None:
        if not (path := self._file("spk2utt")):
            return None
        speakers: dict[str, str] = {}
        for speaker, names, line in read_pairs(path):
            for name in names.split():
                if speakers.setdefault(name, speaker) != speaker:
                    raise CorpusError(
                        f"{path} line {line}: {name} also belongs to {speakers[name]}; remove one"
                    )
        return speakers

    def _read_sides(self) -> dict[str, int]:
        """reco2file_and_channel serves scoring: wav.scp has, as a rule, picked the side already.

        Only where both sides have the very same entry is the side a channel to read.
        """
        if not (path := self._file("reco2file_and_channel")):
            return {}
        sides = {name: value.rpartition(" ")[2][-1:] for name, value, _ in read_pairs(path)}
        entries = {name: entry for name, entry, _ in read_pairs(self._wav_scp)}
        uses = {(entries[name], side) for name, side in sides.items() if name in entries}
        sides_of = Counter(entry for entry, _ in uses)
        return {
            name: _SIDES[side]
            for name, side in sides.items()
            if side in _SIDES and sides_of[entries.get(name, "")] > 1
        }

    def _file(self, name: str) -> str | None:
        path = self._folder / name
        if not (files.is_file(path) or path.is_symlink()):
            return None
        self._reading.watch(str(path))
        return str(path)

    def _table(self, name: str) -> KaldiTable | None:
        if not (path := self._file(name)):
            return None
        self._tables.append(KaldiTable(path))
        return self._tables[-1]


def _parse(
    table: KaldiTable, key: str, parse: Callable[[str, str], float], keep: bool
) -> float | None:
    value = table.get(key) if keep else table.take(key)
    try:
        return None if value is None else parse(value, "the value")
    except Malformed as error:
        raise CorpusError(f"{table.place(key)}: {error}") from None
