"""Names everything after what it depends on. This decides what a change recomputes."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from melmill import version
from melmill.files import digest
from melmill.layout import NORMALIZED, Layout
from melmill.plan import Group, Inventory, Plan, Shard
from melmill.report import REPORT_FILES
from melmill.settings import Settings
from melmill.store import cmvn_files, kaldi_matrix


def make_plan(
    settings: Settings, layout: Layout, inventory: Inventory, previous: Plan | None
) -> Plan:
    raw = [_raw_name(group, settings) for group in inventory.groups]
    if settings.stats is None:
        frozen = None
        pairs = zip(inventory.groups, raw, strict=True)
        stats = digest([name for group, name in pairs if group.split in settings.stats_from])
    else:
        frozen, stats = _frozen(Path(settings.stats), settings, layout, previous)
    shards = [_shard(*pair, stats, settings) for pair in zip(inventory.groups, raw, strict=True)]

    release = version.__version__, version.FORMAT_VERSION
    receipts = {"publish_stats": digest(release, stats, asdict(settings.features))}
    deliverables = {"publish_stats": [layout.cmvn(file) for file in cmvn_files.ENCODERS]}
    if settings.needs_speaker_stats:
        receipts["speaker_stats"] = digest([shard.name(NORMALIZED) for shard in shards])
    for copy in settings.copies:
        content = [(shard.name(copy), shard.group.listing) for shard in shards]
        where = str(layout.root.resolve()), settings.name
        shuffled = settings.shuffled, settings.shuffle_seed if settings.shuffled else None
        receipts[f"publish_{copy}"] = digest(release, content, where, shuffled)
        deliverables[f"publish_{copy}"] = [
            layout.manifest(copy, settings.name, split)
            for split in (*settings.corpus, *settings.shuffled)
        ]
    validations = [shard.validation for shard in shards]
    report = digest(receipts, validations, inventory.filtered, settings.max_rejected)
    receipts |= {"report": report, "verdict": report}
    deliverables["report"] = [layout.report(file) for file in REPORT_FILES]

    relative = {
        rule: [str(path.relative_to(layout.root)) for path in paths]
        for rule, paths in deliverables.items()
    }
    return Plan(layout, settings, inventory, shards, stats, frozen, receipts, relative)


def _raw_name(group: Group, settings: Settings) -> str:
    kept = settings.keep_raw or settings.validation_samples
    options = version.ALGORITHM_VERSION, asdict(settings.features), settings.dtype, kept
    return f"{group.split}-{digest(group.audio, options)}"


def _shard(group: Group, raw: str, stats: str, settings: Settings) -> Shard:
    normalized = None
    if settings.normalizes:
        needs = (
            stats if settings.needs_global_stats else None,
            group.speakers if settings.needs_speaker_stats else None,
        )
        normalized = f"{raw}-{digest(needs, asdict(settings.cmvn), asdict(settings.deltas))}"
    return Shard(group, raw, normalized, f"{normalized or raw}-{settings.validation_samples}")


def _frozen(
    path: Path, settings: Settings, layout: Layout, previous: Plan | None
) -> tuple[list[list[float]], str]:
    """The given statistics and their name, which is the previous one if they are the same."""
    own = path.resolve() == layout.cmvn(cmvn_files.KALDI).resolve()
    if own and not path.exists() and previous and previous.frozen_stats:
        return previous.frozen_stats, previous.stats  # killed while writing them again
    matrix = kaldi_matrix.read_stats(path, settings.features.dim)
    if previous and layout.stats(previous.stats).exists():
        used = kaldi_matrix.parse(layout.stats(previous.stats).read_bytes())
        if np.array_equal(used, matrix):
            return matrix.tolist(), previous.stats
    return matrix.tolist(), digest(matrix.tolist())
