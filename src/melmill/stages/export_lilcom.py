"""The Lhotse manifests of the `lilcom_chunky` archives."""

from melmill.layout import LILCOM
from melmill.stages.job import Job
from melmill.stages.publish import write_manifests


def run(job: Job) -> None:
    for copy in job.settings.copies:
        write_manifests(job, copy, LILCOM)
