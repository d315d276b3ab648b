"""Runs the real kernel sources on CPU tensors, behind the same launch code as a GPU."""

import ctypes
import hashlib
import os
import struct
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np
import torch

from melmill.features.backends.cuda.compiler import KernelError, cache_folder
from melmill.features.backends.cuda.runtime import Launcher, encode
from tests.conftest import program

HERE = Path(__file__).parent
FLAGS = ["-std=c++17", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fcf-protection=none"]
LIBRARY = ["-shared", "-fPIC", "-fno-gnu-unique"]
SANITIZED = ["-g1", "-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all"]
SANITIZER_FAILED = 3
OUTCOMES = {
    1: "deadlock: some threads never reached a barrier or a shuffle",
    2: "the arguments do not match the parameters in number or size",
}


class Emulator(Launcher):
    """Runs kernels inside this process."""

    device = torch.device("cpu")
    max_shared_bytes = 99 << 10  # the least of any GPU since Ampere
    _one_at_a_time = threading.Lock()

    def send(self, staged):
        return torch.from_numpy(staged)

    def launch(self, kernel, blocks, threads, *arguments):
        encoded = [encode(argument) for argument in arguments]
        values = b"".join(value.ljust(8, b"\0") for value in encoded)
        with self._one_at_a_time:
            outcome = _library(kernel).launch(
                int(blocks), threads, values, bytes(map(len, encoded))
            )
        if outcome:
            raise KernelError(f"{kernel.name}: {OUTCOMES[outcome]}")


class SanitizedEmulator(Emulator):
    """Runs each launch in a process under AddressSanitizer. Arguments must not overlap."""

    timeout = 120

    def launch(self, kernel, blocks, threads, *arguments):
        request, tensors = [struct.pack("3q", blocks, threads, len(arguments))], []
        for argument in arguments:
            value = encode(argument)
            request.append(struct.pack("q8s", len(value), value))
            if isinstance(argument, torch.Tensor):
                tensors.append(argument.numpy().reshape(-1).view(np.uint8))
                request += [struct.pack("q", len(tensors[-1])), tensors[-1].tobytes()]
            else:
                request.append(struct.pack("q", -1))
        result = subprocess.run(
            [_build(kernel, sanitized=True)],
            input=b"".join(request),
            capture_output=True,
            timeout=self.timeout,
            env={
                "ASAN_OPTIONS": f"detect_leaks=0:exitcode={SANITIZER_FAILED}",
                "UBSAN_OPTIONS": f"exitcode={SANITIZER_FAILED}",
            },
        )
        if result.returncode:
            cause = OUTCOMES.get(result.returncode, result.stderr.decode())
            raise KernelError(f"{kernel.name}: {cause}")
        position = 0
        for tensor in tensors:
            tensor[:] = np.frombuffer(result.stdout, np.uint8, len(tensor), position)
            position += len(tensor)


@cache
def _library(kernel):
    return ctypes.CDLL(str(_build(kernel, sanitized=False)))


@cache
def _build(kernel, sanitized):
    compiler = program("g++")
    version = subprocess.check_output([compiler, "--version"])
    text = f'#include "cuda.h"\n{kernel.text()}\n#include "scheduler.h"\n'
    text += '#include "standalone.h"\n' if sanitized else ""
    flags = [*FLAGS, *(SANITIZED if sanitized else LIBRARY), f"-DKERNEL={kernel.name}"]
    headers = [header.read_text() for header in sorted(HERE.glob("*.h"))]
    digest = hashlib.sha256(repr((version, text, flags, headers)).encode()).hexdigest()
    built = cache_folder().with_name("emulator") / f"{kernel.name}-{digest[:16]}"
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        partial = built.with_suffix(f".{os.getpid()}")
        command = [compiler, *flags, "-I", HERE, "-x", "c++", "-", "-o", partial]
        result = subprocess.run(command, input=text, text=True, capture_output=True)
        if result.returncode:
            raise KernelError(f"g++ cannot compile {kernel.name}:\n{result.stderr}")
        partial.replace(built)
    return built
