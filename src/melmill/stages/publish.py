"""The Lhotse manifests of the raw or the normalized features."""

from functools import partial

from melmill.layout import Layout
from melmill.parallel import chunked, map_in_processes
from melmill.plan import Shard
from melmill.settings import Settings
from melmill.stages.job import Job
from melmill.store import manifests
from melmill.store.published import shard_cuts

_CUTS_PER_PART = 10_000


def run(job: Job) -> None:
    write_manifests(job, job.rule.removeprefix("publish_"))


def write_manifests(job: Job, copy: str, export: str | None = None) -> None:
    """They point into the shards or, with `export`, into its archives."""
    plan, settings = job.plan, job.settings
    path = partial(job.layout.manifest, copy, settings.name, export=export)
    compress = partial(_compressed, job.layout, settings, copy, export)
    for split in settings.corpus:
        parts = map_in_processes(compress, plan.shards_of(split), job.threads)
        manifests.write_parts(path(split), parts)
    for name, splits in settings.shuffled.items():
        lines = sum(shard.group.utterances for shard in plan.shards_of(*splits))
        sources = [path(split) for split in splits]
        manifests.write_shuffled(path(name), sources, lines, settings.shuffle_seed)


def _compressed(
    layout: Layout, settings: Settings, copy: str, export: str | None, shard: Shard
) -> bytes:
    cuts = (cut for _, cut in shard_cuts(layout, settings, copy, shard, export))
    parts = [manifests.compress(chunk) for chunk in chunked(cuts, _CUTS_PER_PART)]
    return b"".join(parts or [manifests.compress([])])
