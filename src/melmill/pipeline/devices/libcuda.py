"""What NVIDIA's driver says. It is called directly, as it may be too old for cuda-bindings."""

import ctypes
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

_NO_DEVICE, _STUB_LIBRARY = 100, 34  # results
_COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76  # attributes


class DriverError(Exception):
    """Says the name of the driver's result."""


class ComputeMode(IntEnum):
    SHARED = 0
    PROHIBITED = 2
    EXCLUSIVE = 3


class Gpu(NamedTuple):
    ordinal: int
    uuid: str
    name: str
    capability: tuple[int, int]
    mode: ComputeMode
    gigabytes: int


def start() -> bool:
    """False if there is no driver, or it has no GPU for this process."""
    if not (library := _library()) or library.cuInit(0) in (_NO_DEVICE, _STUB_LIBRARY):
        return False
    _call("cuInit", 0)
    return True


def cuda_version() -> tuple[int, int]:
    """The newest that the driver knows."""
    return divmod(_number("cuDriverGetVersion") // 10, 100)


def visible_gpus() -> list[Gpu]:
    """Those that CUDA_VISIBLE_DEVICES leaves, in CUDA's order."""
    return [_describe(ordinal) for ordinal in range(_number("cuDeviceGetCount"))]


def open_gpu(gpu: Gpu) -> None:
    """Creates the context that torch will use."""
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), _number("cuDeviceGet", gpu.ordinal))


def _describe(ordinal: int) -> Gpu:
    device = _number("cuDeviceGet", ordinal)
    uuid, name = ctypes.create_string_buffer(16), ctypes.create_string_buffer(256)
    _call("cuDeviceGetUuid_v2", uuid, device)
    _call("cuDeviceGetName", name, len(name), device)
    major, minor, mode = (
        _number("cuDeviceGetAttribute", attribute, device)
        for attribute in (_MAJOR, _MINOR, _COMPUTE_MODE)
    )
    _call("cuDeviceTotalMem_v2", ctypes.byref(memory := ctypes.c_size_t()), device)
    names = uuid.raw.hex(), name.value.decode()
    return Gpu(ordinal, *names, (major, minor), ComputeMode(mode), round(memory.value / 2**30))


def _number(function: str, *arguments: object) -> int:
    number = ctypes.c_int()
    _call(function, ctypes.byref(number), *arguments)
    return number.value


def _call(function: str, *arguments: object) -> None:
    library = _library()
    if result := getattr(library, function)(*arguments):
        name = ctypes.c_char_p()
        library.cuGetErrorName(result, ctypes.byref(name))
        raise DriverError(name.value.decode() if name.value else f"CUDA error {result}")


@cache
def _library() -> Any:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
