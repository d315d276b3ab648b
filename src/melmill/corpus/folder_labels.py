"""The labels that a corpus keeps in its tree: beside each file, in tables, or in other folders."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from melmill.audio.containers.remote import as_url
from melmill.base import Json
from melmill.corpus.account import some
from melmill.corpus.containers import files
from melmill.corpus.kaldi_table import read_pairs
from melmill.corpus.listing import read_listing
from melmill.corpus.reading import Reading, Watch
from melmill.corpus.supervisions import supervision
from melmill.corpus.text import read_transcript
from melmill.errors import CorpusError

Labels = tuple[Json, Json | None, str | None]
"""The supervision, the custom fields, and a file whose text goes before the supervision's."""
Lookup = Callable[[str, str], Labels | None]
"""By an audio file's path and stem."""

_TRANSCRIPTS = (".txt", ".lab", ".normalized.txt")
"""In order of preference. The last is that of LibriTTS."""
_SPLIT = "train|training|dev|val|valid|validation|test|testing|eval|evaluation"
_SPLIT_FOLDER = re.compile(rf"(?:{_SPLIT})(?:[-_.]\w+)*", re.IGNORECASE)
_TABLE = re.compile(
    rf"(?:metadata|(?:metadata_)?({_SPLIT}|(?:in)?validated|other))\.(?:csv|tsv|jsonl?|parquet)"
)
_MAY_HOLD_TEXT = re.compile(
    r"\.(csv|tsv|jsonl?|parquet|xlsx|stm|trn|srt|vtt|textgrid|eaf)(\.gz)?$"
    r"|(^|/)((?!readme|licen[cs]e|copy|change|notice)[^/]*\.(txt|lab)|text|prompts|txt\.done\.data)$"
    r"|(^|/)(txt/[^/]*\.yaml|data\.list)$",
    re.IGNORECASE,
)
_TIMIT_TEXT = re.compile(r"(?:/([FM][A-Z]{3}\d))?[/_]S[AIX]\d+\.txt$", re.IGNORECASE)
_VCTK_NAME = re.compile(r"(([ps]\d+)_\d+)(?:_mic\d)?")


def holds_labels(name: str) -> bool:
    return bool(_TABLE.fullmatch(name)) or name == "transcripts.txt"


def spoken_text(path: str, watch: Watch) -> str:
    """TIMIT's begin with their first and last sample."""
    text = read_transcript(path, watch)
    is_timit = text[:1].isdigit() and _TIMIT_TEXT.search(path)
    return re.sub(r"^\d+\s+\d{4,}\s+", "", text) if is_timit else text


