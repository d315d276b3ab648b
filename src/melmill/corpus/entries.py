"""The entries of a manifest: JSON lines, which stream, or one JSON or YAML document."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import yaml

from melmill.base import Json
from melmill.corpus.names import names_audio
from melmill.corpus.reading import Block, Listing, Reading, Watch
from melmill.corpus.text import numbered_lines, read_lines, read_stretches, trimmed
from melmill.corpus.yaml_text import ManifestLoader
from melmill.errors import CorpusError

Entries = Iterator[tuple[Json, str]]
"""Each entry, with its place."""
Convert = Callable[[Entries], Listing]

_FIRST_KEY = re.compile(r'\{\s*"([^"]*)"\s*:\s*\{')


def is_yaml(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".yaml", ".yml"))


def is_keyed(path: str) -> bool:
    """Whether it is one object of entries under their ids, indented or on a single line."""
    lines = [line for _, line in islice(numbered_lines(path), 3)]
    if not lines or not (key := _FIRST_KEY.match("".join(lines))) or names_audio(key[1]):
        return False
    if len(lines) > 1:
        return lines[0].endswith(("{", ","))
    return all(type(entry) is dict for entry in _load_json(path).values())


def read_entries(path: str) -> Entries:
    if is_yaml(path):
        return _listed(path, _load_yaml(path))
    if _is_list(path):
        return _listed(path, _load_json(path))
    if is_keyed(path):
        entries = _load_json(path, object_pairs_hook=partial(_each_key_once, path))
        return _listed(path, [e | {"id": k} if type(e) is dict else e for k, e in entries.items()])
    return _one_a_line(path, numbered_lines(path))


def entry_blocks(
    path: str, entries: Entries, convert: Convert, reading: Reading
) -> Iterator[Block]:
    """`convert(entries)`, for all the entries of `path`. Lines are left for the blocks to parse."""
    if is_yaml(path) or _is_list(path) or is_keyed(path):
        return reading.ahead(convert(entries))
    return (partial(_read_stretch, path, convert, *stretch) for stretch in read_stretches(path))


def _is_list(path: str) -> bool:
    return next(numbered_lines(path), (0, ""))[1].startswith("[")


def _read_stretch(path: str, convert: Convert, first: int, text: str, _: Watch) -> Listing:
    return convert(_one_a_line(path, trimmed(text.split("\n"), first)))


def _one_a_line(path: str, lines: Iterator[tuple[int, str]]) -> Entries:
    decode = json.JSONDecoder(strict=False).raw_decode
    for number, line in lines:
        where = f"{path} line {number}"
        try:
            entry, end = decode(line)
        except json.JSONDecodeError as error:
            raise CorpusError(
                f"{where}: not valid JSON ({error.msg}, column {error.colno}); "
                "each line must hold one whole {...} entry"
            ) from None
        except (RecursionError, ValueError):
            raise CorpusError(f"{where}: nested too deeply, or a number is too long") from None
        if type(entry) is not dict or end != len(line):
            raise CorpusError(f"{where}: each line must hold one {{...}} entry and nothing else")
        yield entry, where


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
