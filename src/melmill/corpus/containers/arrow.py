"""Looks through an Arrow file's batches. Damage costs its batch, or in a header the rest."""

from functools import partial
from typing import Any

import numpy as np

from melmill.audio.containers.parquet import damage_of
from melmill.audio.containers.skimming import skim
from melmill.audio.decoder import damaged
from melmill.corpus.containers.arrow_source import ArrowSource
from melmill.corpus.containers.scanning import seconds_of
from melmill.corpus.containers.table_scan import Spot, TableScan
from melmill.errors import CorpusError


def scan_arrow(scan: TableScan) -> None:
    with scan.noting_damage():
        _scan(scan, may_skip=True)
    if scan.fault:  # the file may be sound, and only compressed in parts
        scan.rows, scan.spots, scan.fault = {}, {}, ()
        _scan(scan, may_skip=False)


def _scan(scan: TableScan, may_skip: bool) -> None:
    import pyarrow as pa

    with skim(scan.file) as stream, damage_of(scan.file):
        batches, first = pa.ipc.open_stream(source := ArrowSource(stream, scan.file)), 0
        scan.choose_audio(batches.schema)
        for batch in batches:
            with scan.noting_damage(), damage_of(scan.file):
                spots = _spots(scan, batch, source)
                source.check_body()
                batch.validate(full=True)
                scan.add(first, scan.labels(pa.table(batch), len(batch)), spots)
                # A dictionary is used as soon as it is read, so it must not be hollow.
                source.skips |= may_skip and any(spots) and not batches.stats.num_dictionary_batches
            first += len(batch)
        source.check_end()


def _spots(scan: TableScan, batch: Any, source: ArrowSource) -> list[Spot]:
    """The audio lies in the batch's body as it is, so its address gives its place.

    This reads the body from front to back, but of each audio file only the header.
    """
    if not scan.audio:
        return [None] * len(batch)
    column = batch.column(scan.audio)
    values = column.field("bytes") if column.type.num_fields else column
    if str(values.type) == "binary_view":
        raise CorpusError(f"{scan.file.path} holds its audio in views; write it as Parquet")
    if not ((data := values.buffers()[2]) and data.size):
        source.part(0, source.body.size)
        return [None] * len(batch)
    if not 0 <= (base := data.address - source.body.address) < source.body.size:
        raise CorpusError(f"{scan.file.path} is compressed; write it plain, or as Parquet")
    buffers = (own for array in batch.columns for own in array.buffers() if own)
    if sum(-own.size < own.address - data.address < data.size for own in buffers) > 1:
        raise damaged(scan.file.path, "a column lies within the audio")
    source.part(0, base)
    values.validate(full=True)
    wide = values.cast("large_binary").buffers()[1]
    offsets = np.frombuffer(wide, np.int64, len(values) + 1, 8 * values.offset)
    bounds = (offsets + base).tolist()

    def spot(begin: int, end: int) -> Spot:
        seconds = seconds_of(end - begin, partial(source.part, begin))
        return source.offset + begin, end - begin, str(seconds), ()

    present = np.logical_and(column.is_valid(), values.is_valid())
    spots = [spot(*bounds[row : row + 2]) if own else None for row, own in enumerate(present)]
    source.part(base + data.size, source.body.size - base - data.size)
    return spots