class FolderLabels:
    """Its methods take the paths in a folder, other than audio, by name. Folders' end with `/`."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._account = reading, reading.account
        self._used: set[str] = set()
        self._text_folders: tuple[str, ...] = ()
        self._tables: list[str] = []
        """Those that gave labels, and those that should have, with the reason."""
        self._unclaimed: list[dict[str, Labels | None]] = []
        """The rows of each folder's tables, until their files are met."""
        self._other_texts: list[str] = []
        self._splits: dict[str, dict[str, None]] = defaultdict(dict)

    def beside(self, folder: str, paths: dict[str, str]) -> Iterator[Lookup]:
        """For the audio in `folder` itself."""
        chapters: dict[str, str] = {}
        for name, path in paths.items():
            if name.lower().endswith(".trans.txt"):
                self._read_texts(path, chapters)
        texts = {
            name[: -len(suffix)]: path
            for suffix in reversed(_TRANSCRIPTS)
            for name, path in paths.items()
            if name.lower().endswith(suffix) and path not in self._used
        }
        timit = _TIMIT_TEXT.search(next(iter(texts.values()), ""))
        if talker := timit and timit[1]:
            self._account.layouts.append("TIMIT")
            self._note_split(Path(folder).parent.parent)

        def find(_: str, stem: str) -> Labels | None:
            text, speaker = chapters.get(stem), talker
            if text is not None and stem.count("-") == 2:  # LibriSpeech
                speaker = stem.partition("-")[0]
            if path := texts.get(stem.removesuffix(".WAV") if talker else stem):
                self._used.add(path)
            return None if text is None and not path else (supervision(text, speaker), None, path)

        if texts or chapters:
            yield find

    def within(self, folder: str, paths: dict[str, str]) -> Iterator[Lookup]:
        """For all the audio under `folder`."""
        rows: dict[str, Labels | None] = {}
        for table in filter(None, map(_TABLE.fullmatch, paths)):
            try:
                rows |= self._read_table(paths[table[0]], table[1])
            except CorpusError as error:  # it was not asked for, and may be about anything
                self._tables.append(f"{table[0]} ({error})")
        if rows:
            self._unclaimed.append(rows)
            yield lambda path, _: rows.pop(path, None)
        if "transcripts.txt" in paths and "audio/" in paths:
            self._account.layouts.append("MLS")
            self._note_split(Path(folder))
            yield partial(_in_mls, self._read_texts(paths["transcripts.txt"], {}))
        if "txt/" in paths and paths.keys() & {"wav48/", "wav48_silence_trimmed/"}:
            self._account.layouts.append("VCTK")
            self._text_folders += (f"{folder}/txt/",)
            yield partial(_in_vctk, folder)

    def passes_over(self, path: str, name: str) -> bool:
        """To be asked once of each file, after its folder's audio."""
        if path in self._used or path.startswith(self._text_folders):
            self._used.discard(path)
            return False
        if _MAY_HOLD_TEXT.search(name):
            self._other_texts.append(name)
        return True

    def finish(self, has_text: bool, unlabelled: int) -> None:
        given, doubts = self._reading.hints.columns, self._account.doubts
        if not self._unclaimed:
            settings = ["time_unit", "root"] + ["columns"] * any(given.values())
            why = f", unless it is {some(self._tables)}" * bool(self._tables)
            self._reading.refuse(f"a folder with no table of labels{why}", *settings)
        if absent := [file for file in chain(*self._unclaimed) if not files.exists(file)]:
            cause = f"the folder's tables list {len(absent):,} missing file(s), such as {absent[0]}"
            doubts[cause] = "Fetch them, or remove their rows."
        if "train" in self._splits:  # Common Voice has drawn it from these
            self._splits.pop("validated", None)
        if len(self._splits) > 1:
            paths = {split: list(own) for split, own in sorted(self._splits.items())}
            config = json.dumps({split: own if own[1:] else own[0] for split, own in paths.items()})
            cause = f"the folder is read as one split, but holds {some(chain(*paths.values()))}"
            doubts[cause] = f"To keep them apart, set `corpus: {config}`."
        tables = self._tables if has_text else self._tables + self._other_texts
        if tables and (unlabelled or not has_text) and given.get("text", "") is not None:
            lack = f"{unlabelled:,} file(s) have no text" if has_text else "there is no text"
            doubts[f"{lack}, though the folder holds {some(tables)}"] = (
                "Give the table as the source's `path`, with `columns` if need be, or set "
                "`columns: {text: null}` if there is no text."
            )

    def _read_table(self, path: str, split: str | None) -> dict[str, Labels | None]:
        """Of each file that has one row, for all of it."""
        rows: dict[str, Labels | None] = {}
        for block in read_listing(path, self._reading):
            for u, _ in block(self._reading.watch):
                file = as_url(os.path.normpath(str(u.audio)))
                is_part = file in rows or u.start or u.duration or len(u.supervisions) != 1
                rows[file] = None if is_part else (u.supervisions[0], u.custom, None)
        self._used.add(path)
        self._tables.append(path)
        if split:
            self._splits[split][path] = None
        else:
            self._note_split(Path(path).parent)
            if len(splits := _splits_among(rows, os.path.dirname(path))) > 1:  # noqa: PTH120
                cause = f"the folder is read as one split, but {path} has {some(sorted(splits))}"
                self._account.doubts[cause] = "Divide that table, and give each split its own."
        return rows

    def _read_texts(self, path: str, texts: dict[str, str]) -> dict[str, str]:
        self._reading.watch(path)
        self._used.add(path)
        for stem, text, number in read_pairs(path):
            if texts.setdefault(stem, text) != text:
                raise CorpusError(f"{path} line {number}: a second text for {stem}; remove one")
        return texts

    def _note_split(self, folder: Path) -> None:
        if _SPLIT_FOLDER.fullmatch(folder.name):
            self._splits[folder.name.lower()][str(folder)] = None


def _splits_among(rows: dict[str, Labels | None], folder: str) -> set[str]:
    """As the files' folders or a column `split` name them."""
    folders = {file.removeprefix(folder).rpartition("/")[0] for file in rows}
    names = {str((own[1] or {}).get("split")) for own in rows.values() if own}
    return set(filter(_SPLIT_FOLDER.fullmatch, names.union(*(f.split("/") for f in folders))))


def merged(nearer: Labels | None, further: Labels | None) -> Labels | None:
    """A transcript beside the audio leaves a table's other labels standing."""
    if not (nearer and further):
        return nearer or further
    said = further[0] | {name: value for name, value in nearer[0].items() if value}
    return said, nearer[1] or further[1], nearer[2] or (None if said["text"] else further[2])


def _in_mls(texts: dict[str, str], _: str, stem: str) -> Labels | None:
    return (supervision(texts[stem], stem.partition("_")[0]), None, None) if stem in texts else None


def _in_vctk(folder: str, _: str, stem: str) -> Labels | None:
    if not (name := _VCTK_NAME.fullmatch(stem)):
        return None
    path = Path(folder, "txt", name[2], f"{name[1]}.txt")
    return supervision(None, name[2]), None, str(path) if files.is_file(path) else None
