"""A shard as an export's archive, or the files that list all its archives."""

from melmill.base import atomic, write_bytes
from melmill.store import ShardReader
from melmill.store.exports import export_of
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    export = export_of(job.rule)
    if job.rule in job.plan.receipts:
        export.write_files(job.plan, job.threads)
        return
    archive, keys_file = job.plan.outputs(job.rule, job.name)
    with ShardReader.named(job.plan, job.name) as shard, atomic(archive) as file:
        listing = job.layout.listing(job.shard.group.listing)
        keys = export.write_archive(shard, listing, file, job.threads)
    rows = range(job.shard.group.utterances)
    write_bytes(keys_file, "".join(f"{keys.get(row, '')}\n" for row in rows).encode())
