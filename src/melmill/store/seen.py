"""What extraction saw of a raw shard's audio. It ties the shard's name to that audio for good."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.base import atomic
from melmill.config import RAW
from melmill.store.index import DamagedError, Index, read_record
from melmill.store.layout import Layout

SEEN = np.dtype(
    [
        ("signature", "<u8"),
        ("fingerprint", "<u8"),  # 0: no file could be opened
        ("begin", "<i8"),
        ("end", "<i8"),  # if set, the fingerprint covers only these bytes
        ("command_failed", "?"),
    ]
)


def save_seen(layout: Layout, raw: str, seen: NDArray[Any]) -> None:
    with atomic(layout.fingerprints(raw)) as file:
        np.save(file, seen)


def load_seen(layout: Layout, raw: str, audio: str) -> NDArray[Any] | None:
    """A row for each utterance. None if nothing is left of any extraction under this name."""
    if (seen := read_record(layout.fingerprints(raw))) is not None:
        return seen
    try:
        index = Index.load(layout.index(RAW, raw))
    except (FileNotFoundError, DamagedError):
        return None
    seen = np.zeros(len(index.audio), SEEN)
    seen["fingerprint"] = index.audio["fingerprint"]
    for rejection in index.about["rejected"]:
        seen["command_failed"][rejection["row"]] = rejection["reason"] == "command_failed"
    # An output may have one record for all options, under the audio's name. It spares reading.
    if (common := read_record(layout.fingerprints(audio))) is not None:
        agree = common["fingerprint"] == seen["fingerprint"]
        for column in ("signature", "begin", "end"):
            seen[column][agree] = common[column][agree]
    return seen
