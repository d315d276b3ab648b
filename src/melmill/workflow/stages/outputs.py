"""Opens a job's shard for writing, and puts its index beside it."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from melmill.base import Json
from melmill.config import NORMALIZED
from melmill.store import AUDIO, Index, stored_options
from melmill.store.shard_writer import ShardWriter
from melmill.workflow.stages.job import Job


def create_shard(job: Job, copy: str, path: Path) -> AbstractContextManager[ShardWriter]:
    settings = job.settings
    options = {"features": stored_options(settings.features)}
    if copy == NORMALIZED:
        options |= {
            "cmvn": stored_options(settings.cmvn),
            "deltas": stored_options(settings.deltas),
        }
    rows, dim = job.shard.group.utterances, settings.dim(copy)
    return ShardWriter.create(path, rows, dim, settings.dtype, options, job.clock)


def save_normalized_index(writer: ShardWriter, provenance: Json, path: Path) -> None:
    about = writer.about | {"provenance": provenance}
    Index(about, writer.placement, np.empty((2, 0)), np.empty(0, AUDIO)).save(path)


def ahead_of_time(path: Path) -> Path:
    """Where extraction leaves a normalized file that it could make in passing."""
    return path.with_name(f"{path.name}.ready")
