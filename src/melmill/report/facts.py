"""Gathers report.json from the shards' indexes and the jobs' receipts, a shard at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from melmill.files import read_json
from melmill.layout import NORMALIZED, RAW
from melmill.plan import Plan
from melmill.records import Json
from melmill.report.checks import judge, verdict
from melmill.store import manifests
from melmill.store.index import Index
from melmill.version import FORMAT_VERSION, __version__


def gather(plan: Plan) -> Json:
    splits = {split: _split(plan, split) for split in plan.settings.corpus}
    validations = [read_json(plan.layout.receipt("validate", s.validation)) for s in plan.shards]
    checks = judge(plan.settings, splits, validations)
    return {
        "format_version": FORMAT_VERSION,
        "melmill": __version__,
        "verdict": verdict(checks),
        "checks": checks,
        "splits": splits,
        "agreement": _agreement(validations),
        "computed": _computed(plan),
        "shards": list(_shards(plan)),
        "config": plan.settings.to_json(),
    }


def _split(plan: Plan, split: str) -> Json:
    settings, layout = plan.settings, plan.layout
    counts: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    for shard in plan.shards_of(split):
        index = Index.load(layout.index(RAW, shard.raw))
        written = index.placement["frames"] > 0
        counts["listed"] += shard.group.utterances
        counts["utterances"] += int(written.sum())
        counts["frames"] += int(index.placement["frames"].sum())
        for column in ("samples", "clamped", "misdeclared"):
            counts[column] += int(index.audio[column][written].sum())
        rejected.update(rejection["reason"] for rejection in index.about["rejected"])
    filtered = {reason: count for reason, (count, _) in plan.inventory.filtered[split].items()}
    paths = {copy: layout.manifest(copy, settings.name, split) for copy in settings.copies}
    return {
        "input": counts["listed"] + sum(filtered.values()),
        "utterances": counts["utterances"],
        "rejected": rejected.total(),
        "filtered": sum(filtered.values()),
        "hours": counts["samples"] / settings.features.sample_rate / 3600,
        "frames": counts["frames"],
        "rejected_by_reason": rejected,
        "filtered_by_reason": filtered,
        "clamped": counts["clamped"],
        "misdeclared": counts["misdeclared"],
        "cuts": {copy: sum(1 for _ in manifests.read_lines(path)) for copy, path in paths.items()},
    }


def _agreement(validations: list[Json]) -> Json:
    worst: Json = defaultdict(lambda: defaultdict(float))
    for validation in validations:
        for copy, figures in validation.get("agreement", {}).items():
            for name, value in figures.items():
                worst[copy][name] = max(worst[copy][name], value)
    return worst


def _computed(plan: Plan) -> Json:
    """Which devices, backends and decoders did the work."""
    devices, backends = set(), defaultdict(set)
    decoded: Counter[str] = Counter()
    for shard in plan.shards:
        receipts = [read_json(plan.layout.receipt("extract", shard.raw))]
        decoded.update(receipts[0]["decoded"])
        if shard.normalized:
            receipts.append(read_json(plan.layout.receipt("normalize", shard.normalized)))
        for receipt in (receipt for receipt in receipts if "device" in receipt):
            devices.add(receipt["device"])
            for step, backend in receipt["backends"].items():
                backends[step].add(backend)
    steps = {step: sorted(used) for step, used in backends.items()}
    return {"devices": sorted(devices), "backends": steps, "decoded": decoded}


def _shards(plan: Plan) -> Iterator[Json]:
    layout = plan.layout
    for shard in plan.shards:
        about = Index.load(layout.index(RAW, shard.raw)).about
        yield {
            "split": shard.group.split,
            RAW: shard.raw,
            NORMALIZED: shard.normalized,
            "audio_fingerprint": about["audio"],
            **about["provenance"],
        }
