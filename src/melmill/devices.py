"""Finds GPUs without importing torch, and gives each job one."""

import ctypes
import itertools
import logging
import os
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

from melmill.locks import open_lock, try_lock

_COMPUTE_MODE, _SHAREABLE = 20, 0  # an attribute of CUDA's, and its default

log = logging.getLogger(__name__)
_leases: list[int] = []


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


@cache
def visible_gpus() -> list[str]:
    """The UUIDs of the devices that CUDA_VISIBLE_DEVICES leaves, in CUDA's order."""
    driver = _driver()
    count = ctypes.c_int()
    if not driver or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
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


@cache
def claim() -> Future[int | None]:
    """The index of a GPU that this process holds from now on, or None if there is none.

    It is opened in the background, so that this can pass while torch is imported.
    """

    def open_gpu() -> int | None:
        driver, gpus = _driver(), visible_gpus()
        if not (driver and gpus):
            return None
        index, descriptor = lease(gpus)
        _leases.append(descriptor)
        device, context = ctypes.c_int(), ctypes.c_void_p()
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)  # torch reports a failure
        return index

    return ThreadPoolExecutor(1).submit(open_gpu)


def claim_if_shareable() -> Future[bool]:
    """For a process that may never get a job. False if it could stand in another's way."""

    def attempt() -> bool:
        if shareable := _are_shareable():
            claim().result()
        return shareable

    return ThreadPoolExecutor(1).submit(attempt)


def holds_exclusively() -> bool:
    """Whether it may be that no other process can open this one's GPU."""
    return bool(_leases) and not _are_shareable()


def _are_shareable() -> bool:
    for ordinal in range(len(visible_gpus())):
        device, mode = ctypes.c_int(), ctypes.c_int(-1)
        if driver := _driver():
            driver.cuDeviceGet(ctypes.byref(device), ordinal)
            driver.cuDeviceGetAttribute(ctypes.byref(mode), _COMPUTE_MODE, device)
        if mode.value != _SHAREABLE:
            return False
    return True


def release() -> None:
    """Give up the claim now: this process will take a second to exit."""
    while _leases:
        os.close(_leases.pop())
