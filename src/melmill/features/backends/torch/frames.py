"""Moments, CMVN and deltas."""

import torch

from melmill.features import filters
from melmill.features.ragged import BLOCK_FRAMES, Ragged
from melmill.options import CmvnOptions, DeltaOptions


def moments(features: Ragged) -> torch.Tensor:
    dim = features.data.shape[1]
    result = features.data.new_zeros((len(features), 2, dim + 1), dtype=torch.float64)
    if result.is_cpu:
        from melmill.features.backends.numba.frames import add_moments

        add_moments(features, result.numpy())
        return result
    for item, stats in zip(features, result, strict=True):
        stats[0, dim].fill_(len(item))
        for block in item.split(BLOCK_FRAMES):
            values = block.double()
            stats[0, :dim] += values.sum(dim=0)
            stats[1, :dim] += values.square_().sum(dim=0)
    return result


def normalize(
    features: Ragged,
    cmvn: CmvnOptions,
    global_stats: torch.Tensor | None,
    priors: torch.Tensor | None,
) -> torch.Tensor:
    result = features.data.new_empty(int(features.lengths.sum()), features.data.shape[1])
    places = Ragged.packed(result, features.lengths)
    for index, (item, place) in enumerate(zip(features, places, strict=True)):
        prior = None if priors is None else priors[index]
        for first in range(0, len(item), BLOCK_FRAMES):
            block = slice(first, min(first + BLOCK_FRAMES, len(item)))
            sums, count = _statistics(item, block, cmvn, global_stats, prior)
            # In this order, a constant column gives exactly zero.
            values = item[block].double().mul_(count).sub_(sums[0]).div_(count)
            if cmvn.norm_vars:
                variance = (sums[1] / count).sub_((sums[0] / count).square_())
                values /= variance.clamp_(min=cmvn.variance_floor).sqrt_()
            place[block] = values
        for column in cmvn.skip_dims:
            place[:, column] = item[:, column]
    return result


def deltas(features: Ragged, options: DeltaOptions) -> torch.Tensor:
    rows = filters.delta_filters(options).tolist()
    reach = options.order * options.window
    result = features.data.new_zeros(int(features.lengths.sum()), len(rows), features.data.shape[1])
    for item, place in zip(features, Ragged.packed(result, features.lengths), strict=True):
        if len(item) == 0:
            continue
        padded = torch.cat([item[:1].expand(reach, -1), item, item[-1:].expand(reach, -1)])
        for order, row in enumerate(rows):
            for tap, weight in enumerate(row):
                if weight:
                    place[:, order].add_(weight * padded[tap : tap + len(item)])
    return result.flatten(1)


def _statistics(
    item: torch.Tensor,
    block: slice,
    cmvn: CmvnOptions,
    global_stats: torch.Tensor | None,
    prior: torch.Tensor | None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Sums of shape (1 or 2, frames, dim) and counts of shape (frames, 1), or what broadcasts."""
    if cmvn.mode not in ("online", "sliding"):
        stats = global_stats if cmvn.mode == "global" else prior
        assert stats is not None
        return stats[:, None, :-1], stats[0, -1]

    sums, count = _window_sums(item, block, cmvn)
    short = max(cmvn.cmn_window - 1 - block.start, 0) if cmvn.mode == "online" else 0
    for stats, most in ((prior, cmvn.speaker_frames), (global_stats, cmvn.global_frames)):
        if stats is None or not short:
            continue
        borrowed = (cmvn.cmn_window - count[:short]).clamp_(0, most)
        if stats is prior:
            borrowed = borrowed.minimum(stats[0, -1])
        average = stats[: len(sums), None, :-1] / stats[0, -1].clamp(min=1e-300)
        sums[:, :short] += borrowed * average
        count[:short] += borrowed
    return sums, count


def _window_sums(
    item: torch.Tensor, block: slice, cmvn: CmvnOptions
) -> tuple[torch.Tensor, torch.Tensor]:
    starts, ends = cmvn.window_bounds(torch.arange(block.start, block.stop), len(item))
    low, high = int(starts[0]), int(ends[-1])
    running = item.new_zeros(
        (1 + cmvn.norm_vars, 1 + high - low, item.shape[1]), dtype=torch.float64
    )
    running[:, 1:] = item[low:high]
    running[1:].square_()
    running.cumsum_(dim=1)
    starts, ends = (starts - low).to(item.device), (ends - low).to(item.device)
    sums = running.index_select(1, ends).sub_(running.index_select(1, starts))
    return sums, (ends - starts).double()[:, None]
