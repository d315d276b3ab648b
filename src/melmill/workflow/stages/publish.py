"""The Lhotse manifests of the raw or the normalized features."""

from melmill.store.published import write_manifests
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    write_manifests(job.plan, [job.rule.removeprefix("publish_")], job.threads)
