"""Gives each job a GPU: the least busy of those that it can open."""

import itertools
import logging
import os
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

from melmill.base.locks import open_lock, try_lock
from melmill.errors import MelmillError
from melmill.pipeline.devices import libcuda
from melmill.pipeline.devices.fitness import usable_gpus
from melmill.pipeline.devices.libcuda import DriverError, Gpu

log = logging.getLogger(__name__)


def lease(gpus: list[str], folder: Path | None = None) -> tuple[int, int]:
    """The index of a least busy GPU, and a descriptor that holds a place on it until closed.

    The places are lock files common to all of this user's runs on the host.
    """
    folder = folder or Path(tempfile.gettempdir()) / f"melmill-gpus-{os.getuid()}"
    for place in itertools.count():
        for index, uuid in enumerate(gpus):
            descriptor = open_lock(folder / f"{uuid}.{place}")
            if try_lock(descriptor):
                if place:
                    log.info("No GPU is free, so this job shares one.")
                return index, descriptor
            os.close(descriptor)
    raise AssertionError("itertools.count has no end")


@cache
def claim() -> Future[Gpu | None]:
    """A GPU that this process holds from now on, or None if there is none.

    It is opened in the background, so that this can pass while libraries are imported.
    GPUs of which none can be used are an error: the CPU would work while they stood idle.
    """
    return ThreadPoolExecutor(1).submit(_open_least_busy)


def _open_least_busy() -> Gpu | None:
    usable, obstacle = usable_gpus()
    candidates = list(usable)
    while candidates:
        at, descriptor = lease([gpu.uuid for gpu in candidates])
        gpu = candidates.pop(at)
        try:
            libcuda.open_gpu(gpu)
        except DriverError as error:
            os.close(descriptor)
            obstacle = f"GPU {gpu.ordinal} cannot be opened: {error}. See what nvidia-smi says."
            log.info("%s", obstacle)
        else:
            return gpu
    if obstacle:
        raise MelmillError(f"This job can use no GPU. {obstacle} Or set device: cpu.")
    return None
