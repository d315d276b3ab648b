"""The plan: which shards an output consists of, and the names of everything made from them.

A name is a digest of all that its file depends on. So a file that exists is up to date, whatever
has happened to modification times or to Snakemake's own records.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from melmill.base import Json, read_json, write_json
from melmill.config import NORMALIZED, RAW, Settings
from melmill.errors import MelmillError
from melmill.store.layout import SHARD_RULES, Layout
from melmill.version import FORMAT_VERSION

JobId = tuple[str, str]
"""Its rule and name."""


@dataclass(frozen=True)
class Group:
    """The utterances of one shard, before any option is applied to them."""

    split: str
    stem: str
    """What its shards' names begin with: the split's name when they were first made."""
    utterances: int
    seconds: float
    """An estimate, from manifests and headers."""
    spans: str
    """A digest of the ids, and of which part of its recording each stands for."""
    audio: str
    """`spans`, or a digest of it if that name has stood for other content of the recordings."""
    listing: str
    """The file that lists the utterances, with their paths and text."""
    speakers: str
    """A digest of every utterance, in any shard, that shares a speaker with one of these."""
    named_speakers: int
    """How many of the utterances have a speaker."""
    signature: int
    """The sizes and times of the audio files, which show cheaply that none has changed."""
    host: str = ""
    """The listing of a larger split's shard, among whose audio this one's lies in a gzip file."""


@dataclass(frozen=True)
class Inventory:
    """The corpus, divided into groups."""

    groups: list[Group]
    filtered: dict[str, dict[str, tuple[int, float]]]
    """By split and reason, the utterances and seconds that the split's settings left out."""
    request: str
    """A digest of the settings that the corpus was read with."""
    watched: str
    """The file that lists the manifests and folders that were read."""
    signature: int
    accounts: dict[str, Json] = field(default_factory=dict)
    """By split, how its listing was understood and what is in doubt."""


@dataclass(frozen=True)
class Shard:
    group: Group
    raw: str
    normalized: str | None
    validation: str

    def name(self, copy: str) -> str:
        name = self.raw if copy == RAW else self.normalized
        if name is None:
            raise ValueError(f"{self.raw} has no normalized copy")
        return name

    def job(self, copy: str) -> JobId:
        return SHARD_RULES[copy], self.name(copy)

    def copy_named(self, name: str) -> str:
        return RAW if name == self.raw else NORMALIZED

    def spot_checks(self) -> NDArray[np.int64]:
        """The rows in a seeded random order. Validation recomputes the first few."""
        seed = int(self.group.spans[:8], 16)
        return np.random.RandomState(seed).permutation(self.group.utterances)


