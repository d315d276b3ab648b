"""Parquet and Arrow files, as Hugging Face writes them: audio or its path, beside the labels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from melmill.audio import Lost
from melmill.corpus.containers import files
from melmill.corpus.containers.tables import Table, read_table
from melmill.corpus.entries import Entries, Manifest
from melmill.corpus.layouts import ListingLayout
from melmill.corpus.objects import read_located, read_objects
from melmill.corpus.reading import Block, Reading
from melmill.corpus.rows import Located
from melmill.errors import CorpusError, Rejected

_LAYOUT = ListingLayout("Hugging Face", crops=False)


def table_at(path: str, column: str | None) -> Table:
    if not (file := files.stored(path)):
        raise CorpusError(f"{path} cannot be read in place, within an archive; unpack it")
    return read_table(file, column)


def read_embedded(
    path: str, reading: Reading, seconds_a_byte: float = 0.0, survey: bool = True
) -> Iterator[Block]:
    column = reading.hints.columns.get("audio")
    reading.refuse(f"{path}, which is no folder of audio", "short_ids", "speaker_pattern")
    audio, rows = (table := table_at(path, column)).audio, len(table.rows)
    entries = partial(_entries, path, column, seconds_a_byte)
    if not (audio and any(table.spots)):  # a listing like any other
        return read_objects(Manifest(path, entries(), "list"), reading) if rows else iter(())
    columns = {**reading.hints.columns, "audio": audio}
    return read_located(path, entries, _LAYOUT, columns, reading, survey)


def _entries(path: str, column: str | None, seconds_a_byte: float) -> Entries:
    """Without an id, a row goes by its audio's name if that is its own, and else by its number."""
    table, stem = table_at(path, column), Path(path).stem
    names = [row.get(table.audio or "") for row in table.rows]
    are_named = all(names) and len(set(map(str, names))) == len(names)
    for number, (row, name) in enumerate(zip(table.rows, names, strict=True)):
        embedded = table.locate(number, seconds_a_byte)
        if table.audio and (embedded or not name):  # a name alone is a path
            audio = embedded or _absent(table, number)
            row[table.audio] = Located(str(name) if are_named else f"{stem}-{number}.audio", audio)
        yield row, f"{path} row {number}"


def _absent(table: Table, row: int) -> Lost:
    why = Rejected("missing", f"{table.file.path} has no audio in row {row}")
    return Lost.of(table.file.path, f":{table.audio}[{row}]", why)
