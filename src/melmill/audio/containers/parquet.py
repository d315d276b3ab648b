"""Audio in a column of a Parquet file. It is read by the row group."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio.containers.members import Member, Place, too_large
from melmill.audio.containers.pieces import Piece, shared
from melmill.audio.containers.stored import Bytes, InMemory, Stored
from melmill.audio.decoder import damaged
from melmill.audio.limits import MAX_MEMBER_BYTES
from melmill.errors import Rejected


class Cell(Member):
    """Its offset is its row in the file, and its size that of its group's average row.

    Its packing is the column's number, the group's, and the group's first row.
    """

    __slots__ = ()

    def extent(self, place: Place) -> tuple[Bytes, int, int]:
        column, group, first = place.packing
        values, offsets = shared(_row_group, place.file, column, group)
        begin, end = offsets[place.offset - first : place.offset - first + 2].tolist()
        return values, begin, end - begin

    def pieces(self, place: Place) -> list[Piece]:
        return [Piece.of(_row_group, place.file, *place.packing[:2])]


@contextmanager
def opened(file: Stored) -> Iterator[Any]:
    """A `ParquetFile`. Damage that is met within the block becomes Rejected."""
    import pyarrow
    import pyarrow.parquet

    with file.open() as stream, damage_of(file):  # opening it shows that it has not changed
        source = stream if file.is_remote else pyarrow.OSFile(file.path)
        with pyarrow.parquet.ParquetFile(source, page_checksum_verification=True) as parquet:
            yield parquet


@contextmanager
def damage_of(file: Stored) -> Iterator[None]:
    """pyarrow raises OSError for damage too, but then with no number."""
    import pyarrow

    try:
        yield
    except (OSError, pyarrow.ArrowException) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise damaged(file.path, " ".join(ascii(str(error))[1:-1].split())[:200]) from None


def leaf(table: Any) -> Any:
    """The one column of a table, out of any structs around it."""
    while table.column(0).type.num_fields:
        table = table.flatten()
    return table.column(0)


def _row_group(file: Stored, column: int, group: int) -> tuple[Bytes, NDArray[np.int64]]:
    import pyarrow

    with opened(file) as parquet:
        chunk = parquet.metadata.row_group(group).column(column)
        if (size := chunk.total_uncompressed_size) > MAX_MEMBER_BYTES:
            why = too_large(f"row group {group} of {file.path}", size)
            raise Rejected(why.reason, f"{why}: write the file with a smaller `row_group_size`")
        chunks = leaf(parquet.read_row_group(group, [chunk.path_in_schema], use_threads=False))
        values = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        values = values.cast(pyarrow.large_binary())
    _, offsets, data = values.buffers()
    return InMemory(data or b""), np.frombuffer(offsets, np.int64)[values.offset :]
