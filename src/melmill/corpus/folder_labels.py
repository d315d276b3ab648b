"""The labels that a corpus keeps in its tree, other than beside each file."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from melmill.base import Json
from melmill.corpus.account import Account, some
from melmill.corpus.kaldi_table import read_pairs
from melmill.corpus.listing import read_listing
from melmill.corpus.reading import Reading
from melmill.corpus.supervisions import supervision
from melmill.errors import CorpusError

Labels = tuple[Json, Json | None, str | None]
"""The supervision, the custom fields, and a file whose text goes before the supervision's."""
Lookup = Callable[[str, str], Labels | None]
"""By an audio file's path and stem."""

_SPLIT = "train|dev|test|valid|validation|val|eval"
_TABLE = re.compile(
    rf"(?:metadata|(?:metadata_)?({_SPLIT})|(?:in)?validated|other)\.(?:csv|tsv|jsonl?)"
)
_SPLIT_FOLDER = re.compile(rf"(?:{_SPLIT})(?:[-_]\w+)*", re.IGNORECASE)
_VCTK_AUDIO = ("wav48/", "wav48_silence_trimmed/")
_VCTK_NAME = re.compile(r"(([ps]\d+)_\d+)(?:_mic\d)?")


class TreeLabels:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.layouts: dict[str, None] = {}
        self._files: set[str] = set()
        self._folders: tuple[str, ...] = ()
        self.troubles: dict[str, str] = {}
        """Why a table may have given no text, and the cure."""
        self._splits: dict[str, str] = {}

    def within(self, folder: str, names: list[str]) -> Iterator[Lookup]:
        """For all the audio under `folder`. Of `names`, those of folders end with a slash."""
        if tables := [table for table in map(_TABLE.fullmatch, names) if table]:
            yield self._tables(Path(folder), tables)
        if "transcripts.txt" in names and "audio/" in names:
            yield self._mls(Path(folder))
        if "txt/" in names and any(name in names for name in _VCTK_AUDIO):
            self.layouts["VCTK"] = None
            self._folders += (f"{folder}/txt/",)
            yield partial(self._vctk, folder)

    def has_read(self, path: str) -> bool:
        return path in self._files or path.startswith(self._folders)

    def doubt_splits(self) -> None:
        if len(self._splits) > 1:
            config = ", ".join(f"{k}: {json.dumps(v)}" for k, v in self._splits.items())
            cause = (
                f"the folder is read as one split, but holds {some(list(self._splits.values()))}"
            )
            self._reading.account.doubts[cause] = f"To keep them apart, set `corpus: {{{config}}}`."

    def _tables(self, folder: Path, tables: list[re.Match[str]]) -> Lookup:
        found: dict[str, Labels] = {}
        for table in tables:
            try:
                labels = self._table(path := str(folder / table[0]))
            except CorpusError as error:  # it was not asked for, and may be about anything
                self.troubles[str(error)] = ""
                continue
            if labels:
                found |= labels
                self._note(path, folder, table[1])
        return lambda path, _: found.get(path)

    def _table(self, path: str) -> dict[str, Labels]:
        """Of the rows that stand for a whole file."""
        account, hints = (
            Account(),
            self._reading.hints._replace(short_ids=False, speaker_pattern=None),
        )
        reading = replace(self._reading, allow_commands=False, hints=hints, account=account)
        blocks = read_listing(path, reading)
        if not account.columns:
            return {}
        found: dict[str, Labels] = {
            os.path.normpath(u.audio.text): (u.supervisions[0], u.custom, None)
            for block in blocks
            for u, _ in block(reading.watch)
            if u.duration is None and not u.start
        }
        self.troubles |= account.doubts
        if found:
            self.layouts[account.layout] = None
            own = self._reading.account
            own.columns, own.unused = account.columns, account.unused
        return found

    def _mls(self, folder: Path) -> Lookup:
        self._reading.watch(path := str(folder / "transcripts.txt"))
        self.layouts["MLS"] = None
        self._note(path, folder, None)
        texts = {name: text for name, text, _ in read_pairs(path)}
        return lambda _, stem: (
            (supervision(texts[stem], stem.partition("_")[0]), None, None)
            if stem in texts
            else None
        )

    def _vctk(self, folder: str, _: str, stem: str) -> Labels | None:
        if not (name := _VCTK_NAME.fullmatch(stem)):
            return None
        path = Path(folder, "txt", name[2], f"{name[1]}.txt")
        return supervision(None, name[2]), None, str(path) if path.is_file() else None

    def _note(self, path: str, folder: Path, split: str | None) -> None:
        self._files.add(path)
        if split:
            self._splits.setdefault(split, path)
        elif _SPLIT_FOLDER.fullmatch(folder.name):
            self._splits.setdefault(folder.name, str(folder))
