"""CMVN and then deltas, for batches and for utterances too long for one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.base import Stopwatch
from melmill.config import Settings
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.pipeline.transfers import Transfers
from melmill.store import Rows, ShardReader, damaged
from melmill.store.rows import CHUNK_FRAMES, checksum_of, chunks

Stats = NDArray[np.float64]


def moments_of_long(rows: Rows, frontend: Frontend, transfers: Transfers) -> Stats:
    def moments(chunk: NDArray[Any]) -> Stats:
        batch = transfers.upload([chunk.astype(np.float32, copy=False)])
        return frontend.moments(batch)[0].cpu().numpy()

    total = np.zeros((2, rows[:1].shape[1] + 1))
    for chunk in chunks(rows):
        total += transfers.retry(moments, chunk)
    return total


class Normalizer:
    def __init__(
        self,
        settings: Settings,
        frontend: Frontend,
        transfers: Transfers,
        global_stats: Stats | None,
        speaker_stats: Stats | None,
    ) -> None:
        """`speaker_stats` has a matrix for each row of the shard."""
        self._settings, self._frontend, self._transfers = settings, frontend, transfers
        self._global_stats, self._speaker_stats = global_stats, speaker_stats

    def batch(self, features: Ragged, rows: Sequence[int]) -> Ragged:
        if self._settings.cmvn.mode == "utterance":
            return self._apply(features, self._frontend.moments(features))
        return self._apply(features, self._priors(rows))

    def long(self, raw: Rows, row: int) -> Rows:
        """Normalizes each slice when it is asked for."""
        priors = self._priors([row])
        if self._settings.cmvn.mode == "utterance":
            priors = moments_of_long(raw, self._frontend, self._transfers)[None]
        return _Normalized(self, raw, priors)

    def stored(
        self, shard: ShardReader, rows: list[int], clock: Stopwatch
    ) -> Iterator[list[tuple[int, Rows]]]:
        """Normalize one long utterance of a raw shard, or several others, if they are intact."""
        transfers, placement = self._transfers, shard.index.placement
        transfers.enter()

        def check(rows: list[int], raw: Sequence[Rows]) -> None:
            if list(map(checksum_of, raw)) != placement["checksum"][rows].tolist():
                raise damaged(shard.path, "differs from what was written")

        def compute(rows: list[int]) -> list[tuple[int, Rows]]:
            frames = placement["frames"][rows]
            with clock("read"):
                staged = transfers.staging((int(frames.sum()), shard.dim), shard.dtype)
                shard.read_into(staged.numpy(), rows)
            with clock("compute"):
                sent = Ragged.packed(transfers.send(staged), frames)
                raw = transfers.with_checksums(staged.numpy(), sent)
                result = self.batch(replace(sent, data=sent.data.float()), rows)
                values = transfers.download_items(result, self._settings.dtype)
                transfers.wait()
            check(rows, raw)
            return list(zip(rows, values, strict=True))

        if len(shard[rows[0]]) > CHUNK_FRAMES:
            with clock("read"):
                check(rows, [shard[row] for row in rows])
            yield [(row, self.long(shard[row], row)) for row in rows]
        else:
            yield transfers.retry_in_halves(compute, rows)

    def slice(self, raw: Rows, where: slice, priors: Stats | None) -> NDArray[Any]:
        """Frames further off than the margin have no say, so they are left out."""
        settings = self._settings
        first, stop, _ = where.indices(len(raw))
        lead = min(first, settings.reach)
        self._transfers.enter()
        wider = raw[first - lead : stop + settings.reach].astype(np.float32, copy=False)
        return self._transfers.retry(self._round_trip, wider, priors)[lead : lead + stop - first]

    def _round_trip(self, frames: NDArray[Any], priors: Stats | None) -> NDArray[Any]:
        result = self._apply(self._transfers.upload([frames]), priors)
        values = self._transfers.download(result.data.to(getattr(torch, self._settings.dtype)))
        self._transfers.wait()
        return values

    def _priors(self, rows: Sequence[int]) -> Stats | None:
        return None if self._speaker_stats is None else self._speaker_stats[list(rows)]

    def _apply(self, features: Ragged, priors: Any) -> Ragged:
        settings = self._settings
        result = self._frontend.normalize(features, settings.cmvn, self._global_stats, priors)
        return self._frontend.deltas(result, settings.deltas) if settings.deltas.order else result


class _Normalized:
    def __init__(self, normalizer: Normalizer, raw: Rows, priors: Stats | None) -> None:
        self._normalizer, self._raw, self._priors = normalizer, raw, priors

    def __len__(self) -> int:
        return len(self._raw)

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        return self._normalizer.slice(self._raw, where, self._priors)
