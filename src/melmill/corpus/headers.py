"""Finds how a table's columns are named and separated, even where no line says so."""

import csv
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from melmill.audio.formats import is_audio_name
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
        return _numbered(lines, given)
    if len(lines) > 1 and "\t" not in lines[0].strip() and _FILE_AND_SAMPLES.fullmatch(lines[1]):
        return Header(1, WAV2VEC.signature.split(), "\t", layout=WAV2VEC)
    folder = Path(reading.hints.root or Path(path).parent)
    rows = [line.split("|") for line in lines if "|" in line]
    heard = (row for row in rows if files.exists(folder / LJSPEECH.audio.format(row[0])))
    if first := next(heard, None):
        names = [*LJSPEECH.signature.split(), *map(str, range(4, len(first) + 1))]
        named = None if first is rows[0] else _named(lines[:1], given)
        return named or Header(0, names, "|", layout=LJSPEECH)
    return _named(lines, given) or _between_spaces(lines[0].strip(BLANK).split(), given)


def _between_spaces(names: list[str], given: Mapping[str, str | None]) -> Header | None:
    """Each word has to be a column's name, or a sentence would pass for a header."""
    are_known = all(role_of(name) or name in given.values() for name in names)
    return Header(1, names, " ") if are_known and len(names) > 1 else None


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


def _numbered(lines: list[str], given: Mapping[str, str | None]) -> Header:
    """Columns are counted from 1. Commas come last, since they occur in text."""
    first = next(line for line in lines if line.strip(BLANK))
    delimiter = next((mark for mark in "\t|" if mark in first), max(",;", key=first.count))
    cells = _cells(first, delimiter) if delimiter in ",;" else first.split(delimiter)
    width, words, audio = len(cells), first.split(), int(given["audio"] or 0)
    if _has_audio_at(words, audio) and not _has_audio_at(cells, audio):
        last = max(int(own) for own in given.values() if own and own.isdecimal())
        delimiter, width = " ", last if given.get("text") == str(last) else len(words)
    return Header(0, [str(number + 1) for number in range(width)], delimiter)


def _has_audio_at(cells: list[str], number: int) -> bool:
    cell = cells[number - 1].strip() if number <= len(cells) else ""
    return is_audio_name(cell) and (len(cells) > 1 or " " not in cell)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter), [])
