"""The lines of utterances.tsv.gz."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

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

HEADER = line(["split", "id", "speaker", "findings", *_FORMATS, "text"])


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
