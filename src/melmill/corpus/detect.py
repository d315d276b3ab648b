"""Tells a corpus's format from its content, and hands it to that format's reader."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from melmill.audio import Lost
from melmill.audio.formats import is_audio_name
from melmill.corpus.account import Account
from melmill.corpus.containers import files
from melmill.corpus.containers.patterns import fixed_part, is_pattern, matches
from melmill.corpus.entries import Entries, open_manifest
from melmill.corpus.folder import read_folder
from melmill.corpus.kaldi import read_kaldi
from melmill.corpus.lhotse import read_recordings
from melmill.corpus.listing import FORMATS, read_listing
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Block, Hints, Listing, Malformed, Reading, Watch
from melmill.corpus.shipped import containers_under, is_container, read_containers
from melmill.corpus.tarred import only_in, with_manifests
from melmill.corpus.text import numbered_lines
from melmill.errors import CorpusError


def read_corpus(
    source: Mapping[str, str], watch: Watch, allow_commands: bool, **hints: Any
) -> Listing:
    """Each utterance with its place, in the corpus's own order.

    `source` holds an absolute `path`, or `recordings` and perhaps `supervisions`. `watch` hears of
    each file and folder that the listing depends on, before it is read.
    """
    files.forget()
    reading = Reading(watch, allow_commands, hints=Hints(**hints))
    blocks = read_blocks(source, reading)
    listing = chain.from_iterable(block(watch) for block in blocks)
    if (first := next(listing, None)) is None:
        raise holds_nothing(source, reading.account)
    yield first
    yield from listing


def read_blocks(source: Mapping[str, str], reading: Reading) -> Iterator[Block]:
    """The same, for many processes. An error is the last block's, so that none comes too early."""
    try:
        if not is_audio_folder(path := source.get("recordings") or source["path"]):
            reading.refuse(f"{path}, which is no folder of audio", "short_ids", "speaker_pattern")
        if "recordings" in source:
            reading.begin("Lhotse recordings" + " and supervisions" * ("supervisions" in source))
            recordings, labels = _watched_entries(path, reading), source.get("supervisions")
            supervisions = _watched_entries(labels, reading) if labels else iter(())
            yield from reading.ahead(read_recordings(path, recordings, supervisions, reading))
        else:
            yield from _detect(path, reading)
    except CorpusError as error:
        yield partial(_fail, error)


def _fail(error: CorpusError, _: Watch) -> Listing:
    raise error


def holds_nothing(source: Mapping[str, str], account: Account) -> CorpusError:
    path = source.get("recordings") or source["path"]
    lack = "no audio files and no wav.scp" if is_audio_folder(path) else "no utterances"
    found = f" ({account.summary()})" if account.skipped else ""
    return CorpusError(f"{path} holds {lack}{found}; {FORMATS}")


def is_audio_folder(path: str) -> bool:
    """Or another source whose utterances are whatever lies there: an archive, or a pattern."""
    return _is_pattern(path) or (files.is_folder(path) and not files.exists(f"{path}/wav.scp"))


def _is_pattern(path: str) -> bool:
    return is_pattern(path) and not files.exists(path)


def _watched_entries(path: str, reading: Reading) -> Entries:
    _check_exists(path)
    reading.watch(path)
    return open_manifest(path).entries


def _check_exists(path: str) -> None:
    if files.exists(path):
        return
    if isinstance(lost := files.locate(path), Lost) and lost.why().reason != "missing":
        raise CorpusError(f"{path} cannot be found, for {lost.why()}")
    raise CorpusError(f"{path} does not exist; correct `corpus` in the config")


def _detect(path: str, reading: Reading) -> Iterator[Block]:
    def named_from_above(name: str) -> Reading:
        return replace(reading, top=name.rpartition("/")[0])

    if _is_pattern(path):
        return _read_each(matches(path, reading.watch), named_from_above(fixed_part(path)))
    if is_container(path):
        return _read_each([path], named_from_above(path))
    return _read_one(path, named_from_above(f"{path}/" if files.is_folder(path) else path))


def _read_each(paths: list[str], reading: Reading, is_all: bool = False) -> Iterator[Block]:
    """`is_all` says that they are a folder's containers, so that one that is absent is missing."""
    sources = with_manifests(paths, reading, is_all)
    for are_containers, alike in groupby(sources, is_container):
        if are_containers:
            yield from read_containers(list(alike), reading, _read_one)
            continue
        for path in alike:
            if not is_audio_folder(path):
                reading.refuse(f"{path}, which is no folder", "short_ids", "speaker_pattern")
            blocks, tars = _read_one(path, reading), sources[path]
            yield from only_in(tars, blocks) if tars and not is_all else blocks


def _read_one(path: str, reading: Reading) -> Iterator[Block]:
    _check_exists(path)
    place, is_folder = Path(path), files.is_folder(path)
    if is_audio_folder(path):
        containers = containers_under(path, reading)
        return _read_each(containers, reading, True) if containers else read_folder(path, reading)
    if is_folder or place.name == "wav.scp":
        reading.begin("a Kaldi data directory")
        return reading.ahead(read_kaldi(path if is_folder else str(place.parent), reading))
    if is_audio_name(place.name) or not files.is_file(path):
        raise CorpusError(f"{path} is no listing of a corpus; {FORMATS}")
    reading.watch(path)
    if is_container(first := next(numbered_lines(path), (0, ""))[1]) and len(first.split()) == 1:
        return _read_each(_listed_containers(path, reading), reading)
    return read_listing(path, reading)


def _listed_containers(path: str, reading: Reading) -> list[str]:
    """WeNet's `data.list` has one a line."""
    paths, found = AudioPaths(path, reading, working_directory_first=True), []
    for number, line in numbered_lines(path):
        try:
            if not is_container(line):
                raise Malformed("it names no container, unlike the first line; remove it")
            found.append(paths.absolute(line))
        except Malformed as error:
            raise CorpusError(f"{path} line {number}: {error}") from None
    return found
