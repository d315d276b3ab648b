"""The entries of a manifest: JSON lines, which stream, or one JSON or YAML document."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

import yaml

from melmill.base import Json
from melmill.corpus.names import names_audio
from melmill.corpus.reading import Block, Listing, Reading, Watch
from melmill.corpus.text import numbered_lines, read_lines, read_stretches, trimmed
from melmill.corpus.yaml_text import ManifestLoader
from melmill.errors import CorpusError

Entries = Iterator[tuple[Json, str]]
"""Each entry, with its place."""
Lines = Iterator[tuple[str, str]]
"""Each line that says something, with its place."""
Convert = Callable[[Entries], Listing]

_WRAPPERS = "data", "utterances", "utts", "rows", "items", "entries", "audios"
_WRAPS_ENTRIES = re.compile(rf'\{{\s*"[^"]*"\s*:\s*\{{|.*?"({"|".join(_WRAPPERS)})"\s*:\s*[\[{{]')
"""A file's only line may be an object of entries under their ids, or with them under one key."""
_MOST_FIELDS = 100
_decode = json.JSONDecoder(strict=False).raw_decode


class Manifest(NamedTuple):
    path: str
    entries: Entries
    form: Literal["lines", "list", "keyed"]
    """The last is one object of entries under their ids."""

    def blocks(self, convert: Convert, reading: Reading) -> Iterator[Block]:
        """`convert(entries)`. Lines are left for the blocks to parse."""
        if self.form != "lines":
            return reading.ahead(convert(self.entries))
        return blocks_of_lines(self.path, partial(_parsed, convert))


def blocks_of_lines(path: str, read: Callable[[Lines], Listing]) -> Iterator[Block]:
    return (partial(_read_stretch, path, read, *stretch) for stretch in read_stretches(path))


def is_yaml(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".yaml", ".yml"))


def open_manifest(path: str) -> Manifest:
    if is_yaml(path):
        return Manifest(path, _listed(path, _load_yaml(path)), "list")
    lines = numbered_lines(path)
    _, first = next(lines, (0, ""))
    if first.startswith("["):
        return Manifest(path, _listed(path, _load_json(path)), "list")
    if not (first.endswith(("{", ",")) or (_WRAPS_ENTRIES.match(first) and not any(lines))):
        return Manifest(path, _one_a_line(_placed(path, numbered_lines(path))), "lines")
    whole = _load_json(path, object_pairs_hook=partial(_each_key_once, path))
    if type(whole) is not dict or any(map(names_audio, islice(whole, _MOST_FIELDS))):
        return Manifest(path, _listed(path, [whole]), "list")
    holders = [whole[key] for key in _WRAPPERS if type(whole.get(key)) in (list, dict)]
    for holder in [*holders, whole]:
        if type(holder) is list:
            return Manifest(path, _listed(path, holder), "list")
        if all(type(entry) is dict for entry in holder.values()):
            entries = [{"id": key} | entry for key, entry in holder.items()]
            return Manifest(path, _listed(path, entries), "keyed")
    return Manifest(path, _listed(path, [whole]), "list")


def entry_in(line: str, where: str) -> Json:
    try:
        entry, end = _decode(line)
    except json.JSONDecodeError as error:
        raise CorpusError(
            f"{where}: not valid JSON ({error.msg}, column {error.colno}); "
            "each line must hold one whole {...} entry"
        ) from None
    except (RecursionError, ValueError):
        raise CorpusError(f"{where}: nested too deeply, or a number is too long") from None
    if type(entry) is not dict or end != len(line):
        raise CorpusError(f"{where}: each line must hold one {{...}} entry and nothing else")
    return entry


def _read_stretch(
    path: str, read: Callable[[Lines], Listing], first: int, text: str, _: Watch
) -> Listing:
    return read(_placed(path, trimmed(text.split("\n"), first)))


def _placed(path: str, lines: Iterator[tuple[int, str]]) -> Lines:
    return ((line, f"{path} line {number}") for number, line in lines)


def _parsed(convert: Convert, lines: Lines) -> Listing:
    return convert(_one_a_line(lines))


def _one_a_line(lines: Lines) -> Entries:
    return ((entry_in(line, where), where) for line, where in lines)


def _listed(path: str, entries: Any) -> Entries:
    if not isinstance(entries, list | None):
        raise CorpusError(f"{path} is no manifest: it must be a list of entries")
    for number, entry in enumerate(entries or (), 1):
        where = f"{path} entry {number}"
        if type(entry) is not dict:
            raise CorpusError(f"{where}: an entry must have named fields, but this is {entry!r}")
        yield entry, where


def _each_key_once(path: str, pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise CorpusError(f"{path} repeats the key {key!r}; rename or remove one")
    return fields


def _load_json(path: str, **options: Any) -> Any:
    try:
        return json.loads("".join(read_lines(path)), strict=False, **options)
    except json.JSONDecodeError as error:
        raise CorpusError(f"{path} line {error.lineno}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise CorpusError(f"{path}: nested too deeply, or a number is too long") from None


def _load_yaml(path: str) -> Any:
    try:
        loaded = yaml.load("".join(read_lines(path)), ManifestLoader)
        # Through JSON, so that dates become text and no two entries share an object.
        return json.loads(json.dumps(loaded, default=str))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise CorpusError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
