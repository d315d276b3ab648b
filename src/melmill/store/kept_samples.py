"""Samples that extraction keeps for validation, where decoding up to them again would take long."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.base import write_bytes
from melmill.store.index import DamagedError, read_arrays
from melmill.store.layout import Layout

MOST_KEPT = 64
"""Utterances of a shard."""


def keep(layout: Layout, raw: str, samples: dict[int, NDArray[Any]]) -> None:
    if samples:
        arrays: dict[str, Any] = {str(row): values for row, values in samples.items()}
        np.savez(content := io.BytesIO(), **arrays)
        write_bytes(layout.kept_samples(raw), content.getvalue())


def kept(layout: Layout, raw: str, row: int) -> NDArray[Any] | None:
    try:
        return read_arrays(layout.kept_samples(raw), str(row))[0]
    except (FileNotFoundError, DamagedError):
        return None
