"""The rows of a Parquet or Arrow file, and where each one's embedded audio lies."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from melmill.audio import Cell, Member
from melmill.audio.containers import parquet
from melmill.audio.containers.members import Place
from melmill.audio.containers.stored import Stored
from melmill.base import Json
from melmill.corpus.containers.remembered import remembered
from melmill.corpus.containers.scanning import seconds_of
from melmill.errors import CorpusError, Rejected

_Spot = tuple[int, int, float, tuple[int, ...]] | None
"""A `Place`, from its offset on. None for a row that has no audio embedded."""
_Part = tuple[list[Json], list[_Spot]]
_USUAL_COLUMNS = ("audio", "wav", "flac", "mp3", "speech")


class Table(NamedTuple):
    file: Stored
    audio: str | None
    """The column with embedded audio. In `rows`, it holds that audio's path or None."""
    rows: list[Json]
    spots: list[_Spot]
    fault: Rejected | None

    def locate(self, row: int, seconds_a_byte: float) -> Member | None:
        if not (spot := self.spots[row]):
            return None
        offset, size, seconds, packing = spot
        seconds = -size * seconds_a_byte if packing else seconds
        place = Place(self.file, f":{self.audio}[{row}]", offset, size, seconds, packing)
        return (Cell if packing else Member).at(place)

    def seconds_a_byte(self) -> float:
        """Parquet tells only the size of a row group. The first one's audio speaks for the rest."""
        cells = [self.locate(row, 0) for row in range(min(len(self.rows), 100))]
        seconds, total = 0.0, 0
        for cell in (cell for cell in cells if isinstance(cell, Cell)):
            with suppress(Rejected):
                source, offset, size = cell.extent(cell.place)
                seconds += abs(seconds_of(size, partial(source.read, offset)))
                total += cell.place.size
        return seconds / total if seconds else abs(seconds_of(1 << 21, bytes)) / (1 << 21)


def read_table(file: Stored, column: str | None) -> Table:
    """`column` is what the config takes the audio from."""
    audio, rows, spots, fault = remembered(_scan, file, column)
    return Table(file, audio, rows, spots, Rejected(*fault) if fault else None)


def _scan(file: Stored, column: str | None) -> tuple[Any, ...]:
    reader = _Reader(file, column)
    rows, spots = list[Json](), list[_Spot]()
    try:
        for part in reader.arrow() if file.path.lower().endswith(".arrow") else reader.parquet():
            rows += part[0]
            spots += part[1]
    except Rejected as why:
        reader.fault = why.args
    return reader.audio, rows, spots, reader.fault


class _Tracked(io.RawIOBase):
    """For pyarrow to read. `latest` has the offset and the content of its latest read."""

    def __init__(self, file: Stored, opened: BinaryIO) -> None:
        import pyarrow as pa

        self._size = file.size
        # The format with a footer is the stream format, after a mark of eight bytes.
        start = 8 * (opened.read(6) == b"ARROW1")
        self._source = pa.PythonFile(opened, "r") if file.is_remote else pa.memory_map(file.path)
        self._source.seek(min(start, file.size))

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> Any:
        size = min(size, self._size)  # a damaged one must not exhaust the memory
        self.latest = self._source.tell(), self._source.read_buffer(size)
        return self.latest[1]


