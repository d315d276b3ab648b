"""A shard's utterances as Lhotse cuts."""

from collections.abc import Iterator

from melmill.audio import AudioInfo
from melmill.layout import RAW, Layout
from melmill.plan import Shard
from melmill.records import Json
from melmill.settings import Settings
from melmill.store.archives import read_keys
from melmill.store.cuts import cut, feature_type
from melmill.store.index import Index
from melmill.store.listing import Entry, read_listing

_INFO = ["source_rate", "source_channels", "source_samples", "codec", "portable"]


def shard_cuts(
    layout: Layout, settings: Settings, copy: str, shard: Shard, export: str | None = None
) -> Iterator[tuple[Entry, Json]]:
    """With `export`, their features are those of its `lilcom_chunky` archive."""
    options = settings.features
    raw = Index.load(layout.index(RAW, shard.raw))
    frames, samples = raw.placement["frames"].tolist(), raw.audio["samples"].tolist()
    infos = raw.audio[_INFO].tolist()
    name, absolute = shard.name(copy), layout.resolved()
    keys = read_keys(layout, export, name) if export else range(len(frames))
    stored = {
        "type": feature_type(options, copy),
        "num_features": settings.dim(copy),
        "storage_type": "lilcom_chunky" if export else "numpy_hdf5",
        "storage_path": str(
            absolute.archive(export, name) if export else absolute.shard(copy, name)
        ),
    }
    for entry in read_listing(layout.listing(shard.group.listing)):
        row = entry.row
        if frames[row]:
            own = stored | {"storage_key": str(keys[row]), "num_frames": frames[row]}
            yield entry, cut(entry.utterance, AudioInfo(*infos[row]), samples[row], options, own)
