"""Audio in a column of a Parquet file. It is read by the row group."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.audio.containers.members import Member, Place, too_large
from melmill.audio.containers.pieces import Piece, Pieces, shared
from melmill.audio.containers.stored import Bytes, InMemory, Ranges, Stored, Window
from melmill.audio.decoder import damaged
from melmill.audio.limits import MAX_MEMBER_BYTES
from melmill.errors import Rejected

_LABEL_BYTES = 1 << 17
"""Asked of an object at least, so that one request usually brings all of a row group's labels."""
_MOST_DECODERS = 4
_decoding = threading.Semaphore(_MOST_DECODERS)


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

    def pieces(self, place: Place) -> Pieces:
        column, group, first = place.packing
        piece = Piece.of(_row_group, place.file, column, group)
        piece.can_wait = not place.file.is_remote
        return {piece: (1 + place.offset - first) * place.size}


def decode_on(cores: int) -> None:
    """A row group takes four times its size while it is decoded, and fresh memory is slow."""
    global _decoding
    _decoding = threading.Semaphore(min(cores, _MOST_DECODERS))


@contextmanager
def opened(file: Stored, source: Any = None) -> Iterator[Any]:
    """A `ParquetFile`. Damage that is met within the block becomes Rejected."""
    from pyarrow.parquet import ParquetFile

    with damage_of(file), source or _source(file) as read:
        yield ParquetFile(
            read, metadata=_footer(file), pre_buffer=not source, page_checksum_verification=True
        )


@contextmanager
def damage_of(file: Stored) -> Iterator[None]:
    """pyarrow raises OSError for damage too, but then with no number. A column may be gone."""
    import pyarrow

    try:
        yield
    except (OSError, IndexError, UnicodeDecodeError, pyarrow.ArrowException) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise damaged(file.path, " ".join(ascii(str(error))[1:-1].split())[:200]) from None


def leaf(table: Any) -> Any:
    """The one column of a table, out of any structs around it."""
    while table.column(0).type.num_fields:
        table = table.flatten()
    return table.column(0)


def _source(file: Stored) -> Any:
    import pyarrow

    if file.is_remote:
        return io.BufferedReader(Window(Ranges(file), 0, file.size), _LABEL_BYTES)
    with file.open():  # which shows that it has not changed
        return pyarrow.OSFile(file.path)


@lru_cache(32)
def _footer(file: Stored) -> Any:
    from pyarrow.parquet import read_metadata

    with _source(file) as source:
        return read_metadata(source)


class _Downloaded(Window):
    """An object, of which one chunk is at hand. pyarrow gets that without a copy."""

    def __init__(self, file: Stored, chunk: Any) -> None:
        super().__init__(ranges := Ranges(file), 0, file.size)
        self._begin = chunk.dictionary_page_offset or chunk.data_page_offset
        if not 0 <= self._begin < self._begin + chunk.total_compressed_size <= file.size:
            raise damaged(file.path, "a row group lies beyond its end")
        self._content = ranges.whole(self._begin, chunk.total_compressed_size)

    def read(self, size: int = -1) -> Any:
        if (self.tell(), size) != (self._begin, len(self._content)):
            return super().read(size)
        self.seek(size, io.SEEK_CUR)
        return self._content


def _row_group(file: Stored, column: int, group: int) -> tuple[Bytes, NDArray[Any]]:
    import pyarrow

    with damage_of(file):
        chunk = _footer(file).row_group(group).column(column)
        if (size := chunk.total_uncompressed_size) > MAX_MEMBER_BYTES:
            why = too_large(f"row group {group} of {file.path}", size)
            raise Rejected(why.reason, f"{why}: write the file with a smaller `row_group_size`")
    source = _Downloaded(file, chunk) if file.is_remote else _source(file)
    with opened(file, source) as parquet, _decoding:
        chunks = leaf(parquet.read_row_group(group, [chunk.path_in_schema], use_threads=False))
        is_usual = chunks.type == pyarrow.binary() and chunks.num_chunks == 1
        if not is_usual:  # a cast imports all of pyarrow's functions
            chunks = chunks.cast(pyarrow.large_binary())
        values = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32 if is_usual else np.int64)
    return InMemory(data or b""), bounds[values.offset :]
