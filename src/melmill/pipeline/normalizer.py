"""CMVN and then deltas, for batches and for utterances too long for one."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.base import Stopwatch
from melmill.features.ragged import Ragged
from melmill.pipeline.engine import Engine
from melmill.store import Rows, ShardReader
from melmill.store.index import damaged
from melmill.store.rows import CHUNK_FRAMES, Matrices, chunks

Stats = NDArray[np.float64]


def moments_of_long(rows: Rows, engine: Engine) -> Stats:
    def moments(chunk: NDArray[Any]) -> Stats:
        result = engine.transfers.download(engine.frontend.moments(engine.transfers.upload(chunk)))
        engine.transfers.wait()
        return result[0]

    total = np.zeros((2, rows[:1].shape[1] + 1))
    for chunk in chunks(rows):
        total += engine.transfers.retry(moments, chunk)
    return total


class Normalizer:
    def __init__(
        self, engine: Engine, global_stats: Stats | None, speaker_stats: Stats | None
    ) -> None:
        """`speaker_stats` has a matrix for each row of the shard."""
        self._engine, self._settings, self._transfers = engine, engine.settings, engine.transfers
        self._global_stats, self._speaker_stats = global_stats, speaker_stats

    def batch(self, features: Ragged, rows: NDArray[np.int64]) -> Matrices:
        """The values arrive after `wait`."""
        return self._engine.codec.encode(rows, self._apply(features, self._priors(rows)))

    def long(self, raw: Rows, row: int) -> Matrices:
        """Normalizes each slice when it is asked for."""
        priors = self._priors(np.array([row]))
        if self._settings.cmvn.mode == "utterance":
            priors = moments_of_long(raw, self._engine)[None]
        return self._engine.codec.encode_long(row, _Normalized(self, raw, priors))

    def stored(self, shard: ShardReader, clock: Stopwatch) -> Generator[list[Matrices], None, None]:
        """The batches of a raw shard, which is checked as it is read."""
        frames = self._transfers.batch_values // max(shard.dim, self._settings.features.hop)
        return self._engine.threads.chain(
            partial(self._stored, shard, clock), shard.batches(frames), 1
        )

    def _stored(
        self, shard: ShardReader, clock: Stopwatch, rows: list[int]
    ) -> Iterator[list[Matrices]]:
        transfers, placement = self._transfers, shard.index.placement

        def compute(some: Sequence[int]) -> list[Matrices]:
            rows = np.array(some)
            with clock("read"):
                features, raw = self._engine.codec.decode(shard, rows)
            with clock("compute"):
                try:
                    result = self.batch(features, rows)
                finally:  # damage is the likelier cause of any error
                    transfers.wait()
                    if (raw.checksums() != placement["checksum"][rows]).any():
                        raise damaged(shard.path, "differs from what was written")
            return [result]

        if len(shard[rows[0]]) > CHUNK_FRAMES:  # which then comes alone
            with clock("read"):
                long = shard.checked(rows[0])
            yield [self.long(long, rows[0])]
        else:
            yield transfers.retry_in_halves(compute, rows)

    def slice(self, raw: Rows, where: slice, priors: Stats | None) -> NDArray[Any]:
        """Frames further off than the margin have no say, so they are left out."""
        first, stop, _ = where.indices(len(raw))
        lead = min(first, self._settings.reach)
        wider = raw[first - lead : stop + self._settings.reach]
        return self._transfers.retry(self._round_trip, wider, priors)[lead : lead + stop - first]

    def _round_trip(self, frames: NDArray[Any], priors: Stats | None) -> NDArray[Any]:
        result = self._apply(self._transfers.upload(frames), priors)
        values = self._transfers.download(self._transfers.cast(result, self._settings.dtype).data)
        self._transfers.wait()
        return values

    def _priors(self, rows: NDArray[np.int64]) -> Stats | None:
        return None if self._speaker_stats is None else self._speaker_stats[rows]

    def _apply(self, features: Ragged, priors: Stats | None) -> Ragged:
        settings, frontend = self._settings, self._engine.frontend
        result = frontend.normalize(features, settings.cmvn, self._global_stats, priors)
        return frontend.deltas(result, settings.deltas) if settings.deltas.order else result


class _Normalized:
    def __init__(self, normalizer: Normalizer, raw: Rows, priors: Stats | None) -> None:
        self._normalizer, self._raw, self._priors = normalizer, raw, priors

    def __len__(self) -> int:
        return len(self._raw)

    def __getitem__(self, where: slice, /) -> NDArray[Any]:
        return self._normalizer.slice(self._raw, where, self._priors)
