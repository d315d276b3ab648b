import sys

import pytest

from melmill.features.backends.cuda import compiler
from melmill.features.backends.cuda.compiler import (
    KernelUnavailable,
    cached_cubin,
    translation_unit,
)

KERNEL = 'extern "C" __global__ void nothing() {}'


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """An empty cache, and a list of what gets compiled."""
    texts, real = [], compiler.compile_cubin
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiler, "compile_cubin", lambda *a: texts.append(a) or real(*a))
    return texts


def test_each_text_and_architecture_is_compiled_once(compiled):
    requests = [(KERNEL, 90), (KERNEL, 80), (KERNEL + "\n", 90)]
    cubins = [cached_cubin(*request) for request in 2 * requests]
    assert compiled == requests
    assert cubins[:3] == cubins[3:]


def test_a_damaged_entry_is_replaced(compiled):
    cubin = cached_cubin(KERNEL, 90)
    (entry,) = compiler.cache_folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert cached_cubin(KERNEL, 90) == cached_cubin(KERNEL, 90) == cubin
    assert len(compiled) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(compiled, tmp_path):
    (tmp_path / "melmill").write_text("a file, in the way of the folder")
    assert cached_cubin(KERNEL, 90).startswith(b"\x7fELF")


def test_an_error_names_its_file_and_line(tmp_path):
    (tmp_path / "header.cuh").write_text("struct Once {};\n\n\n")
    (tmp_path / "main.cu").write_text('#include "header.cuh"\n#include "header.cuh"\nwrong;\n')
    with pytest.raises(KernelUnavailable, match=r"main\.cu\(3\): error") as raised:
        compiler.compile_cubin(translation_unit(tmp_path / "main.cu", ()), 90)
    assert "Once" not in str(raised.value)


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(KernelUnavailable, match="NVRTC cannot be loaded"):
        compiler.compile_cubin(KERNEL, 90)
