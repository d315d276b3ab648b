"""Where everything lies in an output folder. Any name may be a Snakemake wildcard."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from melmill.config import NORMALIZED, RAW, Settings

SHARD_RULES = {RAW: "extract", NORMALIZED: "normalize"}
REPORT_FILES = ("report.json", "rejected.tsv", "utterances.tsv.gz", "index.html")

DIGEST_PATTERN = "[0-9a-f]" * 16
SHARD_PATTERN = f"*-{DIGEST_PATTERN}"


@dataclass(frozen=True)
class Layout:
    root: Path

    def resolved(self) -> "Layout":
        """With absolute paths, for files that name others."""
        return Layout(self.root.resolve())

    def matching(self, pattern: Path) -> Iterator[Path]:
        """The files that fit one of the paths below, given a glob for a name."""
        return self.root.glob(str(pattern.relative_to(self.root)))

    def manifest(self, copy: str, name: str, split: str, export: str | None = None) -> Path:
        folder = self.export(export) if export else self.root
        return folder / copy / f"{name}_cuts_{split}.jsonl.gz"

    def manifests(
        self, settings: Settings, copies: list[str], export: str | None = None
    ) -> list[Path]:
        splits = settings.manifests
        return [self.manifest(c, settings.name, split, export) for c in copies for split in splits]

    def shard(self, copy: str, shard: str) -> Path:
        return self.root / copy / "shards" / f"{shard}.h5"

    def index(self, copy: str, shard: str) -> Path:
        return self.root / copy / "shards" / f"{shard}.npz"

    def export(self, export: str) -> Path:
        return self.root / "export" / export

    def archive(self, export: str, shard: str, suffix: str) -> Path:
        return self.export(export) / "shards" / f"{shard}.{suffix}"

    def archive_keys(self, export: str, shard: str) -> Path:
        """Where each row lies in the archive, one a line. A rejected row's line is empty."""
        return self.archive(export, shard, "keys")

    def cmvn(self, file: str) -> Path:
        return self.root / "cmvn" / file

    def report(self, file: str) -> Path:
        return self.root / "report" / file

    def log(self, rule: str, name: str = "all") -> Path:
        return self.root / "logs" / rule / f"{name}.log"

    def folders(self) -> list[Path]:
        """All that melmill writes, apart from logs. The output may hold other things too."""
        return [self.root / name for name in (RAW, NORMALIZED, "cmvn", "report", "export", "state")]

    @property
    def state(self) -> Path:
        """What lets a later run pick up from this one."""
        return self.root / "state"

    @property
    def plan(self) -> Path:
        return self.state / "plan.json"

    def earlier_plan(self, number: str) -> Path:
        return self.state / "plans" / f"{number}.json"

    def earlier_plans(self) -> Iterator[Path]:
        return self.matching(self.earlier_plan("[0-9]" * 6))

    def listing(self, name: str, suffix: str = "jsonl") -> Path:
        return self.state / "listings" / f"{name}.{suffix}"

    def fingerprints(self, shard: str) -> Path:
        return self.state / "fingerprints" / f"{shard}.npy"

    def stats(self, name: str) -> Path:
        return self.state / "stats" / f"{name}.stats"

    @property
    def subsets(self) -> Path:
        return self.state / "subsets.npy"

    def speaker_stats(self, shard: str) -> Path:
        return self.state / "speakers" / f"{shard}.npy"

    @property
    def speakers_ready(self) -> Path:
        """Orders normalization after the speakers' statistics, under a name that never changes."""
        return self.state / "speakers" / "ready"

    @property
    def receipts(self) -> Path:
        return self.state / "receipts"

    def receipt(self, rule: str, name: str) -> Path:
        """A job's last output: it is done exactly when this exists."""
        return self.receipts / rule / f"{name}.json"

    @staticmethod
    def of_receipt(receipt: Path) -> tuple["Layout", str, str]:
        """The inverse of `receipt`."""
        return Layout(receipt.parents[3]), receipt.parent.name, receipt.stem

    def progress(self, rule: str, name: str) -> Path:
        return self.state / "progress" / f"{rule}-{name}"

    def lock(self, name: str) -> Path:
        return self.state / "locks" / name
