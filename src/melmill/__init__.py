"""Kaldi-exact speech features on the GPU. `__all__` and `bundled.SNAKEFILE` are public.

The examples assume `import melmill, torch`, and the output of `make demo`.
"""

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
    "Normalization",
    "OnlineCmvn",
    "Reader",
    "Resample",
    "Spectrogram",
    "Stream",
    "WhisperLogMel",
    "__version__",
]

if TYPE_CHECKING:
    from melmill.library.batch import Batch
    from melmill.library.cmvn import CmvnStream, OnlineCmvn
    from melmill.library.cmvn_state import CmvnState
    from melmill.library.dataset import FeatureDataset
    from melmill.library.features import Fbank, Mfcc, Spectrogram, WhisperLogMel
    from melmill.library.lhotse_extractor import LhotseExtractor
    from melmill.library.normalization import Normalization
    from melmill.library.reader import Example, Reader
    from melmill.library.resample import Resample
    from melmill.library.stream import Stream
else:
    # Every job imports this package, and most can do without torch and Lhotse. So the modules
    # load on demand, and those that need least are searched first.
    _MODULES = (
        "reader",
        "cmvn_state",
        "features",
        "resample",
        "cmvn",
        "normalization",
        "dataset",
        "lhotse_extractor",
    )

    def __getattr__(name):
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"melmill.library.{module}"), name, None):
                return found
        raise AttributeError(f"module 'melmill' has no attribute '{name}'")

    def __dir__():
        return __all__
