"""Tells a corpus's format from its content, and hands it to that format's reader."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from melmill.audio.formats import is_audio_name
from melmill.corpus.account import Account
from melmill.corpus.entries import Entries, open_manifest
from melmill.corpus.folder import read_folder
from melmill.corpus.kaldi import read_kaldi
from melmill.corpus.lhotse import read_recordings
from melmill.corpus.listing import FORMATS, read_listing
from melmill.corpus.reading import Block, Hints, Listing, Reading, Watch
from melmill.errors import CorpusError


def read_corpus(
    source: Mapping[str, str], watch: Watch, allow_commands: bool, **hints: Any
) -> Listing:
    """Each utterance with its place, in the corpus's own order.

    `source` holds an absolute `path`, or `recordings` and perhaps `supervisions`. `watch` hears of
    each file and folder that the listing depends on, before it is read.
    """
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
    return Path(path).is_dir() and not Path(path, "wav.scp").exists()


def _watched_entries(path: str, reading: Reading) -> Entries:
    _check_exists(path)
    reading.watch(path)
    return open_manifest(path).entries


def _check_exists(path: str) -> None:
    if not Path(path).exists():
        raise CorpusError(f"{path} does not exist; correct `corpus` in the config")


def _detect(path: str, reading: Reading) -> Iterator[Block]:
    _check_exists(path)
    place = Path(path)
    if is_audio_folder(path):
        return read_folder(path, reading)
    if place.is_dir() or place.name == "wav.scp":
        reading.begin("a Kaldi data directory")
        return reading.ahead(read_kaldi(path if place.is_dir() else str(place.parent), reading))
    if is_audio_name(place.name) or not place.is_file():
        raise CorpusError(f"{path} is no listing of a corpus; {FORMATS}")
    return read_listing(path, reading)
