"""A tree of audio files, with transcripts beside them."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from melmill.audio import File, Utterance
from melmill.audio.formats import AUDIO_SUFFIXES, LESSER_SUFFIXES, UNREAD_SUFFIXES, is_audio_name
from melmill.base import Json, map_requests
from melmill.corpus.account import some
from melmill.corpus.folder_labels import Labels, Lookup, TreeLabels
from melmill.corpus.reading import Block, Listing, Reading, Watch
from melmill.corpus.supervisions import supervision
from melmill.corpus.text import numbered_lines, read_transcript
from melmill.errors import CorpusError

_TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".normalized.txt")
"""In order of preference. The last is that of LibriTTS."""
_CHAPTER_SUFFIX = ".trans.txt"
_MAY_HOLD_TEXT = re.compile(
    r"\.(csv|tsv|jsonl?|parquet|xlsx|stm|trn|srt|vtt|textgrid|eaf)(\.gz)?$"
    r"|^(?!readme|licen[cs]e|copy|change|notice).*\.(txt|lab)$|^(text|prompts|txt\.done\.data)$",
    re.IGNORECASE,
)
_TIMIT_NAME = re.compile(r"(?:^|/)(?:([FM][A-Z]{3}\d)/)?S[AIX]\d+$", re.IGNORECASE)
_TIMIT_BOUNDS = re.compile(r"^\d+ \d{4,} ")
_NO_LABELS: Labels = supervision(None), None, None

_Found = tuple[str, str, Json, Json | None, str | None]
"""An audio file's id and path, and its `Labels`."""


def read_folder(folder: str, reading: Reading) -> Iterator[Block]:
    return reading.in_blocks(_read_files, _Tree(reading).read(folder))


def _read_files(files: list[_Found], watch: Watch) -> Listing:
    read = partial(read_transcript, watch=watch)
    texts = iter(map_requests(read, [file[-1] for file in files if file[-1]]))
    for name, path, said, custom, transcript in files:
        if transcript:
            text = next(texts)
            if text[:1].isdigit() and _TIMIT_NAME.search(name):
                text = _TIMIT_BOUNDS.sub("", text)
            said = said | {"text": text}
        speaker = said.get("speaker")
        yield Utterance(name, File(path), speaker=speaker, supervisions=[said], custom=custom), path


