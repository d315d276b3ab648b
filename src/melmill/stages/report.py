"""Writes the report, whatever its verdict."""

from functools import partial

from melmill import dependencies
from melmill.files import atomic, write_bytes, write_json
from melmill.parallel import map_in_processes
from melmill.report import facts, page
from melmill.report.census import Census
from melmill.report.excerpts import excerpt
from melmill.report.graph import rule_graph
from melmill.stages.job import Job


def run(job: Job) -> None:
    path = job.layout.report
    with (
        job.clock("read"),
        atomic(path("utterances.tsv.gz")) as table,
        atomic(path("rejected.tsv")) as rejected,
    ):
        census = Census(job.plan, job.threads, table, rejected)
    report, worst = facts.gather(census, rule_graph(job.plan, dependencies.inputs))
    with job.clock("listen"):
        listen = partial(excerpt, feature_rate=job.settings.features.sample_rate)
        excerpts = list(map_in_processes(listen, [case.utterance for case in worst], job.threads))
    write_bytes(path("index.html"), page.render(report, excerpts).encode(errors="backslashreplace"))
    write_json(path("report.json"), report)
