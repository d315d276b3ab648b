"""Decides, once for a run, whether this host's GPUs do the work."""

import logging

from melmill import devices
from melmill.errors import ConfigError

log = logging.getLogger(__name__)


def local_gpu_jobs(device: str, limit: int | None) -> int:
    """How many jobs may use this host's GPUs at once. 0 means the CPU."""
    if device == "cpu":
        return 0
    if limit == 0:
        if device == "cuda":
            raise ConfigError("device is 'cuda', but --resources gpu=0 forbids it. Change one.")
        return 0
    found = len(devices.visible_gpus())
    if not found:
        if device == "cuda":
            raise ConfigError(
                "device is 'cuda', but no GPU is visible. Check the driver and "
                "CUDA_VISIBLE_DEVICES, or set device: auto to compute on the CPU."
            )
        log.warning("No GPU is visible, so the CPU does the work.")
        return 0
    if limit and limit > found:
        log.warning("gpu=%d on a host with %d: jobs will share a GPU.", limit, found)
    return limit or found
