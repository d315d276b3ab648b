"""Writes the report, whatever its verdict."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from melmill.audio.containers.warm_up import warm_up
from melmill.base import Workers, atomic, write_bytes, write_json
from melmill.report import facts, page
from melmill.report.corpus_summary import CorpusSummary, summarize_shards
from melmill.report.excerpts import excerpt
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    path, downloads = job.layout.report, job.settings.downloads
    with Workers(job.threads) as workers, ThreadPoolExecutor(job.threads) as threads:
        with (
            job.clock("read"),
            atomic(path("utterances.tsv.gz")) as table,
            atomic(path("rejected.tsv")) as rejected,
        ):
            workers.start()  # before any thread
            scan = summarize_shards(job.plan, workers)
            for prepare in [warm_up] * downloads + [page.template]:  # while the others work
                threads.submit(prepare)
            summary = CorpusSummary(job.plan, scan, table, rejected)
        report, worst = facts.gather(summary)
        with job.clock("listen"):
            listen = partial(excerpt, feature_rate=job.settings.features.sample_rate)
            spread = threads.map if downloads else workers.map  # each process would connect anew
            excerpts = list(spread(listen, [case.utterance for case in worst]))
    write_bytes(path("index.html"), page.render(report, excerpts).encode(errors="backslashreplace"))
    write_json(path("report.json"), report)
