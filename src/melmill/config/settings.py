"""A run's configuration, checked and with every default filled in."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from melmill.audio.containers.remote import is_url
from melmill.base import Json
from melmill.config.subsets import Subset
from melmill.features.types import FeatureType, feature_type
from melmill.options import CmvnOptions, DeltaOptions

RAW, NORMALIZED = "raw", "normalized"
TICK_POWER = -5
"""Lhotse's default for lilcom, which moves a value by up to 1/64."""


@dataclass(frozen=True)
class Source:
    """A split: where it is listed, and how its listing is cut into utterances."""

    location: dict[str, Any]
    """Absolute paths: one or a list under `path`, or under `recordings` and `supervisions`."""
    channel: int
    speeds: list[float]
    per_supervision: bool = False
    window: float | None = None
    min_duration: float | None = None
    max_duration: float | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    """The listing's name for each meaning. None says that it has no such column."""
    time_unit: str | None = None
    root: str | None = None
    short_ids: bool = False
    speaker_pattern: str | None = None
    fraction: float = 1.0
    exclude: str | list[str] | None = None
    """A file of ids, or the ids."""

    @property
    def parts(self) -> list[dict[str, str]]:
        """The locations to read, one after another."""
        paths = self.location.get("path")
        return [{"path": path} for path in paths] if isinstance(paths, list) else [self.location]

    @property
    def paths(self) -> list[str]:
        return [path for part in self.parts for path in part.values()]


@dataclass(frozen=True)
class Settings:
    name: str
    output: str
    corpus: dict[str, Source]
    allow_commands: bool
    device: str
    shard_hours: float | None
    batch_minutes: float | None
    max_rejected: float
    keep_raw: bool
    features: FeatureType
    cmvn: CmvnOptions
    stats_from: list[str]
    stats: str | None
    use_speakers: bool
    deltas: DeltaOptions
    dtype: str
    validation_samples: int
    shuffled: dict[str, list[str]]
    shuffle_seed: int
    export: list[str]
    accept_vanished: bool = False
    storage_options: Json = field(default_factory=dict)
    compression: str = "none"
    tick_power: int = TICK_POWER
    subsets: dict[str, Subset] = field(default_factory=dict)

    @property
    def downloads(self) -> bool:
        """Whether any of the corpus lies at a URL."""
        places = (path for own in self.corpus.values() for path in [*own.paths, own.root or ""])
        return any(map(is_url, places))

    @property
    def is_compact(self) -> bool:
        return self.compression == "lilcom"

    @property
    def format_version(self) -> int:
        """The earliest that can hold the output."""
        return 2 if self.is_compact else 1

    @property
    def storage(self) -> str:
        """How a value is stored, in words. It is part of every shard's name."""
        return f"lilcom with tick_power {self.tick_power}" if self.is_compact else self.dtype

    @property
    def bytes_per_value(self) -> float:
        """With lilcom, that of speech: each halving of the tick adds a bit."""
        if self.is_compact:
            return max(0.92 + (TICK_POWER - self.tick_power) / 8, 0.2)
        return 2 if self.dtype == "float16" else 4

    @property
    def normalizes(self) -> bool:
        return self.cmvn.mode != "none"

    @property
    def copies(self) -> list[str]:
        """The sets of features that are published."""
        return [RAW] * self.keep_raw + [NORMALIZED] * self.normalizes

    @property
    def computed(self) -> list[str]:
        """Those that have shards. Unless it is published, the raw copy holds only a sample."""
        return [RAW] + [NORMALIZED] * self.normalizes

    @property
    def needs_global_stats(self) -> bool:
        return self.cmvn.mode in ("online", "global")

    @property
    def needs_speaker_stats(self) -> bool:
        return self.use_speakers or self.cmvn.mode == "speaker"

    @property
    def normalizes_at_once(self) -> bool:
        """Whether a shard can be normalized in the pass that extracts it."""
        waits = self.needs_speaker_stats or (self.needs_global_stats and self.stats is None)
        return self.normalizes and not waits

    @property
    def reach(self) -> int:
        """No normalized frame depends on a raw one further off, other than through statistics."""
        window = max(self.cmvn.cmn_window, self.cmvn.min_cmn_window)
        return window + self.deltas.order * self.deltas.window

    @property
    def manifests(self) -> list[str]:
        return [*self.corpus, *self.subsets, *self.shuffled]

    def lineage(self, *names: str) -> list[str]:
        """These splits, subsets and unions, and all that they are made from."""
        made_from = self.shuffled | {name: [own.source] for name, own in self.subsets.items()}
        return [own for name in names for own in (name, *self.lineage(*made_from.get(name, [])))]

    def splits_of(self, *names: str) -> list[str]:
        return [name for name in dict.fromkeys(self.lineage(*names)) if name in self.corpus]

    def dim(self, copy: str) -> int:
        return self.features.dim * (1 if copy == RAW else 1 + self.deltas.order)

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        nested: Json = {
            "corpus": {split: Source(**source) for split, source in stored["corpus"].items()},
            "features": feature_type(**stored["features"]),
            "cmvn": CmvnOptions(**stored["cmvn"]),
            "deltas": DeltaOptions(**stored["deltas"]),
            "subsets": {name: Subset(**own) for name, own in stored.get("subsets", {}).items()},
        }
        return cls(**stored | nested)
