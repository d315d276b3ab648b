"""Parquet and Arrow files, as Hugging Face writes them: audio or its path, beside the labels."""

from collections.abc import Iterator, Mapping
from functools import partial

from melmill.audio import Lost
from melmill.corpus.containers import files
from melmill.corpus.containers.tables import Table, read_table
from melmill.corpus.entries import Entries, Manifest
from melmill.corpus.layouts import ListingLayout
from melmill.corpus.objects import read_located, read_objects
from melmill.corpus.reading import PLACE, Block, Reading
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
    columns = reading.hints.columns
    reading.refuse(f"{path}, which is no folder of audio", "short_ids", "speaker_pattern")
    table = table_at(path, columns.get("audio"))
    reading.account.has_places = True
    entries = partial(_entries, path, reading.name_of(path), columns, seconds_a_byte)
    if table.audio and any(table.spots.values()):
        columns = {**columns, "audio": table.audio}
        return read_located(path, entries, _LAYOUT, columns, reading, survey)
    # A listing like any other.
    return read_objects(Manifest(path, entries(), "list"), reading) if table.rows else iter(())


def _entries(
    path: str, stem: str, columns: Mapping[str, str | None], seconds_a_byte: float
) -> Entries:
    """Without an id, a row goes by its audio's name if that is its own, and else by its place."""
    table = table_at(path, columns.get("audio"))
    names = [row.get(table.audio or "") for row in table.rows.values()]
    are_named = all(names) and len(set(map(str, names))) == len(names)
    for (number, row), name in zip(table.rows.items(), names, strict=True):
        embedded, place = table.locate(number, seconds_a_byte), f"{stem}-{number}"
        if table.audio and (embedded or not name):  # a name alone is a path
            audio = embedded or _absent(table, number)
            row[table.audio] = Located(str(name) if are_named else f"{place}.audio", audio)
        if PLACE in columns.values():
            row[PLACE] = place
        yield row, f"{path} row {number}"


def _absent(table: Table, row: int) -> Lost:
    why = Rejected("missing", f"{table.file.path} has no audio in row {row}")
    return Lost.of(table.file.path, f":{table.audio}[{row}]", why)
