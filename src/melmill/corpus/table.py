"""CSV and TSV, as programs, spreadsheets and Common Voice write them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from melmill.audio.formats import is_audio_name
from melmill.corpus.containers import files
from melmill.corpus.doubts import survey
from melmill.corpus.headers import Header
from melmill.corpus.layouts import TABLES, WAV2VEC, recognise
from melmill.corpus.paths import AudioPaths
from melmill.corpus.reading import Block, Listing, Malformed, Reading, Watch, sampled
from melmill.corpus.rows import RowFormat
from melmill.corpus.text import BLANK, MAX_LINE, line_for_line, read_lines
from melmill.errors import CorpusError

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_OPEN_QUOTE = re.compile(r'"(?:[^"]|"")*+')
_ESSENTIAL = ("audio", "id", "text", "start", "end", "channel")

Rows = Iterator[tuple[int, list[str]]]


def read_table(path: str, header: Header, reading: Reading) -> Iterator[Block]:
    """Only a reader of all that precedes a line can tell whether it begins a row."""
    names, rows, where = header.names, _rows(path, header), f"{path} line {header.line or 1}"
    try:
        if header.layout is WAV2VEC:
            reading = _with_first_line_as_root(path, reading)
            names, rows = _with_words(path, names, rows, reading)
        sample, rows = sampled(rows)
        stripped = ([cell.strip() for cell in cells] for _, cells in sample)
        filled = [row + [""] * len(names) for row in stripped if any(row) and row != names]
        layout = header.layout or recognise(TABLES, names, filled[0] if filled else ())
        paths, comma = AudioPaths(path, reading), header.delimiter == ";"
        form = RowFormat(names, layout, paths, reading, typed=False, decimal_comma=comma)
    except Malformed as error:
        raise CorpusError(f"{where}: {error}") from None
    survey({form: filled}, reading, where)
    dotted = any("." in row[form.indices["audio"]] for row in filled[:1])
    least = 1 + max(form.indices.get(role, 0) for role in _ESSENTIAL)
    return reading.in_blocks(partial(_read_rows, path, form, dotted, least), rows)


def _rows(path: str, header: Header) -> Rows:
    lines, first = islice(read_lines(path), header.line, None), header.line + 1
    if header.delimiter == " ":  # the last column takes the rest of the line
        cuts = len(header.names) - 1
        return ((n, line.split(None, cuts) or [""]) for n, line in enumerate(lines, first))
    if header.delimiter in ",;" or header.quoted:
        return _csv_rows(path, lines, header.delimiter, first)
    if (header.layout or recognise(TABLES, header.names)).literal:
        return ((n, line.split(header.delimiter)) for n, line in enumerate(lines, first))
    return _split_rows(path, lines, header)


def _with_first_line_as_root(path: str, reading: Reading) -> Reading:
    if reading.hints.root or not (first := next(read_lines(path)).strip(BLANK)):
        return reading
    root = AudioPaths(path, reading).absolute(first)
    return replace(reading, hints=reading.hints._replace(root=root))


def _with_words(
    path: str, names: list[str], rows: Rows, reading: Reading
) -> tuple[list[str], Rows]:
    """fairseq keeps the texts beside the table: as words, letter by letter, or as phones."""
    for suffix, spelling in (".wrd", {}), (".ltr", str.maketrans("|", " ", " ")), (".phn", {}):
        reading.watch(texts := str(Path(path).with_suffix(suffix)))
        if files.is_file(texts):
            both = line_for_line((row for row in rows if row[1][0].strip(BLANK)), texts)
            told = ((n, [text.translate(spelling), *cells]) for (n, cells), text in both)
            return ["text", *names], told
    return names, rows


def _read_rows(
    path: str,
    form: RowFormat,
    dotted: bool,
    least: int,
    rows: list[tuple[int, list[str]]],
    _: Watch,
) -> Listing:
    """`dotted` says that the table's files have extensions, which a row of totals lacks."""
    names, width, audio = form.names, len(form.names), form.indices["audio"]
    for number, cells in rows:
        cells, where = list(map(str.strip, cells)), f"{path} line {number}"
        try:
            if len(cells) != width or not cells[0] or cells[0][0] in BLANK:
                if not "".join(cells).strip(BLANK) or (len(cells) == 1 and cells[0][0] == "#"):
                    continue
                cells = _fit(cells, least, width)
            if cells != names:  # files that were joined repeat their header
                if dotted and "." not in cells[audio]:
                    form.require_file(cells[audio])
                yield form.utterance(cells), where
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
            following = first + reader.line_num
            if following > number + 1 and any(_holds_a_row(path, c, delimiter) for c in cells):
                raise csv.Error(f"one of them joins the rows up to line {following - 1}")
            yield number, cells
            number = following
    except csv.Error as error:
        raise CorpusError(
            f"{path} line {number}: its quotes do not pair up ({error}); "
            'put the whole field in quotes, and write each quote inside it as ""'
        ) from None


def _holds_a_row(path: str, cell: str, delimiter: str) -> bool:
    pieces = cell.replace("\n", delimiter).split(delimiter) if "\n" in cell else []
    names = (re.sub(r"(:\d+)+$", "", piece.strip()) for piece in pieces)
    return any(is_audio_name(name) or files.is_file(Path(path).parent / name) for name in names)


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
