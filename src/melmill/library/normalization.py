"""The normalization of an output, whatever its mode."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.errors import ArgumentError, NotFoundError, require
from melmill.features.frontend import Frontend, Stats
from melmill.features.ragged import Ragged
from melmill.library.arguments import PathLike
from melmill.library.normalizing import Normalizing
from melmill.library.output import finished_plan
from melmill.store import statistics
from melmill.store.locator import Locator


class Normalization(Normalizing):
    """All that takes an output's raw features to its normalized ones: any CMVN, and deltas.

    >>> raw = melmill.FeatureDataset("results/demo", copy="raw")["austen-0870"].features
    >>> melmill.Normalization("results/demo")(raw).values.shape
    torch.Size([1, 710, 80])
    """

    def __init__(self, output: PathLike) -> None:
        self._plan = plan = finished_plan(output)
        require(plan.settings.normalizes, f"{output} has the CMVN mode 'none'. Use it as it is.")
        self._global_stats = statistics.global_stats(plan)
        self._dtype = getattr(torch, plan.settings.dtype)
        self._locators: dict[str, Locator] = {}

    def speaker_stats(self, ids: Sequence[str], split: str = "train") -> NDArray[np.float64] | None:
        """Those that the output's own utterances were normalized with, if it uses speakers."""
        plan, splits = self._plan, self._plan.settings.splits_of(str(split))
        if not (isinstance(ids, list | tuple) and all(isinstance(name, str) for name in ids)):
            raise ArgumentError(f"ids must be a list of strings, not {type(ids).__name__}.")
        require(
            bool(splits), f"There is no split '{split}'. Choose from: {plan.settings.manifests}."
        )
        if not plan.settings.needs_speaker_stats:
            return None
        return np.array([self._of_utterance(name, splits) for name in ids])

    def _of_utterance(self, name: str, splits: list[str]) -> NDArray[np.float64]:
        for split in splits:
            if split not in self._locators:
                self._locators[split] = Locator(self._plan, split)
            if found := self._locators[split].find(name):
                stats = statistics.speaker_stats(self._plan, found[0])
                assert stats is not None
                return np.array(stats[found[1]])
        raise NotFoundError(
            f"'{name}' is not in {' or '.join(splits)} of {self._plan.layout.root}."
        )

    def _apply(self, frontend: Frontend, batch: Ragged, speaker_stats: Stats | None) -> Ragged:
        settings, mode = self._plan.settings, self._plan.settings.cmvn.mode
        if speaker_stats is None:
            require(mode != "speaker", "The CMVN mode 'speaker' needs speaker_stats. Pass them.")
        else:
            require(
                mode in ("speaker", "online"), f"The CMVN mode '{mode}' takes no speaker_stats."
            )
        result = frontend.normalize(batch, settings.cmvn, self._global_stats, speaker_stats)
        return frontend.deltas(result, settings.deltas) if settings.deltas.order else result

    def _least_value(self) -> float:
        options = self._plan.settings.features
        is_floored = options.use_log_fbank and options.projection() is None
        return math.log(options.mel_floor) * options.log_scale * is_floored

    def _check_dim(self, dim: int) -> None:
        expected = self._plan.settings.features.dim
        require(dim == expected, f"The raw features have {expected} columns, not {dim}.")
