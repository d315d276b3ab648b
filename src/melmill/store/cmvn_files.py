"""The global statistics, in the file that each toolkit reads."""

import io
import json
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from melmill.store import kaldi_matrix, torch_file

KALDI = "global_cmvn.stats"
OPTIONS = "features.json"
"""The feature options, since statistics fit only the features that they were taken from."""

VARIANCE_FLOOR = 1e-8
"""The toolkits' own floors, 1e-20 or none, blow a constant bin's rounding errors up."""

Stats = NDArray[np.float64]


def floored(stats: Stats) -> Stats:
    """With the sums of squares of constant bins raised to the floor. Others stay exact."""
    mean, variance = _mean_and_variance(stats)
    constant = np.flatnonzero(variance < 0.999 * VARIANCE_FLOOR)  # so that flooring twice is once
    result = stats.copy()
    result[1, constant] = stats[0, -1] * (mean[constant] ** 2 + VARIANCE_FLOOR)
    return result


def _mean_and_variance(stats: Stats) -> tuple[Stats, Stats]:
    """Without any frames, those that leave features as they are."""
    count, dim = stats[0, -1], stats.shape[1] - 1
    if not count:
        return np.zeros(dim), np.ones(dim)
    mean, mean_square = stats[:, :-1] / count
    return mean, mean_square - mean**2


def _lhotse(stats: Stats) -> bytes:
    mean, variance = _mean_and_variance(stats)
    return torch_file.to_bytes({"norm_means": mean, "norm_stds": np.sqrt(variance)})


def _wenet(stats: Stats) -> bytes:
    sums, squares = stats[:, :-1].tolist()
    fields = {"mean_stat": sums, "var_stat": squares, "frame_num": _count(stats)}
    return json.dumps(fields).encode() + b"\n"


def _espnet(stats: Stats) -> bytes:
    np.savez(file := io.BytesIO(), count=_count(stats), sum=stats[0, :-1], sum_square=stats[1, :-1])
    return file.getvalue()


def _fairseq(stats: Stats) -> bytes:
    mean, variance = _mean_and_variance(stats)
    np.savez(file := io.BytesIO(), mean=mean.astype("<f4"), std=np.sqrt(variance).astype("<f4"))
    return file.getvalue()


def _funasr(stats: Stats) -> bytes:
    mean, variance = _mean_and_variance(stats)
    shift, scale = (" ".join(map(repr, values.tolist())) for values in (-mean, variance**-0.5))
    sizes = f"{len(mean)} {len(mean)}"
    return (
        f"<Nnet>\n<Splice> {sizes}\n[ 0 ]\n"
        f"<AddShift> {sizes}\n<LearnRateCoef> 0 [ {shift} ]\n"
        f"<Rescale> {sizes}\n<LearnRateCoef> 0 [ {scale} ]\n</Nnet>\n"
    ).encode()


def _count(stats: Stats) -> float:
    """Whole, unless the statistics were given and are weighted."""
    count = float(stats[0, -1])
    return int(count) if count.is_integer() else count


ENCODERS: dict[str, Callable[[Stats], bytes]] = {
    KALDI: kaldi_matrix.to_binary,
    "global_mvn.pt": _lhotse,
    "global_cmvn": _wenet,
    "feats_stats.npz": _espnet,
    "gcmvn.npz": _fairseq,
    "am.mvn": _funasr,
}
"""Each takes statistics that have been `floored`."""
