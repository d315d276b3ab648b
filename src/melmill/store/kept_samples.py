"""Samples that extraction keeps for validation: of MP3 from a GPU, or from deep in a lossy file."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.base import write_bytes
from melmill.store.index import DamagedError, read_arrays
from melmill.store.layout import Layout

_MOST_KEPT = 64
"""Utterances of a shard."""


def rows_to_keep(order: NDArray[np.int64], checked: int) -> set[int]:
    """Twice as many, since validation passes over those that are rejected."""
    return set(order[: min(2 * checked, _MOST_KEPT)].tolist())


def keep(layout: Layout, raw: str, samples: dict[int, NDArray[Any] | None]) -> None:
    arrays: dict[str, Any] = {str(row): own for row, own in samples.items() if own is not None}
    if arrays:
        np.savez(content := io.BytesIO(), **arrays)
        write_bytes(layout.kept_samples(raw), content.getvalue())
    else:  # another device may have made this shard before
        layout.kept_samples(raw).unlink(missing_ok=True)


def kept(layout: Layout, raw: str, row: int) -> NDArray[Any] | None:
    try:
        return read_arrays(layout.kept_samples(raw), str(row))[0]
    except (FileNotFoundError, DamagedError):
        return None
