"""How far a right float32 result may lie from the reference. docs/numerics.md gives the reasons."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from melmill.features import filters
from melmill.features.backends.reference import audio, frames
from melmill.features.filters import Floats
from melmill.features.types import FeatureType
from melmill.features.types.base import FFT_NOISE, FLOAT32_EPSILON, LOG_MEL
from melmill.options import CmvnOptions, DeltaOptions

SAMPLE_NOISE = 8 * FLOAT32_EPSILON
"""In every sample, as a share of its size: what resampling and pre-emphasis may round away."""
CMVN = 2e-5
RUNNING_SUM_NOISE = 32 * 2.0**-53
RUNNING_SUM_FRAMES = 2048
"""No backend carries a running sum further than this beyond one window."""


def features_with_allowance(
    x: ArrayLike,
    options: FeatureType,
    key: int = 0,
    warp: float | None = None,
    original: ArrayLike | None = None,
) -> tuple[Floats, Floats]:
    """`reference.features`, and the error allowed in each value, for any signal.

    If `x` was resampled, `original` is the same stretch of audio before that: sound that the
    resampler removed still leaves its rounding errors behind.
    """
    values, allowance = _framewise(audio.as_samples(x), options.framewise, key, warp, original)
    if options.normalize_utterance and len(values):
        allowance = _normalized_allowance(values, allowance, options)
    return audio.stacked(audio.normalized(values, options), options), audio.stacked(
        allowance, options
    )


def scaled_to_fit(
    values: Floats, allowance: Floats, found: Floats, rows: int, options: FeatureType
) -> tuple[Floats, Floats]:
    """For the start of a normalized utterance of so many `rows`, whose statistics are not at hand.

    Each column of the unnormalized `values` gets the shift and scale that suit `found` best.
    """
    weights = (allowance + 1e-30) ** -2.0
    centred = values - np.average(values, axis=0, weights=weights)
    spread = np.maximum((weights * centred**2).sum(axis=0), 1)
    middle = np.average(found, axis=0, weights=weights)
    scale = np.maximum((weights * centred * (found - middle)).sum(axis=0) / spread, 0)
    least_variance = values.var(axis=0) * len(values) / (2 * rows * options.stack_shift)
    return middle + scale * centred, 2 * allowance / options.divisor(least_variance)


def normalized_with_allowance(
    feats: ArrayLike,
    cmvn: CmvnOptions,
    global_stats: Floats | None = None,
    prior: Floats | None = None,
) -> tuple[Floats, Floats]:
    """`reference.normalize` of the same float32 features, and the error allowed in each value."""
    x = np.asarray(feats, np.float64)
    if cmvn.mode == "none" or not cmvn.norm_means or len(x) == 0:
        return x, CMVN + FLOAT32_EPSILON * np.abs(x)
    mean, variance, count = frames.frame_statistics(x, cmvn, global_stats, prior)
    expected = frames.standardize(x, cmvn, mean, variance)
    allowance = CMVN + FLOAT32_EPSILON * np.abs(expected)

    # Where a window is all but constant, its variance is float64's rounding noise.
    share = RUNNING_SUM_NOISE * (1 + RUNNING_SUM_FRAMES / count)
    peak = np.abs(x).max(axis=0)
    if not cmvn.norm_vars:
        return expected, allowance + share * peak
    least, usual = (
        np.maximum(v, cmvn.variance_floor) for v in (variance - share * peak**2, variance)
    )
    deviation = np.abs(x - mean)
    noise = (deviation + share * peak) / np.sqrt(least) - deviation / np.sqrt(usual)
    noise[:, cmvn.skip_dims] = 0
    return expected, allowance + noise


def deltas_with_allowance(
    feats: ArrayLike, options: DeltaOptions, allowance: ArrayLike = 0.0
) -> tuple[Floats, Floats]:
    """`reference.deltas`, and the error allowed when `feats` may be off by `allowance`."""
    x = np.asarray(feats, np.float64)
    weights = np.abs(filters.delta_filters(options))
    error = np.asarray(allowance) + weights.shape[1] * FLOAT32_EPSILON * np.abs(x)
    return frames.deltas(x, options), frames.filtered(error, weights)


def _framewise(
    samples: Floats, options: FeatureType, key: int, warp: float | None, original: ArrayLike | None
) -> tuple[Floats, Floats]:
    analysis = audio.analyse(samples, options, key)
    expected = audio.framewise(analysis, options, warp)
    if len(expected) == 0:
        return expected, np.zeros_like(expected)

    _, raw, centred, windowed, spectrum = analysis
    sizes = np.abs(audio.raw_frames(samples, options, key) if options.preemphasize_signal else raw)
    if original is not None:
        loudness = _loudness(audio.as_samples(original), len(samples))
        sizes = np.maximum(sizes, audio.raw_frames(loudness, options, key))

    allowance = options.allowance(_mel_allowance(spectrum, sizes, options, options.mel_bank(warp)))
    if options.dynamic_range:  # the floor is as uncertain as the largest value
        allowance = np.maximum(allowance, allowance.flat[expected.argmax()])
    amplitude = np.linalg.norm(centred if options.raw_energy else windowed, axis=1)
    noise = 2 * SAMPLE_NOISE * np.linalg.norm(sizes, axis=1)
    in_energy = LOG_MEL + _swing(_floored_log(2, options.least_energy), amplitude, noise)
    return expected, audio.with_energy(allowance, in_energy, options)


def _mel_allowance(spectrum: Floats, sizes: Floats, options: FeatureType, bank: Floats) -> Floats:
    amplitude = np.sqrt(audio.through_bank(spectrum**2, bank))
    width = np.sqrt(bank.sum(axis=0))

    # Rounding in the samples is white; rounding in their mean has the spectrum of the window.
    white = np.linalg.norm(sizes * options.window_weights(), axis=1)[:, None] * width
    constant = audio.emphasize_and_window(np.ones((1, options.window)), options)
    of_constant = np.sqrt(audio.through_bank(audio.magnitudes(constant, options) ** 2, bank))
    offset = sizes.mean(axis=1)[:, None] * of_constant
    # A tone outside the band reaches no filter, but its rounding errors do.
    loudest_bin = spectrum.max(axis=1, keepdims=True)
    loudest = np.maximum(amplitude.max(axis=1, keepdims=True), loudest_bin * np.sqrt(bank.max()))
    noise = np.maximum(FFT_NOISE * loudest, SAMPLE_NOISE * np.hypot(white, offset))

    exponent = 2
    if not options.use_power:
        amplitude = audio.through_bank(audio.levels(spectrum, options), bank)
        exponent, noise = 1, noise * width
    if options.use_log_fbank:
        log = _floored_log(exponent, options.mel_floor, options.log_offset)
        return LOG_MEL + _swing(log, amplitude, noise)
    return LOG_MEL * amplitude**exponent + _swing(lambda a: a**exponent, amplitude, noise)


def _normalized_allowance(values: Floats, allowance: Floats, options: FeatureType) -> Floats:
    """The errors move each value, its column's mean, and its column's deviation."""
    variance = audio.unbiased_variance(values)
    doubt = np.sqrt(np.square(allowance).sum(axis=0) / max(len(values) - 1, 1))
    least = options.divisor(np.maximum(np.sqrt(variance) - doubt, 0) ** 2)
    distance = np.abs(values - values.mean(axis=0))
    farthest = (distance + allowance + allowance.mean(axis=0)) / least
    return farthest - distance / options.divisor(variance) + FLOAT32_EPSILON * farthest


def _floored_log(exponent: int, floor: float, offset: float = 0) -> Callable[[Floats], Floats]:
    return lambda amplitude: np.log(np.maximum(amplitude**exponent + offset, floor))


def _swing(rising: Callable[[Floats], Floats], amplitude: Floats, noise: Floats) -> Floats:
    """How far a rising function of an amplitude can move when noise is added to the signal."""
    lowest, highest = rising(np.maximum(amplitude - noise, 0)), rising(amplitude + noise)
    return np.maximum(highest - rising(amplitude), rising(amplitude) - lowest)


def _loudness(original: Floats, length: int) -> Floats:
    """The size of the original's samples, at each of `length` even steps through it."""
    if len(original) == 0:
        return np.zeros(length)
    return np.maximum.reduceat(np.abs(original), np.arange(length) * len(original) // length)
