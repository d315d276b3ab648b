"""A tree of audio files, with transcripts beside them."""

import os
from collections.abc import Iterator

from melmill.audio import File, Utterance
from melmill.audio.formats import AUDIO_SUFFIXES
from melmill.base import map_requests
from melmill.corpus.reading import Block, Listing, Reading, Watch
from melmill.corpus.supervisions import supervision
from melmill.corpus.text import numbered_lines
from melmill.errors import CorpusError

_TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".normalized.txt")
"""In order of preference. The last is that of LibriTTS."""
_CHAPTER_SUFFIX = ".trans.txt"

_Found = tuple[str, str, str | None, str | None, str | None]
"""An audio file's id and path, the text and speaker from its chapter, and its own transcript."""


def read_folder(folder: str, reading: Reading) -> Iterator[Block]:
    return reading.in_blocks(_read_files, _walk(folder, "", frozenset(), reading))


def _read_files(files: list[_Found], watch: Watch) -> Listing:
    def read(path: str) -> str:
        watch(path)
        return " ".join(line for _, line in numbered_lines(path))

    texts = iter(map_requests(read, [file[-1] for file in files if file[-1]]))
    for name, path, text, speaker, transcript in files:
        labels = [supervision(next(texts) if transcript else text, speaker)]
        yield Utterance(_printable(name), File(path), speaker=speaker, supervisions=labels), path


def is_audio_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES


def _walk(
    folder: str, prefix: str, above: frozenset[tuple[int, int]], reading: Reading
) -> Iterator[_Found]:
    try:
        status = os.stat(folder)  # noqa: PTH116
        if (identity := (status.st_dev, status.st_ino)) in above:
            return  # a link back up the tree
        reading.watch(folder)
        with os.scandir(folder) as scan:
            entries = {  # a folder sorts as the paths within it do
                f"{entry.name}/" if _is_folder(entry) else entry.name: entry
                for entry in scan
                if entry.name[0] != "."
            }
    except PermissionError:
        if prefix == "lost+found/":
            return
        raise CorpusError(f"{folder} may not be listed; check its permissions") from None
    names = sorted(entries, key=None if "".join(entries).isascii() else os.fsencode)
    texts = [entries[name] for name in names if name.lower().endswith(_TRANSCRIPT_SUFFIXES)]
    transcripts = _Transcripts(texts, reading)
    for name in names:
        entry, (stem, dot, suffix) = entries[name], name.rpartition(".")
        if name[-1] == "/":
            yield from _walk(entry.path, prefix + name, above | {identity}, reading)
        elif dot + suffix.lower() in AUDIO_SUFFIXES:
            found = transcripts.find(stem) if texts else (None, None, None)
            yield prefix + stem, entry.path, *found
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
            else:
                for suffix in filter(lower.endswith, _TRANSCRIPT_SUFFIXES):
                    self._beside[file.name[: -len(suffix)], suffix] = file.path

    def find(self, stem: str) -> tuple[str | None, str | None, str | None]:
        """The chapter's text, the speaker, and the file whose text goes before that."""
        text = self._chapters.get(stem)
        speaker = stem.partition("-")[0] if text is not None and stem.count("-") == 2 else None
        for suffix in _TRANSCRIPT_SUFFIXES:
            if path := self._beside.get((stem, suffix)):
                return text, speaker, path
        return text, speaker, None

    def _read_chapter(self, path: str) -> None:
        self._reading.watch(path)
        for number, line in numbered_lines(path):
            stem, *words = line.split(None, 1) or [line]
            text = words[0] if words else ""
            if self._chapters.setdefault(stem, text) != text:
                raise CorpusError(f"{path} line {number}: a second text for {stem}; remove one")
