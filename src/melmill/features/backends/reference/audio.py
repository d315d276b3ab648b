"""From samples, with a full scale of 1, to other samples or to features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from melmill.audio.lengths import resampled_length
from melmill.features import dither, filters
from melmill.features.filters import Floats
from melmill.features.types import FeatureType
from melmill.features.types.base import PADDING


def as_samples(x: ArrayLike) -> Floats:
    samples = np.asarray(x)
    return samples / 32768 if samples.dtype == np.int16 else samples.astype(np.float64)


def resample(x: ArrayLike, source: int, target: int, length: int | None = None) -> Floats:
    """The signal is zero beyond its ends, so any length can be asked for."""
    samples, sinc = as_samples(x), filters.Sinc.between(source, target)
    output = np.arange(resampled_length(len(samples), source, target) if length is None else length)
    first, phase = sinc.first_input(output), output % sinc.outputs
    between_zeros = np.pad(samples, 1)
    result = np.zeros(len(output))
    for tap, weights in enumerate(sinc.weights().T):
        result += weights[phase] * between_zeros.take(first + tap + 1, mode="clip")
    return result


def features(x: ArrayLike, options: FeatureType, key: int = 0, warp: float | None = None) -> Floats:
    frames = framewise(analyse(as_samples(x), options.framewise, key), options.framewise, warp)
    return stacked(normalized(frames, options), options)


class Analysis(NamedTuple):
    """A signal's frames after each step."""

    length: int
    raw: Floats
    centred: Floats
    windowed: Floats
    magnitudes: Floats


def analyse(samples: Floats, options: FeatureType, key: int) -> Analysis:
    raw = raw_frames(emphasized(samples, options), options, key)
    centred = remove_dc(raw, options)
    windowed = emphasize_and_window(centred, options)
    return Analysis(len(samples), raw, centred, windowed, magnitudes(windowed, options))


def framewise(analysis: Analysis, options: FeatureType, warp: float | None) -> Floats:
    length, _, centred, windowed, spectrum = analysis
    values = through_bank(levels(spectrum, options), options.mel_bank(warp))
    if options.use_log_fbank:
        values = np.maximum(values + options.log_offset, options.mel_floor)
        values = options.log_factor * (np.log10 if options.log10 else np.log)(values)
    if (projection := options.projection()) is not None:
        values = values @ projection
    values[options.computed_frames(length) :] = PADDING
    values = options.finish(values, values.max(initial=PADDING))
    energy = np.square(centred if options.raw_energy else windowed).sum(axis=1)
    return with_energy(values, np.log(np.maximum(energy, options.least_energy)), options)


def emphasized(samples: Floats, options: FeatureType) -> Floats:
    if not options.preemphasize_signal:
        return samples
    return np.concatenate([samples[:1], samples[1:] - options.preemphasis * samples[:-1]])


def raw_frames(samples: Floats, options: FeatureType, key: int) -> Floats:
    """A row for each frame, scaled and dithered."""
    numbers = np.arange(options.num_frames(len(samples)))
    positions = options.frame_start(numbers)[:, None] + np.arange(options.window)
    outside = (positions < 0) | (positions >= len(samples))
    positions[outside] = options.mirrored(positions[outside], len(samples))
    frames = options.sample_scale * samples[positions]
    if options.pad_mode == "zeros":
        frames[outside] = 0
    if options.dither:
        frames += options.dither * dither.noise(key, numbers, options.window)
    return frames


def remove_dc(frames: Floats, options: FeatureType) -> Floats:
    return frames - frames.mean(axis=1, keepdims=True) if options.removes_dc else frames


def emphasize_and_window(frames: Floats, options: FeatureType) -> Floats:
    before = np.hstack([frames[:, :1], frames[:, :-1]])
    return (frames - options.frame_preemphasis * before) * options.window_weights()


def magnitudes(windowed: Floats, options: FeatureType) -> Floats:
    return np.abs(np.fft.rfft(windowed, options.fft_size))


def through_bank(spectrum: Floats, bank: Floats) -> Floats:
    """Mel filters end before the last bin."""
    return spectrum[:, : len(bank)] @ bank


def levels(magnitudes: Floats, options: FeatureType) -> Floats:
    power = magnitudes**2
    return power if options.use_power else np.sqrt(power + options.magnitude_epsilon)


def with_energy(values: Floats, energy: Floats, options: FeatureType) -> Floats:
    """The energy takes the place of an MFCC's C0, and is an extra column of an fbank."""
    column = options.energy_column
    if column is None:
        return values
    others = np.delete(values, column, axis=1) if values.shape[1] == options.dim else values
    return np.insert(others, column, energy, axis=1)


def normalized(frames: Floats, options: FeatureType) -> Floats:
    if not options.normalize_utterance or len(frames) == 0:
        return frames
    return (frames - frames.mean(axis=0)) / options.divisor(unbiased_variance(frames))


def unbiased_variance(frames: Floats) -> Floats:
    """That of a single frame is 0."""
    return frames.var(axis=0, ddof=min(len(frames) - 1, 1))


def stacked(frames: Floats, options: FeatureType) -> Floats:
    rows = np.arange(options.num_rows(len(frames)))
    numbers = options.row_start(rows)[:, None] + np.arange(options.stack_frames)
    values = frames[numbers.clip(0, len(frames) - 1)]
    if not options.stack_centered:
        values[numbers >= len(frames)] = 0
    return values.reshape(len(rows), options.dim)
