"""Writes the report, whatever its verdict."""

import csv
import io

from melmill.files import atomic, write_bytes, write_json
from melmill.layout import RAW
from melmill.report import facts, page
from melmill.stages.job import Job
from melmill.store.index import Index


def run(job: Job) -> None:
    report = facts.gather(job.plan)
    _write_rejected(job)
    write_bytes(job.layout.report("index.html"), page.render(report).encode(errors="replace"))
    write_json(job.layout.report("report.json"), report)


def _write_rejected(job: Job) -> None:
    with atomic(job.layout.report("rejected.tsv")) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        table = csv.writer(text, "excel-tab", lineterminator="\n")
        table.writerow(["split", "id", "reason", "detail"])
        for shard in job.plan.shards:
            for found in Index.load(job.layout.index(RAW, shard.raw)).about["rejected"]:
                table.writerow([shard.group.split, found["id"], found["reason"], found["detail"]])
        text.detach()
