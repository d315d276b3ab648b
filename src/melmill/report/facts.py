"""report.json: everything that the page says, as data."""

import platform
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from melmill.base import Json
from melmill.config import NORMALIZED, RAW
from melmill.report import cases, timing
from melmill.report.checks import judge, judge_listings, verdict
from melmill.report.corpus_summary import CorpusSummary
from melmill.report.quality.measures import LEAST_DEVIATION, mean_and_deviation
from melmill.report.quality_checks import judge_quality
from melmill.report.totals import DURATION_EDGES, Case, Totals, by_speaker
from melmill.store import Plan
from melmill.store.index import read_receipt
from melmill.store.provenance import rule_graph
from melmill.version import __version__

_NAMED_SPEAKERS = 12
_SPEAKER_QUANTILES = 100
_CPU_BACKEND = "numba+torch"  # the CPU has one backend, in which the two share the work


def gather(summary: CorpusSummary) -> tuple[Json, list[Case]]:
    """The facts, and the utterances behind their `worst_cases`."""
    plan, receipts = summary.plan, _receipts(summary.plan)
    splits = {split: _split(summary, split) for split in plan.settings.corpus}
    damaged = [
        {"shard": shard.name(copy), "copy": copy, "why": why}
        for shard, summarized in zip(plan.shards, summary.shards, strict=True)
        for copy, why in summarized.damage.items()
    ]
    subsets = {
        name: receipt["subsets"][name] | {"cuts": summary.cuts[name]}
        for receipt in receipts["subsets"]
        for name in plan.settings.subsets
    }
    findings = cases.name_twins(summary)
    checks = judge(plan.settings, splits, subsets, receipts["validate"], damaged)
    checks += [judge_listings(plan.inventory.accounts), *judge_quality(summary, findings)]
    worst = list(cases.worst(summary, findings, checks))
    facts = {
        "format_version": plan.settings.format_version,
        "melmill": __version__,
        "verdict": verdict(checks),
        "checks": checks,
        "splits": splits,
        "subsets": subsets,
        "worst_cases": [described for _, described in worst],
        "durations": _durations(summary),
        "speakers": _speakers(summary),
        "formats": _formats(summary.total),
        "agreement": _agreement(receipts["validate"]),
        "computed": _computed(receipts["extract"], receipts["normalize"]),
        "time": timing.account(receipts),
        "rule_graph": rule_graph(plan),
        "shards": list(_shards(summary)),
        "damaged": damaged,
        "versions": _versions(summary),
        "config": plan.settings.to_json(),
    }
    return facts, [case for case, _ in worst]


def _receipts(plan: Plan) -> dict[str, list[Json]]:
    found = defaultdict(list)
    for rule, name in plan.jobs():
        if rule == "validate":
            found[rule].append(read_receipt(plan.layout.receipt(rule, name)))
        elif rule not in ("report", "verdict"):
            with suppress(FileNotFoundError):  # the report need not wait for every job
                found[rule].append(read_receipt(plan.layout.receipt(rule, name)))
    return found


def _split(summary: CorpusSummary, split: str) -> Json:
    plan, totals = summary.plan, summary.splits[split]
    counts, filtered = totals.counts, plan.inventory.filtered[split]
    rejected = totals.by("rejected")
    hours = counts["samples"] / plan.settings.features.sample_rate / 3600
    rejected_hours = {why: seconds / 3600 for why, seconds in totals.by("rejected_seconds").items()}
    filtered_hours = {why: seconds / 3600 for why, (_, seconds) in filtered.items()}
    filtered_count = sum(count for count, _ in filtered.values())
    bins = {}
    for copy, moments in totals.moments.items():
        if moments[0, -1]:
            mean, deviation = (np.round(x, 4).tolist() for x in mean_and_deviation(moments))
            utterances = counts["utterances" if copy == RAW else "sampled"]
            bins[copy] = {"utterances": utterances, "mean": mean, "deviation": deviation}
    return {
        "input": sum(shard.group.utterances for shard in plan.shards_of(split)) + filtered_count,
        "utterances": counts["utterances"],
        "rejected": sum(rejected.values()),
        "filtered": filtered_count,
        "hours": hours,
        "input_hours": hours + sum(rejected_hours.values()) + sum(filtered_hours.values()),
        "frames": counts["frames"],
        "rejected_by_reason": rejected,
        "rejected_hours_by_reason": rejected_hours,
        "filtered_by_reason": {why: count for why, (count, _) in filtered.items()},
        "filtered_hours_by_reason": filtered_hours,
        "clamped": counts["clamped"],
        "misdeclared": counts["misdeclared"],
        "cuts": summary.cuts[split],
        "transcribed": summary.kinds[split].transcribed,
        "findings": {fault: count for fault, count in totals.by("found").items() if count},
        "bins": bins,
        "listing": plan.inventory.accounts.get(split),
    }


