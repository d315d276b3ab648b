"""A GPU that is short of memory, or cannot build a kernel, costs time and changes no byte."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from melmill.base import Stopwatch
from melmill.base.parallel import ThreadPool
from melmill.errors import MelmillError
from melmill.features.backends.cuda import flac, runtime
from melmill.features.backends.cuda.bare_gpu import BareGpu
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.driver import OutOfMemoryError
from melmill.features.frontend import Frontend
from melmill.pipeline import loader, normalizer, transfers
from melmill.store import rows, shard
from melmill.workflow.stages.compute import Compute
from tests.emulator import driver
from tests.harness import mill

SHORTAGES = {
    "driver": lambda: OutOfMemoryError(),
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
    config["corpus"]["path"] = config["corpus"]["path"].with_name("train")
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
def test_a_real_shortage_of_the_drivers_is_retried(no_waiting):
    gpu, sizes = BareGpu(0), iter([1 << 42, 1000])
    own = transfers.Transfers(Frontend(launcher=gpu), ThreadPool(1), batch_values=None)
    zeros = own.download(own.retry(lambda: gpu.new((next(sizes),), np.uint8, zeroed=True)))
    own.wait()
    assert zeros.tolist() == [0] * 1000


@pytest.mark.gpu
def test_a_real_accelerator_error_is_retried():
    program = """
import torch
from melmill.base.parallel import ThreadPool
from melmill.features.frontend import Frontend
from melmill.pipeline.transfers import Transfers
sizes = iter([1 << 42, 1000])
transfers = Transfers(Frontend("cuda"), ThreadPool(1), batch_values=None)
print(int(transfers.retry(lambda: torch.ones(next(sizes), device="cuda").sum())))
"""
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}  # so CUDA itself refuses
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"1000\n"


def without_compiler(*_):
    raise KernelUnavailable("There is no compiler.")


def test_flac_falls_back_as_every_step_does(tmp_path, demo, monkeypatch, said):
    config = {"corpus": demo / "audio/train", "batch_minutes": 0.01}
    usual = mill(tmp_path / "usual", **config)
    driver.install(monkeypatch)
    monkeypatch.setattr(driver.EmulatedGpu, "launch", without_compiler)
    without = mill(tmp_path / "without", gpu=True, **config).features("normalized")
    for name, values in usual.features("normalized").items():
        np.testing.assert_array_equal(values, without[name])
    assert (
        said.messages.count("The CPU decodes FLAC and MP3, more slowly. There is no compiler.") == 1
    )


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

    monkeypatch.setattr(runtime, "cached_cubin", spoiled)
    without = mill(tmp_path / "without", **config)
    assert without.digests() == usual.digests()
    assert [o.report["computed"]["decoded"].get("gpu", 0) > 0 for o in (usual, without)] == [1, 0]
    assert any(message.startswith("The CPU decodes FLAC") for message in said.messages)


@pytest.mark.gpu
def test_without_cuda_bindings_torch_does_the_work(tmp_path, demo, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    report = mill(tmp_path, corpus=demo / "audio/train", gpu=True).report
    assert report["verdict"] != "fail"
    assert report["computed"]["backends"]["features"] == ["torch"]
    assert report["computed"]["devices"] == [torch.cuda.get_device_name()]


def test_a_shard_that_finds_no_gpu_does_not_hold_up_the_next(demo, tmp_path):
    plan = mill(tmp_path, corpus=demo / "audio/dev").plan
    plan = replace(plan, settings=replace(plan.settings, device="cuda"))
    compute = Compute(plan, "extract", threads=1, gpu=False, utterances=1, files=1)
    writing = compute.writing(plan.shards[0], "raw", tmp_path / "a.h5", Stopwatch())
    with pytest.raises(MelmillError, match="this job has no GPU"), writing:
        pass
    assert len(compute._allotters) == 1