@dataclass(frozen=True)
class Plan:
    layout: Layout
    settings: Settings
    inventory: Inventory
    shards: list[Shard]
    stats: str
    frozen_stats: list[list[float]] | None
    """The matrix of `cmvn.stats`, kept here in case that file is one that the run rewrites."""
    receipts: dict[str, str]
    """For each rule that runs once, the name of the receipt that shows it to be up to date."""
    deliverables: dict[str, list[str]]
    """The files of fixed name that those rules write, relative to the output."""
    archive_suffixes: dict[str, str] = field(
        default_factory=lambda: {"kaldi": "ark", "lilcom": "lca"}
    )
    """By export. The default is for plans that were stored without them."""

    def shard(self, name: str) -> Shard:
        """By its raw, normalized or validation name."""
        if name not in self._by_name:
            raise MelmillError(
                f"{name} is no longer in {self.layout.plan}. Run the workflow again."
            )
        return self._by_name[name]

    def of_shard(self, name: str) -> Self:
        """Without the other shards, and so small enough to send to a process with each task."""
        inventory = replace(self.inventory, groups=[self.shard(name).group])
        return replace(self, shards=[self.shard(name)], inventory=inventory)

    def shards_of(self, *splits: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.group.split in splits]

    def companies(self, rule: str, names: list[str]) -> list[list[str]]:
        """The shards that a job takes in turn, since they share what it inflates: a host first."""
        reads_audio = rule == "extract" or (rule == "normalize" and not self.settings.keep_raw)
        found = defaultdict[str, list[str]](list)
        for name in names:
            group = self.shard(name).group
            own = found[(group.host or group.listing) if reads_audio else name]
            own.insert(len(own) if group.host else 0, name)
        return list(found.values())

    def receipt(self, rule: str) -> Path:
        return self.layout.receipt(rule, self.receipts[rule])

    def outputs(self, rule: str, name: str = "") -> list[Path]:
        """A job's files, other than its receipt."""
        for copy, shard_rule in SHARD_RULES.items():
            if rule == shard_rule:
                return [self.layout.shard(copy, name), self.layout.index(copy, name)]
        for export, suffix in self.archive_suffixes.items():
            if rule == f"export_{suffix}":
                return [self.layout.archive(export, name, end) for end in (suffix, "keys")]
        if rule == "stats":
            return [self.layout.stats(name)]
        return [self.layout.root / path for path in self.deliverables.get(rule, [])]

    def jobs(self) -> list[JobId]:
        """The rule and name of every job."""
        return [
            *(("extract", shard.raw) for shard in self.shards),
            ("stats", self.stats),
            *(("normalize", shard.normalized) for shard in self.shards if shard.normalized),
            *(("validate", shard.validation) for shard in self.shards),
            *(job for export in self.settings.export for job in self.archive_jobs(export)),
            *self.receipts.items(),
        ]

    def archive_jobs(self, export: str) -> list[JobId]:
        """An archive has the name of the shard that it copies."""
        names = (shard.name(copy) for copy in self.settings.copies for shard in self.shards)
        return [(f"export_{self.archive_suffixes[export]}", name) for name in names]

    def is_of_a_shard(self, rule: str) -> bool:
        return rule != "stats" and rule not in self.receipts

    def files(self, rule: str, name: str) -> list[Path]:
        return [*self.outputs(rule, name), self.layout.receipt(rule, name)]

    def is_done(self, rule: str, name: str) -> bool:
        return all(path.exists() for path in self.files(rule, name))

    @cached_property
    def _by_name(self) -> dict[str | None, Shard]:
        return {n: s for s in self.shards for n in (s.raw, s.normalized, s.validation)}

    def archive(self) -> None:
        """Keep it for `earlier_plans`."""
        last = max((int(path.stem) for path in self.layout.earlier_plans()), default=0)
        self.save(self.layout.earlier_plan(f"{last + 1:06}"))

    def save(self, path: Path | None = None) -> None:
        stored = asdict(self)
        del stored["layout"]
        for shard in stored["shards"]:
            del shard["group"]  # the inventory has them, in the same order
        write_json(
            path or self.layout.plan, {"format_version": self.settings.format_version} | stored
        )

    @classmethod
    def load(cls, layout: Layout, path: Path | None = None) -> Self:
        try:
            return cls._from_json(layout, read_json(path or layout.plan))
        except (FileNotFoundError, NotADirectoryError):
            raise MelmillError(
                f"{layout.root} is no melmill output: {layout.plan} is missing. "
                "Name the folder that the config calls 'output'."
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise MelmillError(
                f"{layout.plan} is damaged ({error}). Delete it and run the workflow again."
            ) from None

    @classmethod
    def _from_json(cls, layout: Layout, stored: Json) -> Self:
        check_format(stored.pop("format_version"), layout.plan)
        groups = [Group(**{"stem": g["split"]} | g) for g in stored["inventory"]["groups"]]
        nested: Json = {
            "settings": Settings.from_json(stored["settings"]),
            "inventory": Inventory(**stored["inventory"] | {"groups": groups}),
            "shards": [Shard(g, **s) for g, s in zip(groups, stored["shards"], strict=True)],
        }
        return cls(layout, **stored | nested)


def earlier_plans(layout: Layout) -> Iterator[Plan]:
    """The latest first. They only help to find shards again, so a damaged one is passed over."""
    for path in sorted(layout.earlier_plans(), reverse=True):
        with suppress(MelmillError):
            yield Plan.load(layout, path)


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise MelmillError(
            f"{path} has format version {version}, and this melmill reads up to "
            f"{FORMAT_VERSION}. Upgrade melmill."
        )
