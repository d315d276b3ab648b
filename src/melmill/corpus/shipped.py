"""A corpus as it is shipped: in archives, Parquet or Arrow files, of which there may be many."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple

from melmill.audio import Lost, Utterance
from melmill.audio.containers.remote import is_url
from melmill.audio.containers.stored import Stored
from melmill.audio.formats import is_audio_name
from melmill.base import chunked
from melmill.base.allocator import keep_freed_memory, share_freed_memory
from melmill.corpus.account import some
from melmill.corpus.containers import bucket, files
from melmill.corpus.embedded import read_embedded, table_at
from melmill.corpus.folder_labels import holds_labels
from melmill.corpus.reading import Block, Listing, Reading, Watch
from melmill.corpus.supervisions import supervision
from melmill.corpus.webdataset import has_samples, read_samples
from melmill.errors import CorpusError, Rejected

Read = Callable[[str, Reading], Iterator[Block]]
_Object = tuple[str, Stored | None]

_OTHER_ARCHIVE = re.compile(r"\.(tar\.(bz2|xz|zst|lz4)|tbz2?|txz|7z|rar|tgz\.aes)$", re.IGNORECASE)
_OBJECTS_OF_A_CORE = 8  # at once, since each mostly keeps it waiting
_SPLIT = re.compile(r"(?<![a-z])(train|dev|valid|validation|test)(?![a-z])")


class _Look(NamedTuple):
    """What the process that plans has to know of a container."""

    is_tree: bool = False
    """Whether it is read as the folder that it would unpack to."""
    fault: Rejected | None = None
    repeated: list[str] = []  # noqa: RUF012 - it is never changed
    seconds_a_byte: float = 0.0


def is_container(path: str) -> bool:
    is_named = files.CONTAINER.search(path) or _OTHER_ARCHIVE.search(path)
    return bool(is_named) and not os.path.isdir(path)  # noqa: PTH112 - it may be a URL


def containers_under(folder: str, reading: Reading) -> list[str]:
    """None if there is loose audio too, since they are then likely to be what it came in."""
    found, tables, waiting, seen = [], [], [folder], {os.path.realpath(reading.output or "/")}
    while waiting:
        if (real := os.path.realpath(here := waiting.pop())) in seen:
            continue
        seen.add(real)
        reading.watch(here)
        for name in files.names_in(here):
            if name[-1] == "/":
                waiting.append(f"{here}/{name[:-1]}")
            elif is_audio_name(name):
                return []
            elif is_container(path := f"{here}/{name}") and not name.startswith("cache-"):
                found.append(path)
            elif holds_labels(name):
                tables.append(path)
    if found and tables:
        cause = f"the labels in {some(tables)} are not read, since they lie outside the containers"
        reading.account.doubts[cause] = (
            "Give a listing whose paths reach into them, as `a.tar/member`, or a pattern such as "
            "`*.tar` if they have their own labels."
        )
    splits = {split for path in found for split in _SPLIT.findall(path.removeprefix(folder))}
    if len(splits) > 1:
        cause = f"the folder is read as one split, but its files are named {some(sorted(splits))}"
        reading.account.doubts[cause] = "Give each split a pattern, as in `path: data/train*`."
    return sorted(found, key=os.fsencode)


def read_containers(paths: list[str], reading: Reading, read_tree: Read) -> Iterator[Block]:
    survey, seconds_a_byte = True, 0.0
    for path, look in zip(paths, looked_through(paths, reading), strict=True):
        seconds_a_byte = seconds_a_byte or look.seconds_a_byte
        if look.is_tree:
            yield from read_tree(path, reading)
        elif files.TABLE.search(path):
            yield from read_embedded(path, reading, seconds_a_byte, survey and not look.fault)
        else:
            yield from read_samples(path, reading, survey and not look.fault)
        survey = survey and (look.is_tree or bool(look.fault))
        if look.repeated:
            cause = f"{path} holds {some(look.repeated)} more than once, and the last counts"
            reading.account.doubts[cause] = "Pack it again, with a name for each."
        if look.fault:
            cause, _, cure = str(look.fault).rpartition("; ")
            reading.account.doubts[cause] = f"What seems sound in it is used; {cure}."
            yield partial(_the_rest, path, look.fault)
    if not reading.account.layouts:
        reading.account.layouts.append("what is left of a container")


def looked_through(paths: list[str], reading: Reading) -> Iterator[_Look]:
    """On all cores. What they find is remembered for the readers."""
    hints = reading.hints
    is_named = bool(hints.short_ids or hints.speaker_pattern)
    first = next(filter(files.TABLE.search, paths), None)
    for path in paths:
        reading.watch(path)
    look = partial(_look, hints.columns, is_named, first)
    if not any(map(is_url, paths)):
        return reading.map(look, paths)
    objects = [(url, files.stored(url)) for url in paths]
    handfuls = chunked(objects, min(_OBJECTS_OF_A_CORE, math.ceil(len(paths) / reading.cores)))
    return chain.from_iterable(reading.map(partial(_at_once, look), handfuls))


def _at_once(look: Callable[[str], _Look], objects: list[_Object]) -> list[_Look]:
    keep_freed_memory()
    share_freed_memory()
    bucket.learn(dict(objects))
    with ThreadPoolExecutor(len(objects)) as pool:
        return list(pool.map(look, (url for url, _ in objects)))


def _look(
    columns: Mapping[str, str | None], is_named: bool, first_table: str | None, path: str
) -> _Look:
    if _OTHER_ARCHIVE.search(path):
        raise CorpusError(f"{path} cannot be read in place; make it a .tar, a .tar.gz or a .zip")
    if not files.stored(path):
        raise CorpusError(f"{path} does not exist; correct `corpus` in the config")
    if files.TABLE.search(path):
        table = table_at(path, columns.get("audio"))
        rate = table.seconds_a_byte() if path == first_table else 0.0
        return _Look(fault=table.fault, seconds_a_byte=rate)
    archive = files.archive(path)
    assert archive
    is_tree = bool(archive.members) and not has_samples(archive, is_named, any(columns.values()))
    return _Look(is_tree, archive.fault, archive.repeated)


def _the_rest(path: str, fault: Rejected, _: Watch) -> Listing:
    """One rejection stands for the members whose names are lost."""
    yield (
        Utterance(path.lstrip("/"), Lost.of(path, "", fault), supervisions=[supervision("")]),
        path,
    )
