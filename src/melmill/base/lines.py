"""Many lines at a time, where a call for each would take most of the time."""

import json
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

_BETWEEN = "\0"


def count_lines(text: bytes) -> int:
    """Several times quicker than `bytes.count`, and it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def encode_each(encoder: json.JSONEncoder, values: Sequence[Any]) -> list[str]:
    """`map(encoder.encode, values)`, in one call unless a value holds the mark between them."""
    together = encoder.encode(list(chain.from_iterable(zip(values, repeat(_BETWEEN)))))
    comma = encoder.item_separator
    texts = (together[1:-1] + comma).split(comma + encoder.encode(_BETWEEN) + comma)[:-1]
    return texts if len(texts) == len(values) else list(map(encoder.encode, values))
