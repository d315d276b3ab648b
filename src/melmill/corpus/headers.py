"""Finds how a table's columns are named and separated, even where no line says so."""

import csv
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from melmill.corpus.containers import files
from melmill.corpus.layouts import LJSPEECH, WAV2VEC, ListingLayout
from melmill.corpus.names import role_of
from melmill.corpus.reading import Reading
from melmill.corpus.text import BLANK, read_lines

_DELIMITERS = "\t,;|"
_TITLE_LINES = 50
_MAX_HEADER = 1 << 16
_FILE_AND_SAMPLES = re.compile(r"[^\t]+\.\w+(:\d+:\d+)?\t\d+\s*")


class Header(NamedTuple):
    line: int
    """The last before the rows."""
    names: list[str]
    delimiter: str
    quoted: bool = False
    layout: ListingLayout | None = None
    """One that has no header, and so gives the names."""


def find_header(path: str, reading: Reading) -> Header | None:
    lines = [line[:_MAX_HEADER] for line in islice(read_lines(path), _TITLE_LINES)]
    given = reading.hints.columns
    if (given.get("audio") or "").isdecimal():
        return _numbered(lines)
    if len(lines) > 1 and "\t" not in lines[0].strip() and _FILE_AND_SAMPLES.fullmatch(lines[1]):
        return Header(1, WAV2VEC.signature.split(), "\t", layout=WAV2VEC)
    folder = Path(reading.hints.root or Path(path).parent)
    ids = {line.partition("|")[0] for line in lines if "|" in line}
    if any(files.exists(folder / LJSPEECH.audio.format(name)) for name in ids):
        unnamed = Header(0, LJSPEECH.signature.split(), "|", layout=LJSPEECH)
        return _named(lines[:1], given) or unnamed
    return _named(lines, given)


def _named(lines: list[str], given: Mapping[str, str | None]) -> Header | None:
    """The early line that names the audio column and the most others. Titles may precede it."""
    best, most = None, 0
    for number, line in enumerate(lines, 1):
        for delimiter in sorted(_DELIMITERS, key=lambda mark: (-line.count(mark), mark != ",")):
            names = [cell.strip(BLANK).strip('"') for cell in _cells(line, delimiter)]
            roles = {found[0] for name in names if (found := role_of(name))}
            roles |= {role for role, name in given.items() if name in names}
            roles |= {"audio" for name in names if name.endswith(("_file_name", "_wav"))}
            if "audio" in roles and len(roles) > most:
                best, most = Header(number, names, delimiter, '"' in line), len(roles)
    return best


def _numbered(lines: list[str]) -> Header:
    """Columns are counted from 1. Commas come last, since they occur in text."""
    first = next(line for line in lines if line.strip(BLANK))
    delimiter = next((mark for mark in "\t|" if mark in first), max(",;", key=first.count))
    width = len(_cells(first, delimiter)) if delimiter in ",;" else first.count(delimiter) + 1
    return Header(0, [str(number + 1) for number in range(width)], delimiter)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter), [])
