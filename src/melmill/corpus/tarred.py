"""Manifests that go with numbered tars: NeMo's tarred sets, and Lhotse's Shar."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from melmill.audio import Location
from melmill.audio.containers.remote import as_url
from melmill.base import Json, map_requests
from melmill.corpus.containers import files
from melmill.corpus.entries import Entries
from melmill.corpus.reading import Block, Listing, Malformed, Reading, Watch
from melmill.corpus.rows import Located

_NEMO_TAR = re.compile(r"(.*)/audio_(\d+)\.tar")
_NEMO_REPEAT = re.compile(r"-sub\d+$")
_SHAR_TAR = re.compile(r"(.*)/([^/]+)\.(\d+)\.tar")
_NUMBERED = re.compile(r"(.*)/(?:cuts\.|manifest_)\d+(\.json.*)")
_SHAR_CUTS = re.compile(r"(.*)/cuts\.(\d+)\.jsonl(?:\.gz)?")


def with_manifests(paths: list[str], reading: Reading, is_all: bool) -> dict[str, set[str] | None]:
    """In place of tars, the manifests that label them. NeMo's comes with the tars named.

    Where `paths` are all of a folder, the manifests whose tars are missing come too.
    """
    found: dict[str, set[str] | None] = {}
    watched = set[str]()

    def first_file(folder: str, *names: str) -> str | None:
        if folder not in watched:
            reading.watch(folder)
            watched.add(folder)
        return next(filter(files.is_file, (f"{folder}/{name}" for name in names)), None)

    # A bucket's answers are remembered. For numbered tars, one listing of their folder gives all.
    others = [p for p in paths if not (_NEMO_TAR.fullmatch(p) or _SHAR_TAR.fullmatch(p))]
    map_requests(files.exists, others)
    for path in paths:
        if not files.exists(path):
            found[path] = None
        elif (tar := _NEMO_TAR.fullmatch(path)) and (
            manifest := first_file(
                tar[1], "tarred_audio_manifest.json", f"sharded_manifests/manifest_{tar[2]}.json"
            )
        ):
            found[manifest] = (tars := found.get(manifest) or set())
            tars.add(path)
        elif (tar := _SHAR_TAR.fullmatch(path)) and (
            cuts := first_file(tar[1], f"cuts.{tar[3]}.jsonl.gz", f"cuts.{tar[3]}.jsonl")
        ):
            found[cuts] = None
        else:
            found[path] = None
    numbered = filter(None, map(_NUMBERED.fullmatch, list(found) * is_all))
    for folder, suffix in dict.fromkeys(match.groups() for match in numbered):
        reading.watch(folder)
        for path in sorted(f"{folder}/{name}" for name in files.names_in(folder)):
            if _NUMBERED.fullmatch(path) and path.endswith(suffix):
                found.setdefault(path)
    return found


def only_in(tars: set[str], blocks: Iterator[Block]) -> Iterator[Block]:
    return (partial(_only_in, tars, block) for block in blocks)


def _only_in(tars: set[str], block: Block, watch: Watch) -> Listing:
    return (placed for placed in block(watch) if placed[0].audio.container() in tars)


def nemo_folder(manifest: str, first: Json, reading: Reading) -> str | None:
    """Where the tars are, if the manifest is that of a tarred set."""
    if "shard_id" not in first or type(first.get("audio_filepath")) is not str:
        return None
    root, above = reading.hints.root, Path(manifest).parents
    for folder in [root] if root else [as_url(str(folder)) for folder in above[:2]]:
        reading.watch(folder)
        if any(_NEMO_TAR.fullmatch(f"/{name}") for name in files.names_in(folder)):
            return folder
    return None


def in_nemo_tars(folder: str, entries: Entries) -> Entries:
    """A row's extension may be that from before transcoding."""
    for entry, where in entries:
        if "shard_id" in entry and type(name := entry.get("audio_filepath")) is str:
            stem = name.rpartition(".")[0]
            tar = f"{folder}/audio_{entry['shard_id']}.tar"
            audio = _member(tar, name, stem, _NEMO_REPEAT.sub("", stem))
            entry = entry | {"audio_filepath": Located(name, audio)}
        yield entry, where


def in_shar(cuts: str, cut: str) -> Location:
    if not (named := _SHAR_CUTS.fullmatch(cuts)):
        raise Malformed("a source of type 'shar' needs its file's name to be cuts.NUMBER.jsonl.gz")
    return _member(f"{named[1]}/recording.{named[2]}.tar", cut, cut)


def without_placeholders(custom: Json | None) -> Json | None:
    """Shar's other fields lie in tars of their own, which a cut cannot point to."""
    if isinstance(custom, dict):
        custom = {name: value for name, value in custom.items() if not _is_placeholder(value)}
    return custom or None


def _is_placeholder(value: object) -> bool:
    match value:
        case {"storage_type": "shar"} | {"sampling_rate": _, "sources": [{"type": "shar"}, *_]}:
            return True
        case {"array": array}:
            return _is_placeholder(array)
    return False


def _member(tar: str, name: str, *stems: str) -> Location:
    if (archive := files.archive(tar)) and name not in archive.members:
        name = next(filter(None, map(archive.by_stem.get, stems)), name)
    return files.locate(f"{tar}/{name}")
