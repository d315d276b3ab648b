"""Looks through a Parquet file's label columns. Damage costs the row group that it is in."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

from melmill.audio.containers import parquet
from melmill.base import Json
from melmill.corpus.containers.table_scan import Spot, TableScan

_GROUPS_AT_ONCE = 4


def scan_parquet(scan: TableScan) -> None:
    with parquet.opened(scan.file) as opened:
        scan.choose_audio(opened.schema_arrow)
        leaves = [opened.schema.column(at) for at in range(opened.metadata.num_columns)]
        sizes = [opened.metadata.row_group(at).num_rows for at in range(opened.num_row_groups)]
    labels = [leaf.path for leaf in leaves if not _is_binary(leaf)]
    content = {scan.audio, f"{scan.audio}.bytes"}
    column = next((at for at, leaf in enumerate(leaves) if leaf.path in content), None)
    firsts = list(accumulate(sizes, initial=0))

    def read(number: int) -> tuple[list[Json], list[Spot]]:
        with parquet.opened(scan.file) as own:
            table = own.read_row_group(number, labels, use_threads=False)
            return scan.labels(table, sizes[number]), _cells(own, number, column, firsts[number])

    with ThreadPoolExecutor(_GROUPS_AT_ONCE if scan.file.is_remote else 1) as pool:
        groups = [pool.submit(read, number) for number in range(len(sizes))]
        for number, group in enumerate(groups):
            with scan.noting_damage():
                scan.add(firsts[number], *group.result())


def _cells(opened: Any, number: int, column: int | None, first: int) -> list[Spot]:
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
