"""JSON objects that name one audio file each, as NeMo, FunASR and SpeechBrain write them."""

import fnmatch
import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

from melmill.audio.containers.stored import Stored
from melmill.base import Json
from melmill.corpus.account import some
from melmill.corpus.containers import bucket, files
from melmill.corpus.doubts import survey
from melmill.corpus.entries import Entries, Manifest, is_yaml
from melmill.corpus.layouts import KEYED, MUST_C, OBJECTS, ListingLayout, recognise
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Block, Listing, Malformed, Reading, Watch, sampled
from melmill.corpus.rows import RowFormat
from melmill.corpus.tarred import in_nemo_tars, nemo_folder
from melmill.corpus.text import line_for_line
from melmill.errors import CorpusError

_LANGUAGE_PAIR = re.compile(r".*/([a-z]{2})-[a-z]{2}/data/")


def read_objects(manifest: Manifest, reading: Reading) -> Iterator[Block]:
    path, layouts = manifest.path, KEYED if manifest.form == "keyed" else OBJECTS
    sample, entries = sampled(manifest.entries)
    first = sample[0][0]
    layout = recognise(layouts, list(first))
    if layout is MUST_C and is_yaml(path):
        sample, entries = sampled(_with_spoken_text(path, entries, reading))
    objects = _Objects(layouts, AudioPaths(path, reading, also=layout.folder), reading)
    objects = objects._replace(tars=nemo_folder(path, first, reading))
    objects.survey(sample)
    return manifest._replace(entries=entries).blocks(objects.read, reading)


def read_located(
    path: str,
    entries: Callable[[], Entries],
    layout: ListingLayout,
    columns: Mapping[str, str | None],
    reading: Reading,
    is_surveyed: bool,
) -> Iterator[Block]:
    """A container's own rows, as one block. Their audio is taken for cut already."""
    columns = {"start": None, "end": None, "channel": None, **columns}
    reading = replace(reading, hints=reading.hints._replace(columns=columns))
    objects = _Objects([layout], AudioPaths(path, reading), reading)
    if is_surveyed and (sample := sampled(entries())[0]):
        objects.survey(sample)
    yield partial(_read_block, objects, entries, {path: files.stored(path)})


def _read_block(
    objects: "_Objects", entries: Callable[[], Entries], found: dict[str, Stored | None], _: Watch
) -> Listing:
    bucket.learn(found)
    return objects.read(entries())


def _with_spoken_text(path: str, entries: Entries, reading: Reading) -> Entries:
    """Of `train.en` and `train.de` beside `train.yaml`, the first in `en-de` is what is said."""
    pair = _LANGUAGE_PAIR.match(path)
    reading.watch(texts := str(Path(path).with_suffix(f".{pair[1] if pair else 'en'}")))
    if not pair:
        reading.watch(folder := os.path.dirname(path))  # noqa: PTH120 - it may be a URL
        others = fnmatch.filter(files.names_in(folder), f"{glob.escape(Path(path).stem)}.??")
        if set(others) - {Path(texts).name}:
            cause = f"nothing says which of {some(sorted(others))} is spoken"
            cure = "Keep the corpus in its own folders, such as es-en/data/."
            reading.account.doubts[cause] = cure
    if not files.is_file(texts):
        return entries
    reading.account.remarks.append(f"text from {Path(texts).name}")
    return (({"text": text} | e, where) for (e, where), text in line_for_line(entries, texts))


class _Objects(NamedTuple):
    layouts: Sequence[ListingLayout]
    paths: AudioPaths
    reading: Reading
    tars: str | None = None
    """The folder of a NeMo tarred set."""

    def survey(self, sample: list[tuple[Json, str]]) -> None:
        rows = defaultdict(list)
        with suppress(CorpusError):  # its block will tell, after any earlier fault
            for form, values, _ in self.rows(iter(sample)):
                rows[form].append(values)
        survey(rows, self.reading, sample[0][1])

    def read(self, entries: Entries) -> Listing:
        entries = in_nemo_tars(self.tars, entries) if self.tars else entries
        for form, values, where in self.rows(entries):
            try:
                yield form.utterance(values), where
            except Malformed as error:
                raise CorpusError(f"{where}: {error}") from None

    def rows(self, entries: Entries) -> Iterator[tuple[RowFormat, list[Any], str]]:
        format_of = lru_cache(256)(self._format)
        dotted = [name for name in self.reading.hints.columns.values() if name and "." in name]
        for entry, where in entries:
            for name in dotted:
                with suppress(LookupError, TypeError, ValueError):
                    entry[name] = reduce(_inside, name.split("."), entry)
            try:
                yield format_of(tuple(entry)), list(entry.values()), where
            except Malformed as error:
                raise CorpusError(f"{where}: {error}") from None

    def _format(self, names: tuple[str, ...]) -> RowFormat:
        return RowFormat(
            names, recognise(self.layouts, names), self.paths, self.reading, typed=True
        )


def _inside(holder: Any, key: str) -> Any:
    return holder[int(key) if type(holder) is list else key]
