"""The torch backend: the CPU path, and the fallback on a GPU.

Libraries round differently for different shapes. So work is cut into blocks of one shape, counted
from the start of each signal, and an output has the same bits however the signal arrived.
"""

from melmill.portable.features import features
from melmill.portable.frames import deltas, moments, normalize
from melmill.portable.resample import resample

__all__ = ["deltas", "features", "moments", "normalize", "resample"]
