"""Decides, once for a run, whether this host's GPUs do the work, and says so in a line."""

import logging
from collections import Counter

from melmill.errors import ConfigError
from melmill.pipeline import devices
from melmill.workflow.driver.resources import computing_jobs, downloading_jobs

log = logging.getLogger(__name__)


def local_gpu_jobs(device: str, limit: int | None, cores: int = 1, downloads: bool = False) -> int:
    """How many jobs may use this host's GPUs at once. 0 means the CPU."""
    if device == "cuda" and limit == 0:
        raise ConfigError("device is 'cuda', but --resources gpu=0 forbids it. Change one.")
    if device == "cpu" or limit == 0:
        setting = "device: cpu" if device == "cpu" else "--resources gpu=0"
        log.warning("The CPU does the work, as %s asks.", setting)
        return 0

    found = devices.usable_gpus()
    if not found.usable:
        why = found.obstacle or devices.NONE_VISIBLE
        if device == "cuda":
            raise ConfigError(f"device is 'cuda', but no GPU can be used. {why} Or set it to auto.")
        log.warning("The CPU does the work. %s", why)
        return 0

    sizes = [gpu.gigabytes for gpu in found.usable]
    usual = downloading_jobs(cores, sizes) if downloads else computing_jobs(cores, len(sizes))
    jobs, remark = limit or usual, found.obstacle
    if jobs > len(found.usable) and not found.are_shareable:
        jobs, remark = (
            len(found.usable),
            "A GPU here admits only one process. " * bool(limit) + remark,
        )
    models = Counter(gpu.name for gpu in found.usable)
    named = " and ".join(f"{count} x {name}" for name, count in models.items())
    log.warning("%s", f"The work goes to {named}, with gpu={jobs} jobs at once. {remark}".strip())
    return jobs
