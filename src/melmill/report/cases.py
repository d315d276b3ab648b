"""Chooses the utterances that the page shows."""

from collections.abc import Iterator

from melmill.base import Json
from melmill.report.corpus_summary import CorpusSummary
from melmill.report.quality.faults import Fault, faults
from melmill.report.quality.measures import text_of
from melmill.report.totals import Case

Findings = dict[str, list[Case]]

_SHOWN = 4  # of each fault. With sound and picture, a case takes at most 170 KB of the page.
_MOST_CHARACTERS = 400


def name_twins(summary: CorpusSummary) -> Findings:
    """The worst cases of each fault, with their descriptions completed."""
    kinds = faults(summary.plan.settings.features)
    cases = {fault.name: summary.total.cases.get(fault.name, []) for fault in kinds}
    pairs = [case for some in cases.values() for case in some if "{twin}" in case.description]
    twins = summary.look_up(case.twin for case in pairs)

    def completed(case: Case) -> Case:
        if "{twin}" not in case.description:
            return case
        split, twin = twins[case.twin]
        return case._replace(description=case.description.format(twin=f"{twin.id} in {split}"))

    return {name: [completed(case) for case in some] for name, some in cases.items()}


def worst(
    summary: CorpusSummary, findings: Findings, checks: list[Json]
) -> Iterator[tuple[Case, Json]]:
    """Warnings first. Where nothing has a fault, what comes closest to it stands in."""
    warns = {check["name"] for check in checks if check["status"] == "warn"}

    def level(fault: Fault) -> int:
        return (fault.name in warns) + any(case.found for case in findings[fault.name])

    for fault in sorted(faults(summary.plan.settings.features), key=level, reverse=True):
        cases = findings[fault.name]
        for case in [case for case in cases if case.found][:_SHOWN] or cases[:1]:
            shown = {
                "check": fault.name,
                "title": fault.title,
                "level": ("pass", "note", "warn")[level(fault)],
                "split": case.split,
                "id": case.utterance.id,
                "seconds": case.seconds,
                "score": case.score,
                "found": case.description,
                "text": text_of(case.utterance)[:_MOST_CHARACTERS],
            }
            yield case, shown
