"""Writes the report, whatever its verdict."""

from functools import partial
from threading import Thread

from melmill.base import Workers, atomic, write_bytes, write_json
from melmill.report import facts, page
from melmill.report.corpus_summary import CorpusSummary, summarize_shards
from melmill.report.excerpts import excerpt
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    path = job.layout.report
    with Workers(job.threads) as workers:
        with (
            job.clock("read"),
            atomic(path("utterances.tsv.gz")) as table,
            atomic(path("rejected.tsv")) as rejected,
        ):
            workers.start()  # before any thread
            scan = summarize_shards(job.plan, workers)
            (compiling := Thread(target=page.template)).start()  # while the others work
            summary = CorpusSummary(job.plan, scan, table, rejected)
        report, worst = facts.gather(summary)
        with job.clock("listen"):
            listen = partial(excerpt, feature_rate=job.settings.features.sample_rate)
            excerpts = list(workers.map(listen, [case.utterance for case in worst]))
    compiling.join()
    write_bytes(path("index.html"), page.render(report, excerpts).encode(errors="backslashreplace"))
    write_json(path("report.json"), report)
