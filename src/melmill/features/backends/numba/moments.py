"""The sums behind CMVN."""

import numpy as np

from melmill.features.backends.numba.compiler import Array, array, compiled


@compiled(array("float32", 2), array("float64", 2, writable=True))
def add_moments(frames: Array, stats: Array) -> None:
    """To statistics in Kaldi's layout."""
    sums, squares = stats[0], stats[1]
    for frame in frames:
        for column in range(len(frame)):
            value = np.float64(frame[column])
            sums[column] += value
            squares[column] += value * value
    sums[-1] += len(frames)