class _Tree:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._labels = reading, TreeLabels(reading)
        self._tables: list[str] = []
        """The skipped files that may hold text."""
        self._unread: Counter[str] = Counter()
        """The extensions of those that may hold audio."""

    def read(self, folder: str) -> Iterator[_Found]:
        hints, has_text = self._reading.hints, False
        for name, path, said, custom, transcript in self._walk(folder, "", frozenset(), ()):
            has_text = has_text or bool(transcript or said["text"])
            name = _printable(name)
            if hints.speaker_pattern:
                said = said | {"speaker": _speaker(hints.speaker_pattern, name, path)}
            yield (
                name.rpartition("/")[2] if hints.short_ids else name,
                path,
                said,
                custom,
                transcript,
            )
        self._account(has_text)

    def _walk(
        self,
        folder: str,
        prefix: str,
        above: frozenset[tuple[int, int]],
        lookups: tuple[Lookup, ...],
    ) -> Iterator[_Found]:
        try:
            status = os.stat(folder)  # noqa: PTH116
            if (identity := (status.st_dev, status.st_ino)) in above:
                return  # a link back up the tree
            self._reading.watch(folder)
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
        stems = _audio_stems(names)
        others = [name for name in names if name not in stems]
        texts = [entries[name] for name in others if name.lower().endswith(_TRANSCRIPT_SUFFIXES)]
        transcripts = _Transcripts(texts, self._reading)
        lookups = (*self._labels.within(folder, others), *lookups)
        for name in names:
            entry = entries[name]
            if stem := stems.get(name):
                labels = transcripts.find(stem) if texts else None
                if labels and stem[0] in "Ss" and (timit := _TIMIT_NAME.search(prefix + stem)):
                    labels = self._in_timit(labels, timit[1])
                for lookup in lookups:
                    labels = labels or lookup(entry.path, stem)
                yield prefix + stem, entry.path, *(labels or _NO_LABELS)
            elif name[-1] == "/":
                if entry.path != self._reading.output:
                    yield from self._walk(entry.path, prefix + name, above | {identity}, lookups)
            elif entry.is_symlink():
                self._reading.watch(entry.path)  # it may lead to a folder once its disk is mounted
        heard, used = set(stems.values()), transcripts.used
        for name in others:
            if name[-1] != "/" and (path := entries[name].path) not in used:
                self._skip(path, prefix, name, heard)

    def _in_timit(self, labels: Labels, speaker: str | None) -> Labels:
        if not speaker:
            return labels
        self._labels.layouts["TIMIT"] = None
        return supervision(None, speaker), None, labels[2]

    def _skip(self, path: str, prefix: str, name: str, heard: set[str]) -> None:
        if _MAY_HOLD_TEXT.search(name):
            self._tables.append(_printable(prefix + name))
        if not self._labels.has_read(path):
            stem, suffix = os.path.splitext(_printable(name))  # noqa: PTH122
            self._reading.account.skipped[suffix.lower() or "without extension"] += 1
            if suffix.lower() in UNREAD_SUFFIXES and stem not in heard:
                self._unread[suffix.lower()] += 1

    def _account(self, has_text: bool) -> None:
        account, given = self._reading.account, self._reading.hints.columns
        account.layout = "a folder of audio"
        if self._labels.layouts:
            account.layout += f", labelled as in {', '.join(self._labels.layouts)}"
        if not account.columns:
            named = {role: name for role, name in given.items() if name}
            if named or self._reading.hints.time_unit:
                why = "".join(f" ({trouble})" for trouble in list(self._labels.troubles)[:1])
                self._reading.refuse(
                    f"a folder with no table of labels{why}", "columns", "time_unit"
                )
        self._labels.doubt_splits()
        if self._tables and not has_text and given.get("text", "") is not None:
            account.doubts[f"there is no text, though the folder holds {some(self._tables)}"] = (
                "Give the table as the source's `path`, with `columns` if need be, or set "
                "`columns: {text: null}` if there is no text."
            )
        account.doubts |= {cause: cure for cause, cure in self._labels.troubles.items() if cure}
        if self._unread:
            kinds = some([f"{count:,} {suffix}" for suffix, count in self._unread.items()])
            account.doubts[f"files that may hold audio were skipped: {kinds}"] = (
                "Convert those without a header to WAV. Name others in a table, and give that as "
                "the source's `path`."
            )


def _audio_stems(names: list[str]) -> dict[str, str]:
    """Of those that count as audio, by name."""
    stems, lesser = {}, {}
    for name in names:
        stem, dot, suffix = name.rpartition(".")
        if (suffix := dot + suffix.lower()) in AUDIO_SUFFIXES:
            stems[name] = stem
        elif suffix in LESSER_SUFFIXES:
            lesser[name] = stem
    taken = set(stems.values()) if lesser else ()
    return stems | {name: stem for name, stem in lesser.items() if stem not in taken}


def _speaker(pattern: str, name: str, path: str) -> str:
    if (found := re.search(pattern, name)) and found[1]:
        return found[1]
    raise CorpusError(
        f"{path}: `speaker_pattern` finds no speaker in {name!r}; correct the pattern"
    )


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
        self.used: set[str] = set()
        for file in files:
            lower = file.name.lower()
            if lower.endswith(_CHAPTER_SUFFIX):
                self._read_chapter(file.path)
            else:
                for suffix in filter(lower.endswith, _TRANSCRIPT_SUFFIXES):
                    self._beside[file.name[: -len(suffix)], suffix] = file.path

    def find(self, stem: str) -> Labels | None:
        text = self._chapters.get(stem)
        speaker = stem.partition("-")[0] if text is not None and stem.count("-") == 2 else None
        for suffix in _TRANSCRIPT_SUFFIXES:
            if path := self._beside.get((stem, suffix)):
                self.used.add(path)
                return supervision(text, speaker), None, path
        return None if text is None else (supervision(text, speaker), None, None)

    def _read_chapter(self, path: str) -> None:
        self._reading.watch(path)
        self.used.add(path)
        for number, line in numbered_lines(path):
            stem, *words = line.split(None, 1) or [line]
            text = words[0] if words else ""
            if self._chapters.setdefault(stem, text) != text:
                raise CorpusError(f"{path} line {number}: a second text for {stem}; remove one")
