"""A tree of audio files, with transcripts beside them."""

import os
from collections.abc import Iterator

from melmill.audio import File, Utterance
from melmill.audio.formats import AUDIO_SUFFIXES
from melmill.corpus.reading import Listing, Reading
from melmill.corpus.supervisions import supervision
from melmill.corpus.text import numbered_lines
from melmill.errors import CorpusError

_TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".normalized.txt")
"""In order of preference. The last is that of LibriTTS."""
_CHAPTER_SUFFIX = ".trans.txt"


def read_folder(folder: str, reading: Reading) -> Listing:
    return _walk(folder, "", frozenset(), reading)


def is_audio_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES


def _walk(folder: str, prefix: str, above: frozenset[tuple[int, int]], reading: Reading) -> Listing:
    try:
        status = os.stat(folder)  # noqa: PTH116
        if (identity := (status.st_dev, status.st_ino)) in above:
            return  # a link back up the tree
        reading.watch(folder)
        with os.scandir(folder) as scan:
            entries = [(entry, _is_folder(entry)) for entry in scan if entry.name[0] != "."]
    except PermissionError:
        if prefix == "lost+found/":
            return
        raise CorpusError(f"{folder} may not be listed; check its permissions") from None
    entries.sort(key=lambda pair: os.fsencode(pair[0].name) + b"/" * pair[1])
    transcripts = _Transcripts([entry for entry, is_folder in entries if not is_folder], reading)
    for entry, is_folder in entries:
        if is_folder:
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {identity}, reading)
        elif is_audio_name(entry.name):
            stem = entry.name.rpartition(".")[0]
            text, speaker = transcripts.find(stem)
            labels = [supervision(text, speaker)]
            name = _printable(prefix + stem)
            yield (
                Utterance(name, File(entry.path), speaker=speaker, supervisions=labels),
                entry.path,
            )
        elif entry.is_symlink():
            reading.watch(entry.path)  # it may lead to a folder once its disk is mounted


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return entry.is_dir()
    # Following a link costs a request to the storage, so one named like audio is taken for audio.
    return not is_audio_name(entry.name) and os.path.isdir(entry.path)  # noqa: PTH112


def _printable(name: str) -> str:
    r"""Bytes that are not UTF-8 become escapes such as \xe9, so that manifests can hold the id."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


class _Transcripts:
    """The texts within one folder."""

    def __init__(self, files: list[os.DirEntry[str]], reading: Reading) -> None:
        self._reading = reading
        self._beside: dict[tuple[str, str], str] = {}
        self._chapters: dict[str, str] = {}
        for file in files:
            lower = file.name.lower()
            if lower.endswith(_CHAPTER_SUFFIX):
                self._read_chapter(file.path)
            elif lower.endswith(_TRANSCRIPT_SUFFIXES):
                for suffix in filter(lower.endswith, _TRANSCRIPT_SUFFIXES):
                    self._beside[file.name[: -len(suffix)], suffix] = file.path

    def find(self, stem: str) -> tuple[str | None, str | None]:
        """The text and the speaker."""
        text = self._chapters.get(stem)
        speaker = stem.partition("-")[0] if text is not None and stem.count("-") == 2 else None
        for suffix in _TRANSCRIPT_SUFFIXES:
            if path := self._beside.get((stem, suffix)):
                return " ".join(line for _, line in self._lines(path)), speaker
        return text, speaker

    def _read_chapter(self, path: str) -> None:
        for number, line in self._lines(path):
            stem, *words = line.split(None, 1) or [line]
            text = words[0] if words else ""
            if self._chapters.setdefault(stem, text) != text:
                raise CorpusError(f"{path} line {number}: a second text for {stem}; remove one")

    def _lines(self, path: str) -> Iterator[tuple[int, str]]:
        self._reading.watch(path)
        return numbered_lines(path)
