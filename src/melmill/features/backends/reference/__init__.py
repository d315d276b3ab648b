"""Slow, obvious twins of both backends, in NumPy and float64. Nothing here imports torch."""

from melmill.features.backends.reference.audio import features, resample
from melmill.features.backends.reference.frames import deltas, moments, normalize
