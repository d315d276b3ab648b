"""Compiles kernels with NVRTC, which needs no GPU, and keeps the results on disk."""

import contextlib
import hashlib
import re
from functools import cache
from importlib.util import find_spec
from itertools import starmap
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from melmill.base import write_bytes
from melmill.errors import MelmillError

Constants = tuple[tuple[str, int | tuple[int, ...]], ...]

_LOCAL_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_DIGEST_BYTES = hashlib.sha256().digest_size


class KernelError(MelmillError):
    """A kernel could not be compiled, loaded or launched."""


class KernelUnavailable(KernelError):
    """No kernel can be built for this work on this machine. Nothing has been launched."""


def translation_unit(source: Path, constants: Constants) -> str:
    """The whole text to compile: `constants` as `constexpr int`, then the source and includes."""
    return "".join(starmap(_declaration, constants)) + _with_includes(source, set())


def _declaration(name: str, value: int | tuple[int, ...]) -> str:
    if isinstance(value, tuple):
        return f"constexpr int {name}[] = {{{', '.join(map(str, value))}}};\n"
    return f"constexpr int {name} = {int(value)};\n"


def _with_includes(source: Path, seen: set[Path]) -> str:
    if source in seen:
        return ""
    seen.add(source)
    text = source.read_text()

    def expand(include: re.Match[str]) -> str:
        next_line = text.count("\n", 0, include.end()) + 2
        included = _with_includes(source.parent / include[1], seen)
        return f'{included}\n#line {next_line} "{source.name}"'

    return f'#line 1 "{source.name}"\n' + _LOCAL_INCLUDE.sub(expand, text)


def compile_cubin(text: str, architecture: int) -> bytes:
    """Machine code for a compute capability such as 90."""
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise KernelUnavailable(f"NVRTC cannot be loaded: {error}") from error

    flags = [f"--gpu-architecture=sm_{architecture}".encode(), b"--std=c++17", b"-lineinfo"]
    program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"melmill.cu", 0, [], []))
    try:
        if nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0]:
            log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise KernelUnavailable(f"NVRTC fails for sm_{architecture}:\n{log[:-1].decode()}")
        cubin = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cached_cubin(text: str, architecture: int) -> bytes:
    """`compile_cubin`, remembered on disk. A damaged or unwritable cache only costs time."""
    # torch brings NVRTC, so its version names the compiler. Loading either would take long.
    name = hashlib.sha256(f"{_torch_version()} {architecture} {text}".encode()).hexdigest()
    path = cache_folder() / f"{name[:32]}.cubin"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]

    cubin = compile_cubin(text, architecture)
    with contextlib.suppress(OSError):
        write_bytes(path, hashlib.sha256(cubin).digest() + cubin)
    return cubin


@cache
def _torch_version() -> str:
    spec = find_spec("torch")
    return Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""


def cache_folder() -> Path:
    return user_cache_path("melmill") / "kernels"


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise KernelError(f"NVRTC failed with {result[0].name}.")
    return result[-1]
