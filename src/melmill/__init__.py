"""Kaldi-exact speech features on the GPU. `__all__` and `bundled.SNAKEFILE` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

from melmill.errors import MelmillError
from melmill.version import __version__

__all__ = [
    "Batch",
    "CmvnState",
    "CmvnStream",
    "Example",
    "Fbank",
    "FeatureDataset",
    "LhotseExtractor",
    "MelmillError",
    "Mfcc",
    "OnlineCmvn",
    "Reader",
    "Resample",
    "Stream",
    "WhisperLogMel",
    "__version__",
]

if TYPE_CHECKING:
    from melmill.library.batch import Batch
    from melmill.library.cmvn import CmvnStream, OnlineCmvn
    from melmill.library.cmvn_state import CmvnState
    from melmill.library.dataset import FeatureDataset
    from melmill.library.features import Fbank, Mfcc, WhisperLogMel
    from melmill.library.lhotse_extractor import LhotseExtractor
    from melmill.library.reader import Example, Reader
    from melmill.library.resample import Resample
    from melmill.library.stream import Stream
else:
    # Every job imports this package, and most can do without torch.
    _MODULES = {
        "Batch": "batch",
        "CmvnState": "cmvn_state",
        "CmvnStream": "cmvn",
        "Example": "reader",
        "Fbank": "features",
        "FeatureDataset": "dataset",
        "LhotseExtractor": "lhotse_extractor",
        "Mfcc": "features",
        "OnlineCmvn": "cmvn",
        "Reader": "reader",
        "Resample": "resample",
        "Stream": "stream",
        "WhisperLogMel": "features",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'melmill' has no attribute '{name}'")
        return getattr(import_module(f"melmill.library.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
