"""The public face of the audio streams."""

import torch

from melmill.features.streaming import FeatureStream, ResampleStream
from melmill.library.batch import AUDIO


class Stream:
    """One signal in chunks of any size. Its outputs, joined, have the bits of one piece.

    The `stream` methods of `Resample`, `Fbank` and `Mfcc` make one.
    """

    def __init__(self, inner: FeatureStream | ResampleStream, dtype: torch.dtype) -> None:
        self._inner, self._dtype = inner, dtype

    def push(self, samples: torch.Tensor) -> torch.Tensor:
        """The outputs that these samples complete, which may be none."""
        AUDIO.check(samples)
        return self._inner.push(samples).to(self._dtype)

    def finish(self) -> torch.Tensor:
        """The outputs that waited for the end of the signal."""
        return self._inner.finish().to(self._dtype)
