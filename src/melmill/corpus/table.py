"""CSV and TSV, as programs, spreadsheets and Common Voice write them."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from melmill.corpus.columns import Columns, role_of
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Block, Listing, Malformed, Reading, Watch
from melmill.corpus.text import BLANK, MAX_LINE, read_lines
from melmill.errors import CorpusError

_DELIMITERS = "\t,;|"
_TITLE_LINES = 50
_MAX_HEADER = 1 << 16
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_OPEN_QUOTE = re.compile(r'"(?:[^"]|"")*+')
_ESSENTIAL = ("audio", "id", "text", "start", "end", "channel")

Rows = Iterator[tuple[int, list[str]]]


class Header(NamedTuple):
    line: int
    names: list[str]
    delimiter: str
    quoted: bool


def find_header(path: str) -> Header | None:
    """The early line that names the audio column and the most others. Titles may precede it."""
    best, most = None, 0
    for number, line in enumerate(islice(read_lines(path), _TITLE_LINES), 1):
        for delimiter in sorted(_DELIMITERS, key=lambda mark: (-line.count(mark), mark != ",")):
            cells = next(csv.reader([line[:_MAX_HEADER]], delimiter=delimiter), [])
            names = [cell.strip(BLANK).strip('"') for cell in cells]
            roles = {found[0] for name in names if (found := role_of(name))}
            if "audio" in roles and len(roles) > most:
                best, most = Header(number, names, delimiter, '"' in line), len(roles)
    return best


def read_table(path: str, header: Header, reading: Reading) -> Iterator[Block]:
    """Only a reader of all that precedes a line can tell whether it begins a row."""
    lines = islice(read_lines(path), header.line, None)
    if header.delimiter in "\t|" and not header.quoted:
        rows = _split_rows(path, lines, header)
    else:
        rows = _csv_rows(path, lines, header.delimiter, header.line + 1)
    paths, decimal_comma = AudioPaths(path, reading), header.delimiter == ";"
    try:
        columns = Columns(header.names, paths, nemo=False, decimal_comma=decimal_comma)
    except Malformed as error:
        raise CorpusError(f"{path} line {header.line}: {error}") from None
    return reading.in_blocks(partial(_read_rows, path, header.names, columns), rows)


def _read_rows(
    path: str, names: list[str], columns: Columns, rows: list[tuple[int, list[str]]], _: Watch
) -> Listing:
    width, least = len(names), 1 + max(columns.indices.get(role, 0) for role in _ESSENTIAL)
    for number, cells in rows:
        cells, where = list(map(str.strip, cells)), f"{path} line {number}"
        try:
            if len(cells) != width or not cells[0] or cells[0][0] in BLANK:
                if not "".join(cells).strip(BLANK) or (len(cells) == 1 and cells[0][0] == "#"):
                    continue
                cells = _fit(cells, least, width)
            if cells != names:  # files that were joined repeat their header
                yield columns.utterance(cells), where
        except Malformed as error:
            raise CorpusError(f"{where}: {error}") from None


def _fit(cells: list[str], least: int, width: int) -> list[str]:
    """Editors drop empty cells from the end of a row, and spreadsheets add them."""
    ends_a_quotation = len(cells) < width and cells[0].count('"') % 2
    if len(cells) < least or any(cells[width:]) or ends_a_quotation:
        raise Malformed(
            f"it has {len(cells)} field(s) where the header has {width}; put quotes round a field "
            "that holds the separator, and remove lines that are no utterances"
        )
    cells[0] = cells[0].strip(BLANK)
    return cells[:width] + [""] * (width - len(cells))


def _csv_rows(path: str, lines: Iterator[str], delimiter: str, first: int) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise CorpusError(
            f"{path} line {number}: its quotes do not pair up ({error}); "
            'put the whole field in quotes, and write each quote inside it as ""'
        ) from None


def _split_rows(path: str, lines: Iterator[str], header: Header) -> Rows:
    """One row a line. Quotes are text, as in Common Voice, unless a writer plainly added them."""
    common_voice = "client_id" in header.names
    signs = '"' if common_voice else '",'  # spreadsheets quote a comma even between tabs
    numbered = enumerate(lines, header.line + 1)
    for number, line in numbered:
        cells = line.split(header.delimiter)
        if '"' in line:
            surplus = len(cells) - len(header.names)
            suspects = cells[-1:] if common_voice else cells
            if surplus > 0 or (surplus < 0 and any(map(_OPEN_QUOTE.fullmatch, suspects))):
                # The quotes guard a separator or a line break.
                rest = chain([line], (following for _, following in numbered))
                _, cells = next(_csv_rows(path, rest, header.delimiter, number))
            else:
                cells = [_unquote(cell.strip(), signs) for cell in cells]
        yield number, cells


def _unquote(cell: str, signs: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    if quoted and (not quoted[1] or any(sign in quoted[1] for sign in signs)):
        return quoted[1].replace('""', '"')
    return cell
