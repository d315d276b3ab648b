"""One path that names many files: `{000..127}`, `{a,b}`, NeMo's spellings of those, and `*`."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from functools import reduce

from melmill.corpus.containers import files
from melmill.errors import CorpusError

_RANGE = re.compile(r"(?:[{(\[<]|_OP_)(\d{1,7})\.\.(\d{1,7})(?:[})\]>]|_CL_)")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_WILDCARD = re.compile(r"[*?]|\[[^/]+\]")


def is_pattern(path: str) -> bool:
    return any(kind.search(path) for kind in (_RANGE, _CHOICE, _WILDCARD))


def fixed_part(path: str) -> str:
    """What all its matches begin with."""
    return reduce(lambda text, kind: kind.split(text)[0], (_RANGE, _CHOICE, _WILDCARD), path)


def fixed_folders(path: str) -> set[str]:
    """Those that hold all that a pattern may match."""
    return {_WILDCARD.split(own)[0].rpartition("/")[0] for own in _unbraced(path)}


def matches(pattern: str, watch: Callable[[str], None]) -> list[str]:
    """What braces spell out is there whether it exists or not, so that a gap gets noticed."""
    found: list[str] = []
    for path in _unbraced(pattern):
        if _WILDCARD.search(path):
            [folder] = fixed_folders(path)
            found += _under(folder, path[len(folder) + 1 :].split("/"), watch)
        else:
            found.append(path)
    if not found:
        raise CorpusError(f"Nothing matches {pattern}; correct `corpus` in the config")
    return list(dict.fromkeys(found))


def _unbraced(path: str) -> Iterator[str]:
    found = [match for kind in (_RANGE, _CHOICE) if (match := kind.search(path))]
    if not (match := min(found, key=re.Match.start, default=None)):
        yield path
        return
    choices = match[1].split(",")
    if match.re is _RANGE:
        width = len(match[1]) if match[1].startswith("0") else 0
        choices = [f"{number:0{width}}" for number in range(int(match[1]), int(match[2]) + 1)]
    for choice in choices:
        yield from _unbraced(path[: match.start()] + choice + path[match.end() :])


def _under(folder: str, parts: list[str], watch: Callable[[str], None]) -> Iterator[str]:
    watch(folder or "/")
    names = files.names_in(folder or "/")
    for name in sorted(names, key=os.fsencode):
        path = f"{folder}/{name.removesuffix('/')}"
        if parts[0] == "**" and name[-1] == "/":
            yield from _under(path, parts, watch)
        elif parts[0] != "**" and fnmatch.fnmatchcase(name.removesuffix("/"), parts[0]):
            yield from _under(path, parts[1:], watch) if parts[1:] else [path]
    if parts[0] == "**" and parts[1:]:
        yield from _under(folder, parts[1:], watch)
