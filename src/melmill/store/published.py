"""The Lhotse manifests of an output."""

from collections.abc import Iterator
from functools import partial

from melmill.audio import AudioInfo
from melmill.base import Json, chunked, map_in_processes
from melmill.config import RAW
from melmill.store import manifests
from melmill.store.cuts import cut
from melmill.store.index import SOURCE, Index
from melmill.store.listing import read_listing
from melmill.store.plan import Plan, Shard

_CUTS_PER_PART = 10_000


def write_manifests(
    plan: Plan,
    copies: list[str],
    threads: int,
    export: str | None = None,
    reader: str = "numpy_hdf5",
) -> None:
    """They point into the shards or, with `export`, into its archives."""
    settings = plan.settings
    for copy in copies:
        path = partial(plan.layout.manifest, copy, settings.name, export=export)
        compress = partial(_compressed, plan, copy, export, reader)
        for split in settings.corpus:
            parts = map_in_processes(compress, plan.shards_of(split), threads)
            manifests.write_parts(path(split), parts)
        for name, splits in settings.shuffled.items():
            lines = sum(shard.group.utterances for shard in plan.shards_of(*splits))
            sources = [path(split) for split in splits]
            manifests.write_shuffled(path(name), sources, lines, settings.shuffle_seed)


def _compressed(plan: Plan, copy: str, export: str | None, reader: str, shard: Shard) -> bytes:
    cuts = _cuts(plan, copy, export, reader, shard)
    parts = [manifests.compress(chunk) for chunk in chunked(cuts, _CUTS_PER_PART)]
    return b"".join(parts or [manifests.compress([])])


def _cuts(plan: Plan, copy: str, export: str | None, reader: str, shard: Shard) -> Iterator[Json]:
    layout, options = plan.layout, plan.settings.features
    raw = Index.load(layout.index(RAW, shard.raw))
    frames, samples = raw.placement["frames"].tolist(), raw.audio["samples"].tolist()
    infos = raw.audio[SOURCE].tolist()
    path, keys = plan.stored_at(layout.resolved(), shard.name(copy), export)
    stored = {
        # Lhotse refuses to mix a type that it does not know, as it should normalized features.
        "type": options.lhotse_type if copy == RAW else f"melmill-normalized-{options.type}",
        "num_features": plan.settings.dim(copy),
        "storage_type": reader,
        "storage_path": str(path),
    }
    for row, _, utterance in read_listing(layout.listing(shard.group.listing)):
        if frames[row]:
            own = stored | {"storage_key": keys[row], "num_frames": frames[row]}
            yield cut(utterance, AudioInfo(*infos[row]), samples[row], options, own)
