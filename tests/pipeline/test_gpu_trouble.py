"""A GPU that is short of memory, or cannot build a kernel, costs time and changes no byte."""

import gc
import itertools
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

from melmill.errors import MelmillError
from melmill.features.backends.cuda import flac, runtime
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.frontend import Frontend
from melmill.pipeline import loader, normalizer, transfers
from melmill.store import rows, shard
from melmill.workflow.stages import compute
from tests.emulator import Emulator
from tests.harness import mill

SHORTAGES = {
    "allocator": lambda: torch.OutOfMemoryError(),
    "cuda": lambda: torch.AcceleratorError("CUDA error: out of memory"),
    "cufft": lambda: RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
}


@pytest.fixture
def config(demo, gpu):
    source = {"path": demo / "audio/dev", "speeds": [0.9, 1.0]}
    return {"corpus": source, "features": {"preset": "kaldi"}, "gpu": gpu}  # which dithers


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(transfers, "time", SimpleNamespace(sleep=lambda _: None))


def fail(monkeypatch, step, error, when):
    """Makes a step of the frontend raise `when(batch)`. Returns a list that grows as it does."""
    method, failures = getattr(Frontend, step), []

    def attempt(self, batch, *arguments):
        if when(batch):
            failures.append(step)
            raise error()
        return method(self, batch, *arguments)

    monkeypatch.setattr(Frontend, step, attempt)
    return failures


@pytest.mark.parametrize("error", SHORTAGES.values(), ids=SHORTAGES)
def test_a_batch_that_runs_out_of_memory_is_halved(tmp_path, config, monkeypatch, error):
    usual = mill(tmp_path / "usual", **config)
    steps = "features", "normalize"
    failures = [fail(monkeypatch, step, error, lambda batch: len(batch) > 1) for step in steps]
    assert mill(tmp_path / "cramped", **config).digests() == usual.digests()
    assert all(failures)


@pytest.mark.parametrize("step", ["resample_excerpts", "excerpt_features", "moments", "normalize"])
def test_long_audio_outlasts_a_shortage_at_any_step(
    tmp_path, config, monkeypatch, no_waiting, step
):
    for module in (rows, loader, normalizer, shard):
        monkeypatch.setattr(module, "CHUNK_FRAMES", 100)
    usual = mill(tmp_path / "usual", **config)
    fails = itertools.cycle([True, False, False, True, False, False, False])
    failures = fail(monkeypatch, step, SHORTAGES["cuda"], lambda _: next(fails))
    cramped = mill(tmp_path / "cramped", **config)
    assert cramped.digests() == usual.digests()
    assert len(failures) > 4


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (SHORTAGES["cuda"], MelmillError, "too little free memory"),
        (lambda: torch.AcceleratorError("CUDA error: launch failure"), RuntimeError, "launch"),
    ],
    ids=["lasting shortage", "other error"],
)
def test_what_no_retry_can_mend_fails_the_job(
    tmp_path, config, monkeypatch, no_waiting, error, raised, message
):
    fail(monkeypatch, "features", error, lambda _: True)
    with pytest.raises(raised, match=message):
        mill(tmp_path, **config)


@pytest.mark.gpu
def test_long_audio_outlasts_a_real_shortage(tmp_path, monkeypatch, said):
    (corpus := tmp_path / "corpus").mkdir()
    noise = np.random.default_rng(0).integers(-999, 999, 3 * loader.MOST_SAMPLES // 2, np.int16)
    soundfile.write(corpus / "long.wav", noise, 16000)
    config = {"corpus": corpus, "gpu": True}
    usual = mill(tmp_path / "usual", **config)
    total = torch.cuda.get_device_properties().total_memory

    def relent(seconds):
        """Halving gets the audio through. A chunk of its features needs others to give way."""
        torch.cuda.set_per_process_memory_fraction(1.0)
        waits.append(seconds)

    waits = []
    monkeypatch.setattr(transfers, "time", SimpleNamespace(sleep=relent))
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 30e6) / total)
    try:
        cramped = mill(tmp_path / "cramped", **config)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert cramped.digests() == usual.digests()
    assert any("Out of GPU memory" in message for message in said.messages)
    assert waits


@pytest.mark.gpu
def test_a_real_accelerator_error_is_retried():
    program = """
import torch
from melmill.pipeline.transfers import Transfers
sizes = iter([1 << 42, 1000])
transfers = Transfers(torch.device("cuda"), None, threads=1, batch_values=None)
print(int(transfers.retry(lambda: torch.ones(next(sizes), device="cuda").sum())))
"""
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}  # so CUDA itself refuses
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"1000\n"


class WithoutCompiler(Emulator):
    def launch(self, *_):
        raise KernelUnavailable("There is no compiler.")


def test_flac_falls_back_as_every_step_does(tmp_path, demo, monkeypatch, said):
    config = {"corpus": demo / "audio/train", "batch_minutes": 0.01}
    usual = mill(tmp_path / "usual", **config)
    monkeypatch.setattr(compute, "Frontend", lambda device: Frontend(device, WithoutCompiler()))
    assert mill(tmp_path / "without", **config).digests() == usual.digests()
    assert said.messages.count("The CPU decodes FLAC, more slowly. There is no compiler.") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("cause", ["compiler", "driver"])
def test_flac_whose_kernel_cannot_be_built_goes_to_the_cpu(
    tmp_path, demo, monkeypatch, said, cause
):
    config = {"corpus": demo / "audio/train", "gpu": True, "threads": 2}
    usual = mill(tmp_path / "usual", **config)
    build = runtime.cached_cubin

    def spoiled(text, architecture):
        if text != flac.KERNELS[0].text():
            return build(text, architecture)
        if cause == "compiler":
            return build(f"{text}\n#error spoiled", architecture)
        return build(text, 75 if architecture >= 80 else 90)

    runtime._load.cache_clear()
    monkeypatch.setattr(runtime, "cached_cubin", spoiled)
    without = mill(tmp_path / "without", **config)
    assert without.digests() == usual.digests()
    assert [o.report["computed"]["decoded"].get("gpu", 0) > 0 for o in (usual, without)] == [1, 0]
    assert any(message.startswith("The CPU decodes FLAC") for message in said.messages)


@pytest.mark.gpu
def test_without_cuda_bindings_torch_does_the_work(tmp_path, demo, monkeypatch):
    runtime._load.cache_clear()
    for module in ("cuda.bindings", "cuda.bindings.driver"):
        monkeypatch.setitem(sys.modules, module, None)
    report = mill(tmp_path, corpus=demo / "audio/train", gpu=True).report
    assert report["verdict"] != "fail"
    assert report["computed"]["backends"]["features"] == ["torch"]
    assert report["computed"]["devices"] == [torch.cuda.get_device_name()]
