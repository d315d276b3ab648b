"""The kernels behind the frontend: melmill.portable's functions, with a launcher in front."""

from melmill.cuda.features import features
from melmill.cuda.frames import deltas, moments, normalize
from melmill.cuda.resample import resample

__all__ = ["deltas", "features", "moments", "normalize", "resample"]
