"""The checks on the corpus itself. They warn, and never fail: the features are still right."""

from collections.abc import Iterator

import numpy as np

from melmill.base import Json
from melmill.config import RAW
from melmill.report import remedies
from melmill.report.cases import Findings
from melmill.report.checks import check
from melmill.report.corpus_summary import CorpusSummary
from melmill.report.quality import measures
from melmill.report.quality.bandwidth import Bandwidth
from melmill.report.quality.faults import Fault, faults

_LEAST_FRAMES = 100  # to call a bin constant


def judge_quality(summary: CorpusSummary, findings: Findings) -> Iterator[Json]:
    for fault in faults(summary.plan.settings.features):
        examples = [
            f"{case.split}: {case.utterance.id}: {case.description}"
            for case in findings[fault.name]
            if case.found
        ]
        yield _fault(summary, fault, examples)
    yield _constant_bins(summary)


def _fault(summary: CorpusSummary, fault: Fault, examples: list[str]) -> Json:
    counts = {split: totals.counts for split, totals in summary.splits.items()}
    found = {split: counted["found", fault.name] for split, counted in counts.items()}
    warns = any(
        c["counted", fault.name] > fault.tolerated * c["utterances"] for c in counts.values()
    )
    remarks = [
        f"{number:,} of {counts[split]['utterances']:,} in {split}"
        + " (noise)" * summary.kinds[split].is_noise
        for split, number in found.items()
        if number
    ]
    unchecked, settings = _unchecked(summary, fault), summary.plan.settings
    affected = [split for split, number in found.items() if number]
    dropped = remedies.dropped_by(fault.name, affected, settings)
    said = "; ".join(filter(None, [", ".join(remarks), dropped, unchecked])) or "none"
    threshold = fault.threshold
    if fault.tolerated:
        threshold += f"; {fault.tolerated:.1%} of a split may exceed this"
    status, config = "warn" if warns else "pass", remedies.dropping(fault.name, affected, settings)
    result = check(fault.name, status, threshold, said, fault.cure, examples, config)
    own = {"title": fault.title, "topic": "corpus", "utterances": sum(found.values())}
    return result | own | {"noted": bool(remarks or unchecked)}


def _unchecked(summary: CorpusSummary, fault: Fault) -> str:
    untranscribed = [split for split, kind in summary.kinds.items() if not kind.transcribed]
    if fault.needs_text and untranscribed:
        return f"not checked in {', '.join(untranscribed)}, where there is no text at all"
    if fault.name == "upsampled" and not Bandwidth(summary.plan.settings.features).can_tell:
        return "not checked: these features do not resolve the band above 4 kHz"
    return ""


def _constant_bins(summary: CorpusSummary) -> Json:
    examples = []
    for split, totals in summary.splits.items():
        moments = totals.moments.get(RAW)
        if moments is None or moments[0, -1] < _LEAST_FRAMES:
            continue
        spread = measures.mean_and_deviation(moments)
        constant = measures.is_constant(*spread, summary.plan.settings.features)
        if bins := np.flatnonzero(constant & np.isfinite(moments[1, :-1])).tolist():
            examples.append(f"{split}: bins {', '.join(map(str, bins))}")
    return check(
        "constant_bins",
        "warn" if examples else "pass",
        f"over each split, every bin deviates by more than {measures.LEAST_DEVIATION}",
        f"in {len(examples)} of {len(summary.splits)} splits" if examples else "none",
        "The audio has nothing at these frequencies, and variance normalization blows up "
        "whatever later appears there. Lower features.high_freq or sample_rate, or add dither.",
        examples,
        remedies.dithering(summary.plan.settings) * bool(examples),
    ) | {"topic": "corpus"}
