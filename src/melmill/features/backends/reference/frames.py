"""From features to their statistics, their normalized form and their deltas."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from melmill.features import filters
from melmill.features.filters import Floats
from melmill.options import CmvnOptions, DeltaOptions

_WINDOWS_AT_ONCE = 128


def moments(feats: ArrayLike) -> Floats:
    """Kaldi's layout: the sums and the count, above the sums of squares and a zero."""
    x = np.asarray(feats, np.float64)
    stats = np.zeros((2, x.shape[1] + 1))
    stats[0, :-1], stats[0, -1], stats[1, :-1] = x.sum(axis=0), len(x), np.square(x).sum(axis=0)
    return stats


def normalize(
    feats: ArrayLike,
    cmvn: CmvnOptions,
    global_stats: Floats | None = None,
    prior: Floats | None = None,
) -> Floats:
    """`prior` holds the speaker's earlier totals in online mode, and the statistics to apply in
    speaker and utterance mode. Utterance mode can do without."""
    x = np.asarray(feats, np.float64)
    if cmvn.mode == "none" or not cmvn.norm_means or len(x) == 0:
        return x.copy()
    mean, variance, _ = frame_statistics(x, cmvn, global_stats, prior)
    return standardize(x, cmvn, mean, variance)


def standardize(x: Floats, cmvn: CmvnOptions, mean: Floats, variance: Floats) -> Floats:
    result = x - mean
    if cmvn.norm_vars:
        result /= np.sqrt(np.maximum(variance, cmvn.variance_floor))
    result[:, cmvn.skip_dims] = x[:, cmvn.skip_dims]
    return result


def frame_statistics(
    x: Floats, cmvn: CmvnOptions, global_stats: Floats | None, prior: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """The mean, variance and count that normalize each frame. They broadcast against `x`."""
    if cmvn.mode in ("online", "sliding"):
        stats = _window_moments(x, *cmvn.window_bounds(np.arange(len(x)), len(x)))
        if cmvn.mode == "online":
            stats = _smoothed(stats, cmvn, global_stats, prior)
    elif cmvn.mode == "utterance" and prior is None:
        stats = moments(x)[None]
    else:
        stats = np.asarray(global_stats if cmvn.mode == "global" else prior)[None]
    count = stats[:, 0, -1:]
    mean = stats[:, 0, :-1] / count
    return mean, stats[:, 1, :-1] / count - np.square(mean), count


def deltas(feats: ArrayLike, options: DeltaOptions) -> Floats:
    return filtered(np.asarray(feats, np.float64), filters.delta_filters(options))


def filtered(x: Floats, rows: Floats) -> Floats:
    """Each row as a filter over time, side by side. Beyond the ends, the end frames repeat."""
    reach = rows.shape[1] // 2
    result = np.zeros((len(x), len(rows), x.shape[1]))
    for by, weights in enumerate(rows.T, -reach):
        result += weights[:, None] * x[np.clip(np.arange(len(x)) + by, 0, len(x) - 1), None]
    return result.reshape(len(x), len(rows) * x.shape[1])


def _window_moments(x: Floats, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> Floats:
    """`moments` of each window. A running sum would lose small values that follow large ones."""
    each = np.zeros((len(x), 2, x.shape[1] + 1))
    each[:, 0, :-1], each[:, 0, -1], each[:, 1, :-1] = x, 1, np.square(x)
    result = np.empty_like(each)
    for first in range(0, len(x), _WINDOWS_AT_ONCE):
        some = slice(first, first + _WINDOWS_AT_ONCE)
        frames = np.arange(starts[some].min(), ends[some].max())
        is_inside = (starts[some, None] <= frames) & (frames < ends[some, None])
        result[some] = np.tensordot(is_inside.astype(np.float64), each[frames], 1)
    return result


def _smoothed(
    windows: Floats, cmvn: CmvnOptions, global_stats: Floats | None, speaker: Floats | None
) -> Floats:
    """Fills short windows with the speaker's average frame, and then with the global one."""
    if global_stats is None:
        raise ValueError("Online CMVN needs global statistics.")
    if speaker is not None and speaker[0, -1] > 0:
        most = min(cmvn.speaker_frames, speaker[0, -1])
        frames = np.minimum(cmvn.cmn_window - windows[:, :1, -1:], most)
        windows = windows + frames / speaker[0, -1] * speaker
    frames = np.minimum(cmvn.cmn_window - windows[:, :1, -1:], cmvn.global_frames)
    return windows + frames / global_stats[0, -1] * global_stats
