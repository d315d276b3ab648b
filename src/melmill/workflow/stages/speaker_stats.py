"""For each utterance, the statistics of its speaker, so that shards can be normalized apart."""

import tempfile
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from melmill.base import atomic, chunked, text_bytes
from melmill.config import NORMALIZED, RAW
from melmill.store import read_arrays, read_listing
from melmill.workflow.stages.job import Job

_ROWS_AT_ONCE = 4096


def run(job: Job) -> None:
    for split in job.settings.corpus:
        _write_split(job, split)
    job.layout.speakers_ready.touch()


def _write_split(job: Job, split: str) -> None:
    layout, shards = job.layout, job.plan.shards_of(split)
    bounds = np.cumsum([0, *(shard.group.utterances for shard in shards)]).tolist()
    shape = bounds[-1], 2, job.settings.features.dim + 1
    with tempfile.TemporaryFile(dir=layout.state) as scratch:
        stats = np.memmap(scratch, np.float64, "w+", shape=shape)
        speakers = defaultdict(list)
        for shard, first in zip(shards, bounds, strict=False):
            (moments,) = read_arrays(layout.index(RAW, shard.raw), "utterance_moments")
            stats[first : first + len(moments)] = moments
            for row, _, utterance in read_listing(layout.listing(shard.group.listing)):
                # As in Kaldi, an utterance without a speaker is its own.
                speaker = first + row if utterance.speaker is None else utterance.speaker
                speakers[speaker].append((text_bytes(utterance.id), first + row))

        for utterances in speakers.values():
            rows = [row for _, row in sorted(utterances)]
            total = replace_by_running_sum(stats, rows)
            if job.settings.cmvn.mode == "speaker":
                stats[rows] = total

        for shard, first in zip(shards, bounds, strict=False):
            path = layout.speaker_stats(shard.name(NORMALIZED))
            with atomic(path) as file:
                np.save(file, stats[first : first + shard.group.utterances])
            job.written.append(path)


def replace_by_running_sum(stats: NDArray[Any], rows: list[int]) -> NDArray[Any]:
    """Each of `rows` becomes the sum of those before it. Returns the sum of all."""
    total = np.zeros(stats.shape[1:])
    for chunk in chunked(rows, _ROWS_AT_ONCE):
        sums = np.cumsum(np.concatenate([total[None], stats[chunk]]), axis=0)
        stats[chunk], total = sums[:-1], sums[-1]
    return total
