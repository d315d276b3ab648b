"""What a type of features does to an utterance's frames together."""

import torch

from melmill.features.backends.torch.blocks import signals
from melmill.features.ragged import Excerpts, Ragged
from melmill.features.types import FeatureType


def floored(frames: Ragged, options: FeatureType) -> torch.Tensor:
    items = (options.finish(item, item.max()) for item in frames if len(item))
    return torch.cat([frames.data[:0], *items])


def rows(frames: Excerpts, options: FeatureType) -> torch.Tensor:
    result = frames.held.data.new_empty(int(frames.counts.sum()), options.dim)
    for _, signal in signals(frames, result):
        values = signal.held
        if options.stack_frames > 1:
            wanted = signal.first + torch.arange(len(signal.outputs), device=result.device)
            within = torch.arange(options.stack_frames, device=result.device)
            numbers = (options.row_start(wanted)[:, None] + within).flatten()
            values = values.index_select(0, numbers.clamp(0, signal.total - 1) - signal.origin)
            if not options.stack_centered:
                values.masked_fill_(numbers[:, None] >= signal.total, 0)
        else:
            values = values[signal.first - signal.origin :][: len(signal.outputs)]
        signal.outputs.copy_(values.view_as(signal.outputs))
    return result


def normalized(frames: torch.Tensor, moments: torch.Tensor, options: FeatureType) -> torch.Tensor:
    (sums, squares), count = moments[:, :-1], moments[0, -1]
    mean = sums / count
    variance = (squares - sums * mean).clamp_(min=0) / (count - 1).clamp_(min=1)
    return frames.double().sub_(mean).div_(options.divisor(variance)).float()
