"""What the classes that normalize have in common: the batches that they take."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, overload

import torch

from melmill.errors import ArgumentError, require
from melmill.features.frontend import Frontend, Stats
from melmill.features.ragged import Ragged
from melmill.library.arguments import as_floats
from melmill.library.batch import FRAMES, Batch, Items, Lengths, as_batch, as_frames

_BELOW_ANY_FLOOR = -20
"""Lhotse pads with -23.03, and a little more where it has mixed. Silence gives -15.94."""


class Normalizing(ABC):
    _dtype: torch.dtype

    @overload
    def __call__(self, features: torch.Tensor, *, supervision_segments: Any) -> torch.Tensor: ...

    @overload
    def __call__(
        self, features: Items, lengths: Lengths | None = None, *, speaker_stats: Stats | None = None
    ) -> Batch: ...

    def __call__(
        self,
        features: Any,
        lengths: Lengths | None = None,
        *,
        speaker_stats: Stats | None = None,
        supervision_segments: Any = None,
    ) -> Batch | torch.Tensor:
        """Normalizes items of shape (frames, dim), in tensors or NumPy arrays of floats.

        `speaker_stats` has a matrix for each item: the sum of `stats` over its speaker's earlier
        utterances or, in the mode `speaker`, over all of them.

        Lhotse passes `supervision_segments` to its `input_transforms`, and gets a tensor back.
        """
        if supervision_segments is not None:
            require(
                lengths is None and speaker_stats is None,
                "With supervision_segments, give neither lengths nor speaker_stats.",
            )
            if not isinstance(supervision_segments, torch.Tensor):
                raise ArgumentError("supervision_segments must be a tensor, as Lhotse passes it.")
            require(
                self._least_value() > _BELOW_ANY_FLOOR,
                "Silence in these features cannot be told from Lhotse's padding. "
                "Pass the batch with its lengths, outside `input_transforms`.",
            )
            return self._between_padding(features)
        frontend, batch = self._gather(features, lengths)
        if not isinstance(speaker_stats, torch.Tensor | None):
            speaker_stats = as_floats("speaker_stats", speaker_stats)
        return as_batch(self._apply(frontend, batch, speaker_stats), self._dtype)

    def stats(self, features: Items, lengths: Lengths | None = None) -> torch.Tensor:
        """Each item's statistics in Kaldi's layout: float64, of shape (items, 2, dim + 1)."""
        frontend, batch = self._gather(features, lengths)
        return frontend.moments(batch)

    @abstractmethod
    def _apply(self, frontend: Frontend, batch: Ragged, speaker_stats: Stats | None) -> Ragged: ...

    @abstractmethod
    def _check_dim(self, dim: int) -> None: ...

    def _least_value(self) -> float:
        """What silence gives, as far as that is known."""
        return 0.0

    def _gather(self, features: Items, lengths: Lengths | None) -> tuple[Frontend, Ragged]:
        frontend, batch = FRAMES.gather(as_frames(features), lengths)
        self._check_dim(batch.data.shape[1])
        return frontend, replace(batch, data=batch.data.float())

    def _between_padding(self, padded: torch.Tensor) -> torch.Tensor:
        """Each stretch of real frames is an utterance, and the padding becomes zero.

        Supervisions cannot tell where those are: they need not cover their cuts.
        """
        FRAMES.check(padded, batched=True)
        is_real = (padded > _BELOW_ANY_FLOOR).any(dim=2)
        edges = torch.nn.functional.pad(is_real.int(), (1, 1)).diff().nonzero().tolist()
        places = [
            (item, slice(a, b)) for (item, a), (_, b) in zip(edges[::2], edges[1::2], strict=True)
        ]
        values, lengths = self([padded[place] for place in places] or [padded[0, :0]])
        result = padded.new_zeros((*is_real.shape, values.shape[2]))
        for place, own, frames in zip(places, values, lengths.tolist(), strict=False):
            result[place] = own[:frames]
        return result