class _Reader:
    def __init__(self, file: Stored, column: str | None) -> None:
        self._file, self._column = file, column
        self.audio: str | None = None
        self.fault: tuple[Any, ...] = ()

    def parquet(self) -> Iterator[_Part]:
        with parquet.opened(self._file) as opened:
            self._choose_audio(opened.schema_arrow)
            leaves = [opened.schema.column(at) for at in range(opened.metadata.num_columns)]
            labels = [leaf.path for leaf in leaves if not _is_binary(leaf)]
            content = {self.audio, f"{self.audio}.bytes"}
            column = next((at for at, leaf in enumerate(leaves) if leaf.path in content), None)
            first = 0
            for number in range(opened.num_row_groups):
                group = opened.metadata.row_group(number)
                try:
                    with parquet.damage_of(self._file):
                        read = opened.read_row_group(number, labels, use_threads=False)
                        spots = _cells(opened, number, column, first)
                        yield self._rows(read, group.num_rows), spots
                except Rejected as why:
                    self.fault = why.args
                first += group.num_rows

    def arrow(self) -> Iterator[_Part]:
        import pyarrow as pa

        with self._file.open() as opened, parquet.damage_of(self._file):
            batches = pa.ipc.open_stream(stream := _Tracked(self._file, opened))
            self._choose_audio(batches.schema)
            for batch in batches:
                try:
                    with parquet.damage_of(self._file):
                        batch.validate(full=True)
                except Rejected as why:
                    self.fault = why.args
                    continue
                yield self._rows(pa.table(batch), len(batch)), self._spots(batch, *stream.latest)

    def _spots(self, batch: Any, offset: int, body: Any) -> list[_Spot]:
        """The audio lies in the batch's `body` as it is, so its address gives its place."""
        import pyarrow as pa

        if not self.audio:
            return [None] * len(batch)
        values = batch.column(self.audio)
        values = (
            values.flatten()[values.type.get_field_index("bytes")]
            if values.type.num_fields
            else values
        )
        _, offsets, data = (values := values.cast(pa.large_binary())).buffers()
        if not (data and data.size):
            return [None] * len(values)
        if not 0 <= (base := data.address - body.address) < body.size:
            raise CorpusError(f"{self._file.path} is compressed; write it plain, or as Parquet")
        bounds = (np.frombuffer(offsets, np.int64)[values.offset :] + base).tolist()

        def spot(begin: int, end: int, is_valid: bool) -> _Spot:
            if not is_valid:
                return None
            content = body[begin:end]
            seconds = seconds_of(len(content), lambda count: bytes(content[:count]))
            return offset + begin, len(content), seconds, ()

        return list(map(spot, bounds, bounds[1:], values.is_valid().to_pylist()))

    def _choose_audio(self, schema: Any) -> None:
        embedded = [field.name for field in schema if _holds_files(field.type)]
        if self._column:
            chosen = {self._column, self._column.removesuffix(".bytes")}.intersection(embedded)
        else:
            structs = {name for name in embedded if schema.field(name).type.num_fields}
            chosen = {name for name in embedded if name.lower() in _USUAL_COLUMNS} or structs
        if len(chosen) > 1:
            raise CorpusError(
                f"{self._file.path} has files in {', '.join(sorted(chosen))}; "
                "choose with `columns: {audio: NAME}`"
            )
        self.audio = next(iter(chosen), None)

    def _rows(self, table: Any, count: int) -> list[Json]:
        """As JSON could hold them. Other binary columns are left out."""
        columns = {}
        for name, values in zip(table.column_names, table.columns, strict=True):
            fields = [field.name for field in values.type] if hasattr(values.type, "fields") else []
            if name == self.audio and "path" in fields:
                columns[name] = values.flatten()[fields.index("path")].to_pylist()
            elif "array" in fields and "sampling_rate" in fields:
                raise CorpusError(
                    f"{self._file.path}: {name!r} holds decoded samples, and no audio files; "
                    "cast it to `datasets.Audio`, and save it again"
                )
            elif not _holds_files(values.type):
                text = json.dumps(values.to_pylist(), default=str)
                columns[name] = json.loads(text, parse_constant=lambda _: None)
        return [{name: values[row] for name, values in columns.items()} for row in range(count)]


def _cells(opened: Any, number: int, column: int | None, first: int) -> list[_Spot]:
    group = opened.metadata.row_group(number)
    if column is None or not group.num_rows:
        return [None] * group.num_rows
    chunk = group.column(column)
    facts = chunk.statistics
    if facts is not None and facts.has_null_count and facts.null_count in (0, group.num_rows):
        present = [not facts.null_count] * group.num_rows
    else:
        read = opened.read_row_group(number, [chunk.path_in_schema], use_threads=False)
        present = parquet.leaf(read).is_valid().to_pylist()
    size = chunk.total_uncompressed_size // max(1, sum(present))
    packing = column, number, first
    return [(first + row, size, 0.0, packing) if own else None for row, own in enumerate(present)]


def _is_binary(leaf: Any) -> bool:
    return leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"


def _holds_files(kind: Any) -> bool:
    """Binary, or Hugging Face's struct around that."""
    import pyarrow as pa

    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
