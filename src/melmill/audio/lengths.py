"""All length arithmetic. The functions take integers, or integer arrays or tensors."""

import math
from typing import Any


def to_samples(seconds: float, rate: int) -> int:
    """The one place where a time becomes a sample index. Rounds half up, as Lhotse does."""
    return math.floor(round(seconds * rate, 8) + 0.5)


def resampled_length(samples: Any, source: int, target: int) -> Any:
    """The length that Lhotse declares: the exact ratio, rounded half up."""
    return (2 * samples * target + source) // (2 * source)


def covering_length(samples: Any, source: int, target: int) -> Any:
    """Every output sample that falls within the input, which is what torchaudio returns."""
    return -(-samples * target // source)


def perturbed_length(samples: int, speed: float) -> int:
    """Lhotse's length after a change of speed: ties round up when faster, down when slower."""
    exact = round(samples / speed, 8)
    return math.floor(exact + 0.5) if speed >= 1 else math.ceil(exact - 0.5)


def frame_count(samples: Any, window: int, hop: int, snip_edges: bool) -> Any:
    if snip_edges:
        return padded_frame_count(samples, window, hop, 0)
    return (samples + hop // 2) // hop


def frame_start(frame: Any, window: int, hop: int, snip_edges: bool) -> Any:
    """A frame's first sample. Outside the signal, samples are mirrored."""
    return frame * hop + (0 if snip_edges else hop // 2 - window // 2)


def padded_frame_count(samples: Any, fft_size: int, hop: int, padding: int) -> Any:
    """As in torch.stft, after `padding` samples in all are added at the ends."""
    least = max(fft_size - padding, 1)
    return (samples >= least) * ((samples + (padding - fft_size + hop)) // hop)


def padded_frame_start(frame: Any, window: int, fft_size: int, hop: int, before: int) -> Any:
    """With `before` samples added in front. A short window lies in the middle of its FFT."""
    return frame * hop - before + (fft_size - window) // 2


def stacked_count(frames: Any, shift: int) -> Any:
    return (frames + shift - 1) // shift


def mirrored(index: Any, samples: Any, repeat_edge: bool) -> Any:
    """Folds an index into the signal. Kaldi repeats the edge sample; Whisper does not."""
    edge = int(repeat_edge)
    period = 2 * (samples - 1 + edge)
    period = period + (period == 0)
    return (period - edge - abs(2 * (index % period) - period + edge)) // 2
