"""Writes and reads utterances.tsv.gz."""

import gzip
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from melmill.report.quality.measures import Measures
from melmill.report.tables import cell, line
from melmill.store.listing import Columns

_FORMATS = {
    "seconds": "%.4f",
    "frames": "%d",
    "source_rate": "%d",
    "codec": "%s",
    "peak": "%.5f",
    "rms": "%.5f",
    "dc_offset": "%.5f",
    "clipped": "%.5f",
    "zeros": "%.4f",
    "drop_db": "%.1f",
    "constant_bins": "%d",
    "characters": "%d",
    "audio_hash": "h%016x",  # the letter keeps it from being read as a number
}
_LINE = "\t".join(["%s"] * 4 + list(_FORMATS.values())) + "\t%s\n"

COLUMNS = "split", "id", "speaker", "findings", *_FORMATS, "text"
HEADER = line(COLUMNS)
COMPRESSED_HEADER = gzip.compress(HEADER.encode(), mtime=0)


def lines(
    split: str,
    listed: Columns,
    texts: Sequence[str],
    measures: Measures,
    found: Mapping[str, NDArray[Any]],
) -> Iterator[str]:
    findings = [""] * len(texts)
    for name, mask in found.items():
        for at in np.flatnonzero(mask).tolist():
            findings[at] += f" {name}" if findings[at] else name
    speakers = {name: cell(name or "") for name in set(listed["speaker"])}
    columns = (
        [cell(split)] * len(texts),
        map(cell, listed["id"]),
        map(speakers.get, listed["speaker"]),
        findings,
        *(measures[name].tolist() for name in _FORMATS),
        map(cell, texts),
    )
    return map(_LINE.__mod__, zip(*columns, strict=True))


def read(file: BinaryIO, columns: Collection[str], compression: str | None) -> Any:
    """A pandas table, with the text as it was."""
    import pandas

    kinds = {name: {"f": float, "d": int}.get(_FORMATS.get(name, "s")[-1], str) for name in columns}
    table = pandas.read_csv(
        file,
        sep="\t",
        compression=compression,
        usecols=list(columns),
        dtype=kinds,
        keep_default_na=False,
        na_values={name: "nan" for name in columns if kinds[name] is float},
    )
    for name in (name for name in columns if kinds[name] is str):
        table[name] = table[name].str.removeprefix("'")
    return table