def _durations(summary: CorpusSummary) -> Json:
    used = np.flatnonzero(summary.total.durations)
    first, stop = (used[0], used[-1] + 1) if len(used) else (0, 0)
    counts = {
        split: totals.durations[first:stop].tolist() for split, totals in summary.splits.items()
    }
    return {"edges": np.round(DURATION_EDGES[first : stop + 1], 4).tolist(), "utterances": counts}


def _speakers(summary: CorpusSummary) -> Json:
    speakers = by_speaker(summary.total.speakers)
    speakers = speakers[np.argsort(-speakers["seconds"], kind="stable")]
    hours, numbers = speakers["seconds"] / 3600, speakers["number"][:_NAMED_SPEAKERS].tolist()
    named = summary.look_up(numbers)
    ranks = np.linspace(0, len(hours) - 1, min(len(hours), _SPEAKER_QUANTILES)).round().astype(int)
    return {
        "count": len(speakers),
        "hours": float(hours.sum(dtype=float)),
        "most": [
            {"speaker": named[number][1].speaker, "hours": float(own)}
            for number, own in zip(numbers, hours, strict=False)
        ],
        "hours_by_rank": [[rank + 1, float(hours[rank])] for rank in ranks.tolist()],
    }


def _formats(totals: Totals) -> list[Json]:
    counts, seconds = totals.by("format"), totals.by("format_seconds")
    return [
        {"rate": key[0], "codec": key[1], "utterances": counts[key], "hours": seconds[key] / 3600}
        for key in sorted(seconds, key=seconds.__getitem__, reverse=True)
    ]


def _agreement(validations: list[Json]) -> Json:
    worst: Json = defaultdict(lambda: defaultdict(float))
    for validation in validations:
        for copy, figures in validation.get("agreement", {}).items():
            for name, value in figures.items():
                worst[copy][name] = max(worst[copy][name], value)
    return {copy: dict(figures) for copy, figures in worst.items()}


def _computed(extractions: list[Json], normalizations: list[Json]) -> Json:
    """Which devices, backends and decoders did the work."""
    devices, backends = set(), defaultdict(set)
    decoded: Counter[str] = Counter()
    for receipt in extractions:
        decoded.update(receipt["decoded"])
    for receipt in (receipt for receipt in extractions + normalizations if "device" in receipt):
        devices.add(receipt["device"])
        for step, backend in receipt["backends"].items():
            backends[step].add(_CPU_BACKEND if receipt["device"] == "cpu" else backend)
    steps = {step: sorted(used) for step, used in backends.items()}
    return {"devices": sorted(devices), "backends": steps, "decoded": decoded}


def _shards(summary: CorpusSummary) -> Iterator[Json]:
    """`distance` is between the shard's means and the corpus's, in the corpus's deviations."""
    rate = summary.plan.settings.features.sample_rate
    for shard, summarized in zip(summary.plan.shards, summary.shards, strict=True):
        counts, distance = summarized.totals.counts, None
        if counts["frames"]:
            own, _ = mean_and_deviation(summarized.totals.moments[RAW])
            mean, deviation = mean_and_deviation(summary.total.moments[RAW])
            gaps = (own - mean) / np.maximum(deviation, LEAST_DEVIATION)
            distance = round(float(np.sqrt(np.mean(gaps**2))), 4)
        yield {
            "split": shard.group.split,
            RAW: shard.raw,
            NORMALIZED: shard.normalized,
            "utterances": counts["utterances"],
            "hours": counts["samples"] / rate / 3600,
            "distance": distance,
            **summarized.origin,
        }


def _versions(summary: CorpusSummary) -> dict[str, list[str]]:
    """An output that grew over time may have met several of each."""
    found = defaultdict(set, melmill={__version__}, python={platform.python_version()})
    for summarized in summary.shards:
        for name, version in summarized.origin.get("versions", {}).items():
            found[name].add(version)
    return {name: sorted(versions) for name, versions in found.items()}
