"""JSON objects that name one audio file each, as NeMo, FunASR and SpeechBrain write them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

from melmill.base import Json
from melmill.corpus.columns import Columns
from melmill.corpus.doubts import survey
from melmill.corpus.entries import Entries, entry_blocks, is_keyed, is_yaml
from melmill.corpus.layouts import KEYED, MUST_C, OBJECTS, Layout, recognise
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Block, Listing, Malformed, Reading, sampled
from melmill.corpus.text import line_for_line
from melmill.errors import CorpusError

_LANGUAGE_PAIR = re.compile(r".*/([a-z]{2})-[a-z]{2}/data/")


def read_objects(path: str, entries: Entries, reading: Reading) -> Iterator[Block]:
    layouts = KEYED if is_keyed(path) else OBJECTS
    sample, entries = sampled(entries)
    first, where = sample[0]
    layout = recognise(layouts, list(first))
    if layout is MUST_C and is_yaml(path):
        sample, entries = sampled(_with_spoken_text(path, entries, reading))
    objects = _Objects(layouts, AudioPaths(path, reading, also=layout.folder), reading)
    rows = defaultdict(list)
    with suppress(CorpusError):  # its block will tell, after any earlier fault
        for columns, values, _ in objects.rows(iter(sample)):
            rows[columns].append(values)
    try:
        if rows:
            survey(rows, reading)
    except Malformed as error:
        raise CorpusError(f"{where}: {error}") from None
    return entry_blocks(path, entries, objects.read, reading)


def _with_spoken_text(path: str, entries: Entries, reading: Reading) -> Entries:
    """Of `train.en` and `train.de` beside `train.yaml`, the first in `en-de` is what is said."""
    pair = _LANGUAGE_PAIR.match(path)
    texts = Path(path).with_suffix(f".{pair[1] if pair else 'en'}")
    reading.watch(str(texts))
    if not texts.is_file():
        return entries
    both = line_for_line(entries, str(texts))
    return (({"text": text} | entry, where) for (entry, where), text in both)


class _Objects:
    def __init__(self, layouts: Sequence[Layout], paths: AudioPaths, reading: Reading) -> None:
        self._layouts, self._paths, self._reading = layouts, paths, reading
        self._dotted: dict[str, list[str]] = {}
        """Names that reach into a field, by that field."""
        declared = [name for layout in layouts for _, name in layout.columns]
        for name in [*declared, *reading.hints.columns.values()]:
            if name and "." in name:
                self._dotted.setdefault(name.partition(".")[0], []).append(name)

    def read(self, entries: Entries) -> Listing:
        for columns, values, where in self.rows(entries):
            try:
                utterance = columns.utterance(values)
            except Malformed as error:
                raise CorpusError(f"{where}: {error}") from None
            yield utterance, where

    def rows(self, entries: Entries) -> Iterator[tuple[Columns, list[Any], str]]:
        columns_of = lru_cache(256)(self._columns)
        for entry, where in entries:
            for holder in self._dotted:
                if holder in entry and type(entry[holder]) is not str:
                    entry = entry | _reached(entry, self._dotted[holder])
            try:
                columns = columns_of(tuple(entry))
            except Malformed as error:
                raise CorpusError(f"{where}: {error}") from None
            yield columns, list(entry.values()), where

    def _columns(self, names: tuple[str, ...]) -> Columns:
        layout = recognise(self._layouts, names)
        return Columns(names, layout, self._paths, self._reading, typed=True)


def _reached(entry: Json, names: list[str]) -> Json:
    found = {}
    for name in names:
        with suppress(LookupError, TypeError, ValueError):
            found[name] = reduce(_inside, name.split("."), entry)
    return found


def _inside(holder: Any, key: str) -> Any:
    return holder[int(key) if type(holder) is list else key]
