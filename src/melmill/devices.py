"""Finds GPUs without importing torch, and gives each job one."""

import ctypes
import itertools
import logging
import os
import tempfile
from functools import cache
from pathlib import Path

from melmill.locks import open_lock, try_lock

log = logging.getLogger(__name__)


@cache
def visible_gpus() -> list[str]:
    """The UUIDs of the devices that CUDA_VISIBLE_DEVICES leaves, in CUDA's order."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    uuids = []
    for ordinal in range(count.value):
        device, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetUuid_v2(uuid, device)
        uuids.append(uuid.raw.hex())
    return uuids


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
                    log.info("No GPU is free, so this job shares GPU %d.", index)
                return index, descriptor
            os.close(descriptor)
    raise AssertionError("itertools.count has no end")
