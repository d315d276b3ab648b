"""The Lhotse manifests of the raw or the normalized features."""

from melmill.store.published import write_copy
from melmill.workflow.stages.job import Job


def run(job: Job) -> None:
    counts = write_copy(job.plan, job.rule.removeprefix("publish_"), job.threads)
    job.notes["lines"] = {str(path.relative_to(job.layout.root)): n for path, n in counts.items()}
