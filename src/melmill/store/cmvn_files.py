"""The global statistics, in the file that each toolkit reads."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from melmill.store import kaldi_matrix

KALDI = "global_cmvn.stats"

ENCODERS: dict[str, Callable[[NDArray[np.float64]], bytes]] = {KALDI: kaldi_matrix.to_binary}
