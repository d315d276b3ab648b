"""The kernels behind the frontend: the torch backend's functions, with a launcher in front."""

from melmill.features.backends.cuda.features import features
from melmill.features.backends.cuda.frames import deltas, floored, moments, normalize, rows
from melmill.features.backends.cuda.resample import resample
