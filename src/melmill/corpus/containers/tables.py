"""The rows of a Parquet or Arrow file, and where each one's embedded audio lies."""

from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from melmill.audio import Cell, Member
from melmill.audio.containers.members import Place
from melmill.audio.containers.stored import Stored
from melmill.audio.location import Seconds
from melmill.base import Json
from melmill.corpus.containers.arrow import scan_arrow
from melmill.corpus.containers.parquet import scan_parquet
from melmill.corpus.containers.remembered import remembered
from melmill.corpus.containers.scanning import seconds_of
from melmill.corpus.containers.table_scan import Spot, TableScan
from melmill.errors import Rejected


class Table(NamedTuple):
    file: Stored
    audio: str | None
    """The column with embedded audio. In `rows`, it holds that audio's path or None."""
    rows: dict[int, Json]
    """By their number in the file. Those that damage has cost are absent."""
    spots: dict[int, Spot]
    fault: Rejected | None

    def locate(self, row: int, seconds_a_byte: float) -> Member | None:
        if not (spot := self.spots[row]):
            return None
        offset, size, seconds, packing = spot
        seconds = str(Seconds(size * seconds_a_byte, is_guess=True)) if packing else seconds
        place = Place(self.file, f":{self.audio}[{row}]", offset, size, seconds, packing)
        return (Cell if packing else Member).at(place)

    def seconds_a_byte(self) -> float:
        """Parquet tells only the size of a row group. The first one's audio speaks for the rest."""
        cells = [self.locate(row, 0) for row in islice(self.rows, 100)]
        seconds, total = 0.0, 0
        for cell in (cell for cell in cells if isinstance(cell, Cell)):
            with suppress(Rejected):
                source, offset, size = cell.extent(cell.place)
                seconds += seconds_of(size, partial(source.read, offset)).value
                total += cell.place.size
        return seconds / total if seconds else seconds_of(1 << 21, bytes).value / (1 << 21)


def read_table(file: Stored, column: str | None) -> Table:
    """`column` is what the config takes the audio from."""
    audio, rows, spots, fault = remembered(_scan, file, column)
    return Table(file, audio, rows, spots, Rejected(*fault) if fault else None)


def _scan(file: Stored, column: str | None) -> tuple[Any, ...]:
    look_through = scan_arrow if file.path.lower().endswith(".arrow") else scan_parquet
    with (scan := TableScan(file, column)).noting_damage():
        look_through(scan)
    return scan.audio, scan.rows, scan.spots, scan.fault
