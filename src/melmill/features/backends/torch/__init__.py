"""The torch backend: the fallback on a GPU and, with the inner loops of `numba`, the CPU path.

A library may round the end of an array differently from the rest. So work is cut into blocks at
fixed steps from the start of each signal, and an output has the same bits however that arrived.
"""

from melmill.features.backends.torch.features import features
from melmill.features.backends.torch.frames import deltas, moments, normalize
from melmill.features.backends.torch.resample import resample
from melmill.features.backends.torch.utterances import floored, rows
