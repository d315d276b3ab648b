"""Fails the run if the report does. A rule apart, as Snakemake deletes a failed job's files."""

import logging

from melmill.base import Json, read_json
from melmill.config import NORMALIZED, RAW
from melmill.errors import MelmillError
from melmill.store import SHARD_RULES
from melmill.workflow.stages.job import Job

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    report = read_json(job.layout.report("report.json"))
    lines = [f"Verdict: {report['verdict']}. See {job.layout.report('index.html')}"]
    for check in report["checks"]:
        if check["status"] != "pass":
            lines.append(f"  {check['status']}: {check['name']}: {check['found']}. {check['cure']}")
        if check["status"] == "fail":
            lines += [f"    {example}" for example in check["examples"][:3]]
    if report["verdict"] == "fail":
        _reopen_failed(job, report["damaged"])
        raise MelmillError("\n".join(lines))
    log.warning("%s", "\n".join(lines))
    for copy in job.settings.copies:
        log.warning("The %s features: %s", copy, job.layout.manifest(copy, job.settings.name, "*"))
    for export in job.settings.export:
        log.warning("The %s export: %s", export, job.layout.export(export))


def _reopen_failed(job: Job, unreadable: list[Json]) -> None:
    """So that the next run checks those shards again, and makes the damaged ones anew."""
    for shard in job.plan.shards:
        receipt = job.layout.receipt("validate", shard.validation)
        validation = read_json(receipt)
        names = shard.raw, shard.normalized
        damaged = {*validation["damaged"], *(u["copy"] for u in unreadable if u["shard"] in names)}
        if RAW in damaged and shard.normalized:
            damaged.add(NORMALIZED)  # it may have been made from the damaged values
        for copy in sorted(damaged):
            job.layout.receipt(SHARD_RULES[copy], shard.name(copy)).unlink(missing_ok=True)
        if damaged or validation["failed"]:
            receipt.unlink()
            job.plan.receipt("report").unlink(missing_ok=True)
