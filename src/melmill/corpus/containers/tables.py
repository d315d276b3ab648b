"""The rows of a Parquet or Arrow file, and where each one's embedded audio lies."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from melmill.audio import Cell, Member
from melmill.audio.containers import parquet
from melmill.audio.containers.members import Place
from melmill.audio.containers.skimming import skim
from melmill.audio.containers.stored import Stored
from melmill.audio.decoder import damaged
from melmill.audio.location import Seconds
from melmill.base import Json
from melmill.corpus.containers.arrow_source import ArrowSource
from melmill.corpus.containers.remembered import remembered
from melmill.corpus.containers.scanning import seconds_of
from melmill.errors import CorpusError, Rejected

_Spot = tuple[int, int, str, tuple[int, ...]] | None
"""A `Place`, from its offset on. None for a row that has no audio embedded."""
_Part = tuple[list[Json], list[_Spot]]
_GROUPS_AT_ONCE = 4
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
        seconds = str(Seconds(size * seconds_a_byte, is_guess=True)) if packing else seconds
        place = Place(self.file, f":{self.audio}[{row}]", offset, size, seconds, packing)
        return (Cell if packing else Member).at(place)

    def seconds_a_byte(self) -> float:
        """Parquet tells only the size of a row group. The first one's audio speaks for the rest."""
        cells = [self.locate(row, 0) for row in range(min(len(self.rows), 100))]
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
    reader = _Reader(file, column)
    if not file.path.lower().endswith(".arrow"):
        return reader.gather(reader.parquet())
    found = reader.gather(reader.arrow(may_skip=True))
    if not reader.fault:
        return found
    again = _Reader(file, column)  # the file may be sound, and only compressed in parts
    return again.gather(again.arrow(may_skip=False))


class _Reader:
    def __init__(self, file: Stored, column: str | None) -> None:
        self._file, self._column = file, column
        self.audio: str | None = None
        self.fault: tuple[Any, ...] = ()

    def gather(self, parts: Iterator[_Part]) -> tuple[Any, ...]:
        rows, spots = list[Json](), list[_Spot]()
        try:
            for part in parts:
                rows += part[0]
                spots += part[1]
        except Rejected as why:
            self.fault = why.args
        return self.audio, rows, spots, self.fault

    def parquet(self) -> Iterator[_Part]:
        with parquet.opened(self._file) as opened:
            self._choose_audio(opened.schema_arrow)
            leaves = [opened.schema.column(at) for at in range(opened.metadata.num_columns)]
            sizes = [opened.metadata.row_group(at).num_rows for at in range(opened.num_row_groups)]
        labels = [leaf.path for leaf in leaves if not _is_binary(leaf)]
        content = {self.audio, f"{self.audio}.bytes"}
        column = next((at for at, leaf in enumerate(leaves) if leaf.path in content), None)

        def read(number: int, first: int) -> _Part:
            with parquet.opened(self._file) as own:
                table = own.read_row_group(number, labels, use_threads=False)
                return self._rows(table, sizes[number]), _cells(own, number, column, first)

        with ThreadPoolExecutor(_GROUPS_AT_ONCE if self._file.is_remote else 1) as pool:
            groups = zip(range(len(sizes)), accumulate(sizes, initial=0), strict=False)
            for part in [pool.submit(read, *group) for group in groups]:
                try:
                    yield part.result()
                except Rejected as why:
                    self.fault = why.args

    def arrow(self, may_skip: bool) -> Iterator[_Part]:
        import pyarrow as pa

        with skim(self._file) as stream, parquet.damage_of(self._file):
            batches = pa.ipc.open_stream(source := ArrowSource(stream, self._file.size))
            self._choose_audio(batches.schema)
            for batch in batches:
                try:
                    with parquet.damage_of(self._file):
                        spots = self._spots(batch, source)
                        batch.validate(full=True)
                except Rejected as why:
                    self.fault = why.args
                    continue
                yield self._rows(pa.table(batch), len(batch)), spots
                # A dictionary is used as soon as it is read, so it must not be hollow.
                source.skips |= may_skip and any(spots) and not batches.stats.num_dictionary_batches

    def _spots(self, batch: Any, source: ArrowSource) -> list[_Spot]:
        """The audio lies in the batch's body as it is, so its address gives its place.

        This reads the body from front to back, but of each audio file only the header.
        """
        if not self.audio:
            return [None] * len(batch)
        column = batch.column(self.audio)
        values = column.field("bytes") if column.type.num_fields else column
        if not ((data := values.buffers()[2]) and data.size):
            source.part(0, source.body.size)
            return [None] * len(batch)
        if not 0 <= (base := data.address - source.body.address) < source.body.size:
            raise CorpusError(f"{self._file.path} is compressed; write it plain, or as Parquet")
        buffers = (own for array in batch.columns for own in array.buffers() if own)
        if sum(-own.size < own.address - data.address < data.size for own in buffers) > 1:
            raise damaged(self._file.path, "a column lies within the audio")
        source.part(0, base)
        values.validate(full=True)
        wide = values.cast("large_binary").buffers()[1]
        offsets = np.frombuffer(wide, np.int64, len(values) + 1, 8 * values.offset)
        bounds = (offsets + base).tolist()

        def spot(begin: int, end: int, *are_valid: bool) -> _Spot:
            if not all(are_valid):
                return None
            seconds = seconds_of(end - begin, partial(source.part, begin))
            return source.offset + begin, end - begin, str(seconds), ()

        valid = (own.is_valid().to_pylist() for own in (column, values))
        spots = list(map(spot, bounds, bounds[1:], *valid))
        source.part(base + data.size, source.body.size - base - data.size)
        return spots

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
    return [(first + row, size, "0", packing) if own else None for row, own in enumerate(present)]


def _is_binary(leaf: Any) -> bool:
    return leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"


def _holds_files(kind: Any) -> bool:
    """Binary, or Hugging Face's struct around that."""
    import pyarrow as pa

    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
