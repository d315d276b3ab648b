"""Tells the format of a listing in one file, and hands it to that format's reader."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from melmill.corpus.containers import files
from melmill.corpus.embedded import read_embedded
from melmill.corpus.entries import is_yaml, open_manifest
from melmill.corpus.headers import find_header
from melmill.corpus.lhotse import read_cuts, read_recordings
from melmill.corpus.names import names_audio
from melmill.corpus.objects import read_objects
from melmill.corpus.reading import Block, Reading
from melmill.corpus.table import read_table
from melmill.corpus.text import numbered_lines
from melmill.errors import CorpusError

FORMATS = (
    "name a folder of audio, a Kaldi data directory, containers, a manifest, or a table whose "
    "header has a column `path`. For another table set `columns: {audio: NAME}` or, with no "
    "header, its number"
)


def read_listing(path: str, reading: Reading) -> Iterator[Block]:
    reading.watch(path)
    if files.TABLE.search(path):
        return read_embedded(path, reading)
    if (first := next(numbered_lines(path), None)) is None:
        return iter(())
    named_json = ".json" in Path(path).name.lower()
    if is_yaml(path) or first[1].startswith("{") or (named_json and first[1].startswith("[")):
        return _read_manifest(path, reading)
    if header := find_header(path, reading):
        return read_table(path, header, reading)
    if named_json:
        return _read_manifest(path, reading)  # to say what is wrong with it
    raise CorpusError(
        f"{path} is in no known format (line {first[0]} starts {first[1][:60]!r}); {FORMATS}"
    )


def _read_manifest(path: str, reading: Reading) -> Iterator[Block]:
    manifest = open_manifest(path)
    if (first := next(manifest.entries, None)) is None:
        return iter(())
    entry, manifest = first[0], manifest._replace(entries=chain([first], manifest.entries))
    if reading.hints.columns.get("audio"):
        return read_objects(manifest, reading)
    if str(entry.get("type")).endswith("Cut") or {"recording", "supervisions"} <= entry.keys():
        reading.begin("Lhotse cuts")
        return read_cuts(manifest, reading)
    if {"sources", "sampling_rate"} <= entry.keys():
        reading.begin("Lhotse recordings")
        return reading.ahead(read_recordings(path, manifest.entries, iter(()), reading))
    if "recording_id" in entry and not any(map(names_audio, entry)):
        raise CorpusError(
            f"{path} holds Lhotse supervisions or features, which name no audio; "
            "give the corpus as {recordings: ..., supervisions: ...}"
        )
    return read_objects(manifest, reading)
