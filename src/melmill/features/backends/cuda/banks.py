"""Mel filters as features.cu takes them: in groups, whose filters are padded to one width."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from melmill.features.types import FeatureType


class Banks(NamedTuple):
    """One for each VTLN factor. Bins and weights go by quads."""

    group_quads: tuple[int, ...]
    first_bins: NDArray[np.int32]
    """By bank and filter."""
    weights: NDArray[np.float32]
    """By bank, quad of any group, filter of that group, and bin of the quad."""
    used_bins: int


def grouped(options: FeatureType, warps: tuple[float, ...], size: int) -> Banks:
    dense = np.stack([options.mel_bank(warp).T for warp in warps]).astype(np.float32)
    banks, filters, bins = dense.shape
    dense = np.pad(dense, ((0, 0), (0, -filters % size), (0, -bins % 4)))
    quads = dense.reshape(banks, -1, size, dense.shape[2] // 4, 4)
    is_live, count = np.count_nonzero(quads, axis=-1) > 0, quads.shape[-2]
    firsts = is_live.argmax(axis=-1)
    spans = np.where(is_live.any(axis=-1), count - is_live[..., ::-1].argmax(axis=-1) - firsts, 1)
    widths = spans.max(axis=(0, 2))
    if warps != (options.vtln_warp,):  # so that few kernels serve all factors
        widths = np.minimum(widths + -widths % 4, count)
    firsts = np.minimum(firsts, count - widths[:, None])
    weights = [
        np.take_along_axis(
            quads[:, group], (firsts[:, group, :, None] + range(width))[..., None], 2
        )
        for group, width in enumerate(widths)
    ]
    return Banks(
        tuple(widths.tolist()),
        (4 * firsts).reshape(banks, -1)[:, :filters].astype(np.int32),
        np.concatenate(weights, axis=2).swapaxes(1, 2),
        4 * int((firsts + widths[:, None]).max()),
    )
