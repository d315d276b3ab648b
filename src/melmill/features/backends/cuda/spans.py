"""A batch of spans as columns, for the decoders of FLAC and MP3."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from melmill.audio.span import Span
from melmill.features.ragged import Array, dtype_of

SPAN = np.dtype([(field, np.int64) for field in Span._fields])

Spans = Sequence[Span] | NDArray[Any]
Column = NDArray[np.int64]


def checked(
    data: Array, offsets: ArrayLike, spans: Spans, channels: ArrayLike
) -> tuple[Column, NDArray[Any], Column]:
    span = spans if isinstance(spans, np.ndarray) else np.array(list(spans), SPAN)
    offset, channel = np.asarray(offsets, np.int64), np.asarray(channels, np.int64)
    if dtype_of(data) != "uint8" or len(data.shape) != 1:
        raise ValueError(f"The data must be a flat tensor of uint8, not {data.dtype} {data.shape}.")
    if not offset.shape == channel.shape == span.shape:
        raise ValueError(f"{len(span)} spans need as many offsets and channels.")
    if ((offset < 0) | (offset + span["end"] - span["begin"] > len(data))).any():
        raise ValueError(f"A span lies outside the {len(data)} bytes of data.")
    return offset, span, channel


def units(amount: Column, unit: Column | int) -> Column:
    return -(-amount // unit)


def share_out(sizes: Column) -> tuple[Column, int]:
    """Where each share starts, and their total."""
    return np.cumsum(sizes) - sizes, int(sizes.sum())
