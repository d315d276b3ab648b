"""What a look through a Parquet or Arrow file gathers: labels, and the places of the audio."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from melmill.audio.containers.stored import Stored
from melmill.base import Json
from melmill.corpus.containers.scanning import Fault
from melmill.errors import CorpusError, Rejected

Spot = tuple[int, int, str, tuple[int, ...]] | None
"""A `Place`, from its offset on. None for a row that has no audio embedded."""
_USUAL_COLUMN = re.compile(r"(audio|wav|flac|mp3|speech)(\.bytes)?", re.IGNORECASE)


class TableScan:
    def __init__(self, file: Stored, column: str | None) -> None:
        """`column` is what the config takes the audio from."""
        self.file, self._column = file, column
        self.audio: str | None = None
        self.rows: dict[int, Json] = {}
        self.spots: dict[int, Spot] = {}
        self.fault: Fault = ()

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """It ends the block, and no more."""
        try:
            yield
        except Rejected as why:
            self.fault = why.args

    def add(self, first: int, rows: list[Json], spots: list[Spot]) -> None:
        self.rows.update(enumerate(rows, first))
        self.spots.update(enumerate(spots, first))

    def choose_audio(self, schema: Any) -> None:
        embedded = [field.name for field in schema if _holds_files(field.type)]
        if self._column:
            chosen = {self._column, self._column.removesuffix(".bytes")}.intersection(embedded)
        else:
            structs = {name for name in embedded if schema.field(name).type.num_fields}
            chosen = set(filter(_USUAL_COLUMN.fullmatch, embedded)) or structs
        if len(chosen) > 1:
            raise CorpusError(
                f"{self.file.path} has files in {', '.join(sorted(chosen))}; "
                "choose with `columns: {audio: NAME}`"
            )
        self.audio = next(iter(chosen), None)

    def labels(self, table: Any, count: int) -> list[Json]:
        """As JSON could hold them. Other binary columns are left out."""
        columns = {}
        for name, values in zip(table.column_names, table.columns, strict=True):
            fields = [field.name for field in values.type] if hasattr(values.type, "fields") else []
            if name == self.audio and "path" in fields:
                columns[name] = values.flatten()[fields.index("path")].to_pylist()
            elif "array" in fields and "sampling_rate" in fields:
                raise CorpusError(
                    f"{self.file.path}: {name!r} holds decoded samples, and no audio files; "
                    "cast it to `datasets.Audio`, and save it again"
                )
            elif not _holds_files(values.type):
                text = json.dumps(values.to_pylist(), default=str)
                columns[name] = json.loads(text, parse_constant=lambda _: None)
        return [{name: values[row] for name, values in columns.items()} for row in range(count)]


def _holds_files(kind: Any) -> bool:
    """Binary, or Hugging Face's struct around that."""
    import pyarrow as pa

    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return str(kind) in ("binary", "large_binary", "binary_view")
