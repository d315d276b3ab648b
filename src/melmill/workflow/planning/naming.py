"""Names everything after what it depends on. This decides what a change recomputes."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from melmill import version
from melmill.base import digest
from melmill.config import NORMALIZED, Settings
from melmill.store import Group, Layout, Plan, Shard, cmvn_files, stored_options
from melmill.store.exports import chosen_exports
from melmill.store.layout import REPORT_FILES
from melmill.store.plan import Inventory
from melmill.workflow.planning.frozen import frozen_stats


def make_plan(
    settings: Settings, layout: Layout, inventory: Inventory, previous: Plan | None
) -> Plan:
    if settings.subsets:
        from melmill.report import subsets

        subsets.check(settings)
    raw = [raw_name(group.stem, group.audio, settings) for group in inventory.groups]
    if settings.stats is None:
        frozen = None
        stats = _stats_name(settings, list(zip(inventory.groups, raw, strict=True)))
    else:
        frozen, stats = frozen_stats(Path(settings.stats), settings, layout, previous)
    shards = [_shard(*pair, stats, settings) for pair in zip(inventory.groups, raw, strict=True)]

    release = version.__version__, settings.format_version
    receipts = {"publish_stats": digest(release, stats, stored_options(settings.features))}
    deliverables = {
        "publish_stats": [layout.cmvn(file) for file in (*cmvn_files.ENCODERS, cmvn_files.OPTIONS)]
    }
    if settings.needs_speaker_stats:
        receipts["speaker_stats"] = digest([shard.name(NORMALIZED) for shard in shards])
    if settings.shuffled:
        ids = [g.spans if g.stem == g.split else (g.split, g.spans) for g in inventory.groups]
        receipts["check_joins"] = digest(ids, {n: settings.splits_of(n) for n in settings.shuffled})
    chosen = []
    if settings.subsets:
        listed = [(shard.raw, shard.group.listing) for shard in shards]
        definitions = [(name, asdict(subset)) for name, subset in settings.subsets.items()]
        receipts["subsets"] = digest(release, listed, definitions, settings.shuffled)
        deliverables["subsets"], chosen = [layout.subsets], [receipts["subsets"]]
    for rule, content, files in _listings(settings, layout, shards):
        receipts[rule] = digest(release, str(layout.root.resolve()), content, *chosen)
        deliverables[rule] = files
    validations = [shard.validation for shard in shards]
    report = digest(
        receipts, validations, inventory.filtered, settings.max_rejected, inventory.accounts
    )
    receipts |= {"report": report, "verdict": report}
    deliverables["report"] = [layout.report(file) for file in REPORT_FILES]

    relative = {
        rule: [str(path.relative_to(layout.root)) for path in paths]
        for rule, paths in deliverables.items()
    }
    suffixes = {export.name: export.suffix for export in chosen_exports(settings)}
    return Plan(layout, settings, inventory, shards, stats, frozen, receipts, relative, suffixes)


def _stats_name(settings: Settings, raw: list[tuple[Group, str]]) -> str:
    """A subset counts with no more than it reads, since every normalized shard follows."""
    lineage = settings.lineage(*settings.stats_from)
    own = [(group, name) for group, name in raw if group.split in lineage]
    if not (used := [settings.subsets[name] for name in lineage if name in settings.subsets]):
        return digest([name for _, name in own])
    from melmill.report import subsets

    read = raw if any(map(subsets.reads_other_splits, used)) else own
    labelled = own if any(subsets.reads_labels(subset, settings) for subset in used) else []
    return digest(
        [(group.split, name) for group, name in read],
        [group.listing for group, _ in labelled],
        [_definition(settings, name) for name in settings.stats_from],
    )


def _definition(settings: Settings, name: str) -> object:
    """Without the names of subsets and unions, which may change freely."""
    if subset := settings.subsets.get(name):
        return asdict(subset) | {"source": _definition(settings, subset.source)}
    return [_definition(settings, part) for part in settings.shuffled.get(name, [])] or name


def _listings(
    settings: Settings, layout: Layout, shards: list[Shard]
) -> Iterator[tuple[str, object, list[Path]]]:
    """The rules that write text and paths, each with what it depends on and its files."""
    naming = settings.name, settings.shuffled, settings.shuffle_seed if settings.shuffled else None
    content = {copy: [(s.name(copy), s.group.listing) for s in shards] for copy in settings.copies}
    for copy in settings.copies:
        yield f"publish_{copy}", (content[copy], naming), layout.manifests(settings, [copy])
    for export in chosen_exports(settings):
        depends_on = (content, naming) if export.has_manifests else content
        yield export.rules[1], depends_on, export.files(layout, settings)


def raw_options(settings: Settings) -> object:
    """All that a raw shard depends on, other than its audio."""
    kept = settings.keep_raw or settings.validation_samples
    return version.ALGORITHM_VERSION, stored_options(settings.features), settings.storage, kept


def raw_name(stem: str, audio: str, settings: Settings) -> str:
    return f"{stem}-{digest(audio, raw_options(settings))}"


def _shard(group: Group, raw: str, stats: str, settings: Settings) -> Shard:
    normalized = None
    if settings.normalizes:
        needs = (
            stats if settings.needs_global_stats else None,
            group.speakers if settings.needs_speaker_stats else None,
        )
        normalized = (
            f"{raw}-{digest(needs, stored_options(settings.cmvn), stored_options(settings.deltas))}"
        )
    return Shard(group, raw, normalized, f"{normalized or raw}-{settings.validation_samples}")


def column_digest(column: NDArray[np.uint64]) -> str:
    return xxh3_64_hexdigest(column.astype("<u8").tobytes())
