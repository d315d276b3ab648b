"""Tells a corpus's format from its content, and hands it to that format's reader."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from melmill.base import Json
from melmill.corpus.columns import role_of
from melmill.corpus.entries import Entries, entry_blocks, is_yaml, read_entries
from melmill.corpus.folder import is_audio_name, read_folder
from melmill.corpus.kaldi import read_kaldi
from melmill.corpus.lhotse import read_cuts, read_recordings
from melmill.corpus.nemo import read_nemo
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Block, Listing, Reading, Watch
from melmill.corpus.table import find_header, read_table
from melmill.corpus.text import numbered_lines
from melmill.errors import CorpusError

_FORMATS = (
    "name a folder of audio, a Kaldi data directory, a Lhotse or NeMo manifest, "
    "or a CSV or TSV file whose header has a column `path`"
)


def read_corpus(source: Mapping[str, str], watch: Watch, allow_commands: bool) -> Listing:
    """Each utterance with its place, in the corpus's own order.

    `source` holds an absolute `path`, or `recordings` and perhaps `supervisions`. `watch` hears of
    each file and folder that the listing depends on, before it is read.
    """
    blocks = read_blocks(source, Reading(watch, allow_commands))
    listing = chain.from_iterable(block(watch) for block in blocks)
    if (first := next(listing, None)) is None:
        raise holds_nothing(source)
    yield first
    yield from listing


def read_blocks(source: Mapping[str, str], reading: Reading) -> Iterator[Block]:
    """The same, for many processes. An error is the last block's, so that none comes too early."""
    try:
        if path := source.get("recordings"):
            recordings, labels = _watched_entries(path, reading), source.get("supervisions")
            supervisions = _watched_entries(labels, reading) if labels else iter(())
            yield from reading.ahead(read_recordings(path, recordings, supervisions, reading))
        else:
            yield from _detect(source["path"], reading)
    except CorpusError as error:
        yield partial(_fail, error)


def _fail(error: CorpusError, _: Watch) -> Listing:
    raise error


def holds_nothing(source: Mapping[str, str]) -> CorpusError:
    path = source.get("recordings") or source["path"]
    lack = "no audio files and no wav.scp" if is_audio_folder(path) else "no utterances"
    return CorpusError(f"{path} holds {lack}; {_FORMATS}")


def is_audio_folder(path: str) -> bool:
    return Path(path).is_dir() and not Path(path, "wav.scp").exists()


def _watched_entries(path: str, reading: Reading) -> Entries:
    _check_exists(path)
    reading.watch(path)
    return read_entries(path)


def _check_exists(path: str) -> None:
    if not Path(path).exists():
        raise CorpusError(f"{path} does not exist; correct `corpus` in the config")


def _detect(path: str, reading: Reading) -> Iterator[Block]:
    _check_exists(path)
    place = Path(path)
    if is_audio_folder(path):
        return read_folder(path, reading)
    if place.is_dir() or place.name == "wav.scp":
        return reading.ahead(read_kaldi(path if place.is_dir() else str(place.parent), reading))
    if is_audio_name(place.name) or not place.is_file():
        raise CorpusError(f"{path} is no listing of a corpus; {_FORMATS}")
    reading.watch(path)
    if (first := next(numbered_lines(path), None)) is None:
        return iter(())
    named_json = ".json" in place.name.lower()
    if is_yaml(path) or first[1].startswith("{") or (named_json and first[1].startswith("[")):
        return _read_manifest(path, reading)
    if header := find_header(path):
        return read_table(path, header, reading)
    if named_json:
        return _read_manifest(path, reading)  # to say what is wrong with it
    raise CorpusError(
        f"{path} is in no known format (line {first[0]} starts {first[1][:60]!r}); {_FORMATS}"
    )


def _read_manifest(path: str, reading: Reading) -> Iterator[Block]:
    rest = read_entries(path)
    if (first := next(rest, None)) is None:
        return iter(())
    (entry, where), entries, paths = first, chain([first], rest), AudioPaths(path, reading)
    if str(entry.get("type")).endswith("Cut") or {"recording", "supervisions"} <= entry.keys():
        return entry_blocks(path, entries, partial(read_cuts, paths, reading), reading)
    if {"sources", "sampling_rate"} <= entry.keys():
        return reading.ahead(read_recordings(path, entries, iter(()), reading))
    if _names_audio(entry):
        return entry_blocks(path, entries, partial(read_nemo, paths), reading)
    if "recording_id" in entry:
        raise CorpusError(
            f"{path} holds Lhotse supervisions or features, which name no audio; "
            "give the corpus as {recordings: ..., supervisions: ...}"
        )
    raise CorpusError(
        f"{where}: no Lhotse cut or recording, and no field `audio_filepath` among "
        f"{', '.join(list(entry)[:10]) or 'its fields'}; {_FORMATS}"
    )


def _names_audio(entry: Json) -> bool:
    return any(found[0] == "audio" for found in map(role_of, entry) if found)
