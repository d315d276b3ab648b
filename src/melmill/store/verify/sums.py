"""Holds the statistics to the moments in the raw shards' indexes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from xxhash import xxh3_64_intdigest

from melmill.base import map_in_processes, text_bytes
from melmill.config import NORMALIZED, RAW
from melmill.store import cmvn_files, kaldi_matrix
from melmill.store.index import read_arrays
from melmill.store.layout import Layout
from melmill.store.listing import read_listing
from melmill.store.plan import Plan, Shard
from melmill.store.statistics import summed

_ROUNDING = 1e-9  # of float64 sums in another order


def of_corpus(plan: Plan) -> Iterator[str]:
    path, expected = plan.layout.stats(plan.stats), summed(plan)
    source = "what cmvn.stats gave" if plan.frozen_stats else "the sum of the shards' moments"
    if not np.array_equal(kaldi_matrix.parse(path.read_bytes()), expected, equal_nan=True):
        yield f"{path} does not hold {source}"


def published(plan: Plan) -> Iterator[str]:
    """Kaldi's file stands for all: one job wrote them from one matrix, as its receipt attests."""
    path, source = plan.layout.cmvn(cmvn_files.KALDI), plan.layout.stats(plan.stats)
    found, gathered = (kaldi_matrix.parse(file.read_bytes()) for file in (path, source))
    if not np.array_equal(found, cmvn_files.floored(gathered), equal_nan=True):
        yield f"{path} and the files beside it do not hold the statistics of {source}"


def of_speakers(plan: Plan, threads: int) -> Iterator[str]:
    """Each matrix stands as one number, its sum of squares, so that millions fit in memory."""
    for split in plan.settings.corpus:
        tables = map_in_processes(partial(_speakers, plan.layout), plan.shards_of(split), threads)
        table = pd.concat(tables, ignore_index=True).sort_values(["stored", "own"])
        own = table.groupby("speaker")["own"]
        if plan.settings.cmvn.mode == "speaker":
            found, expected = table["stored"], own.transform("sum")
        else:  # it holds the sum of the speaker's earlier utterances, and so sorts them
            found, expected = table["stored"] + table["own"], own.cumsum()
        if not np.allclose(found, expected, rtol=_ROUNDING, atol=0):
            yield (
                f"{plan.layout.speakers_ready.parent} does not hold the sums of the shards' "
                f"moments for the speakers of '{split}'"
            )


def _speakers(layout: Layout, shard: Shard) -> pd.DataFrame:
    utterances = (entry.utterance for entry in read_listing(layout.listing(shard.group.listing)))
    # As in Kaldi, an utterance without a speaker is its own.
    names = (f"id {u.id}" if u.speaker is None else f"speaker {u.speaker}" for u in utterances)
    (own,) = read_arrays(layout.index(RAW, shard.raw), "utterance_moments")
    stored = np.load(layout.speaker_stats(shard.name(NORMALIZED)), mmap_mode="r")
    speakers = np.fromiter(map(xxh3_64_intdigest, map(text_bytes, names)), np.uint64)
    return pd.DataFrame(
        {"speaker": speakers, "own": own[:, 1].sum(axis=1), "stored": stored[:, 1].sum(axis=1)}
    )
