"""Reads a whole output back, and marks what is wrong for the next run to make again.

First each job's files are held to its receipt, and then to the files that they were made from.
"""

from collections.abc import Generator, Iterator

from melmill.store import cross_check
from melmill.store.exports import export_of
from melmill.store.layout import Layout
from melmill.store.plan import JobId, Plan
from melmill.store.verify import copies, damage, sums
from melmill.store.verify.receipts import Receipts, put_aside


def problems(plan: Plan, threads: int) -> Iterator[str]:
    """Nothing is deleted. The receipts of jobs at fault are put aside, and others put back."""
    receipts = Receipts(plan)
    damaged = yield from _damage(plan, receipts, threads)
    home = cross_check.original_layout(plan, damaged)

    # What rests on a damaged file cannot be judged until that is mended.
    doubtful = receipts.with_dependents(damaged)
    judged = [job for job in plan.jobs() if job not in doubtful]
    at_fault: set[JobId] = set()
    for job in judged:
        for problem in _disagreements(plan, job, receipts, home, threads):
            at_fault.add(job)
            yield problem
    # They will come out otherwise, so all that was made from them has to follow.
    wrong = receipts.with_dependents(at_fault)
    receipts.withdraw(wrong)

    for job in receipts.restore([job for job in judged if job not in wrong]):
        yield damage.unfinished(*job)
    if home != plan.layout.resolved():
        yield f"{plan.layout.root} has been moved: its manifests still point to {home.root}"


def _damage(plan: Plan, receipts: Receipts, threads: int) -> Generator[str, None, set[JobId]]:
    """Returns the jobs whose files cannot be relied on."""
    damaged = set()
    for job in plan.jobs():
        for problem in damage.of_job(plan, *job, receipts.record(job), threads):
            damaged.add(job)
            receipts.withdraw([job])
            yield problem
    for shard in plan.shards:
        path = plan.layout.listing(shard.group.listing)
        for problem in damage.of_listing(path):
            damaged.add(("extract", shard.raw))  # its receipt stays: planning writes listings
            put_aside(path)
            yield problem
    return damaged


def _disagreements(
    plan: Plan, job: JobId, receipts: Receipts, home: Layout, threads: int
) -> Iterator[str]:
    rule, name = job
    match rule:
        case "stats":
            yield from sums.of_corpus(plan)
        case "publish_stats":
            yield from sums.published(plan)
        case "speaker_stats":
            yield from sums.of_speakers(plan, threads)
        case "normalize":
            yield from copies.normalized(plan, name, receipts.precedes_an_input(job), threads)
        case "publish_raw" | "publish_normalized":
            copy = rule.removeprefix("publish_")
            yield from cross_check.of_manifests(plan, home, [copy], threads)
        case _ if rule.startswith("export_"):
            export = export_of(rule)
            if rule in plan.receipts:
                yield from export.disagreements(plan, home, threads)
            else:
                yield from copies.archive(plan, export, name, receipts.precedes_an_input(job))
