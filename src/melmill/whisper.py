"""The last step of Whisper's log-mel, which needs the maximum of the whole utterance."""

import math
from typing import Any

DYNAMIC_RANGE = 8.0
PADDING = -math.inf
"""Whisper drops the last partial hop. Where Lhotse counts it as a frame, it adds a row of zeros.
Until `clamp`, that row holds this value, which no maximum notices."""


def clamp(frames: Any, maximum: Any) -> Any:
    """Finishes log10 mel energies, in a float32 array or tensor, given their utterance's maximum.

    The result is new, and has the same bits whether it comes from an array or a tensor.
    """
    finished = (frames.clip(min=maximum - DYNAMIC_RANGE) + 4) / 4
    finished[frames == PADDING] = 0
    return finished
