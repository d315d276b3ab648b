"""Names everything after what it depends on. This decides what a change recomputes."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from itertools import product, starmap
from pathlib import Path

import numpy as np

from melmill import version
from melmill.files import digest, read_json
from melmill.layout import KALDI, LILCOM, NORMALIZED, REPORT_FILES, Layout
from melmill.plan import Group, Inventory, Plan, Shard
from melmill.settings import Settings
from melmill.store import cmvn_files, kaldi_directory, kaldi_matrix

log = logging.getLogger(__name__)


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
    deliverables = {
        "publish_stats": [layout.cmvn(file) for file in (*cmvn_files.ENCODERS, cmvn_files.OPTIONS)]
    }
    if settings.needs_speaker_stats:
        receipts["speaker_stats"] = digest([shard.name(NORMALIZED) for shard in shards])
    if settings.shuffled:
        receipts["check_joins"] = digest([shard.group.spans for shard in shards], settings.shuffled)
    for rule, content, files in _listings(settings, layout, shards):
        receipts[rule] = digest(release, str(layout.root.resolve()), content)
        deliverables[rule] = files
    validations = [shard.validation for shard in shards]
    report = digest(receipts, validations, inventory.filtered, settings.max_rejected)
    receipts |= {"report": report, "verdict": report}
    deliverables["report"] = [layout.report(file) for file in REPORT_FILES]

    relative = {
        rule: [str(path.relative_to(layout.root)) for path in paths]
        for rule, paths in deliverables.items()
    }
    return Plan(layout, settings, inventory, shards, stats, frozen, receipts, relative)


def _listings(
    settings: Settings, layout: Layout, shards: list[Shard]
) -> Iterator[tuple[str, object, list[Path]]]:
    """The rules that write text and paths, each with what it depends on and its files."""
    copies, splits = settings.copies, [*settings.corpus, *settings.shuffled]
    naming = settings.name, settings.shuffled, settings.shuffle_seed if settings.shuffled else None
    content = {copy: [(s.name(copy), s.group.listing) for s in shards] for copy in copies}
    for copy in copies:
        files = [layout.manifest(copy, settings.name, split) for split in splits]
        yield f"publish_{copy}", (content[copy], naming), files
    if KALDI in settings.export:
        folders = starmap(layout.kaldi_directory, product(copies, settings.corpus))
        yield "export_kaldi", content, [d / file for d in folders for file in kaldi_directory.FILES]
    if LILCOM in settings.export:
        files = [layout.manifest(c, settings.name, s, LILCOM) for c, s in product(copies, splits)]
        yield "export_lilcom", (content, naming), files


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
    _warn_of_other_options(path, settings)
    if previous and layout.stats(previous.stats).exists():
        used = kaldi_matrix.parse(layout.stats(previous.stats).read_bytes())
        if np.array_equal(used, matrix) or np.array_equal(cmvn_files.floored(used), matrix):
            return used.tolist(), previous.stats
    return matrix.tolist(), digest(matrix.tolist())


def _warn_of_other_options(stats: Path, settings: Settings) -> None:
    try:
        theirs = dict(read_json(stats.with_name(cmvn_files.OPTIONS)))
    except (OSError, ValueError, TypeError):
        return  # statistics from another program come without their options
    differences = [
        f"{name} was {theirs[name]} and is {value}"
        for name, value in asdict(settings.features).items()
        if name != "seed" and theirs.get(name, value) != value
    ]
    if differences:
        log.warning(
            "%s was taken from other features, and may not fit these: %s. "
            "Remove cmvn.stats to gather new statistics.",
            stats,
            ", ".join(differences),
        )
