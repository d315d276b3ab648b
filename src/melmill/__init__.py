"""Kaldi-exact speech features on the GPU. Only the names in `__all__` are public."""

from melmill.version import __version__

__all__ = ["__version__"]
