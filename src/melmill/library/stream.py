"""The public face of the audio streams."""

import torch

from melmill.features.streaming import FeatureStream, ResampleStream
from melmill.library.batch import AUDIO, Samples, as_audio


class Stream:
    """One signal in chunks of any size. Its outputs, joined, have the bits of one piece.

    The `stream` methods of `Resample`, `Fbank`, `Mfcc` and `Spectrogram` make one.

    >>> stream = melmill.Fbank().stream()
    >>> len(stream.push(torch.zeros(16000))), len(stream.finish())
    (99, 1)
    """

    def __init__(self, inner: FeatureStream | ResampleStream, dtype: torch.dtype) -> None:
        self._inner, self._dtype = inner, dtype

    def push(self, samples: Samples) -> torch.Tensor:
        """Takes 1-D int16, or floats with a full scale of 1. Gives the outputs now complete."""
        AUDIO.check(chunk := as_audio(samples))
        return self._inner.push(chunk).to(self._dtype)

    def finish(self) -> torch.Tensor:
        """The outputs that waited for the end of the signal."""
        return self._inner.finish().to(self._dtype)
