import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field

import pytest
import torch

from melmill.config.load import load_settings
from melmill.errors import ConfigError, MelmillError
from melmill.pipeline import devices
from melmill.pipeline.devices import libcuda
from melmill.pipeline.devices.leases import lease
from melmill.pipeline.devices.torch_build import TorchBuild
from melmill.workflow.driver.gpus import local_gpu_jobs
from melmill.workflow.stages.runner import run_job
from tests.harness import mill

CUDA_13 = TorchBuild("2.11.0+cu130", 13, [(7, 5), (8, 0), (8, 6), (9, 0), (10, 0), (12, 0)], [])
CUDA_12 = TorchBuild("2.11.0+cu126", 12, [(5, 0), (6, 0), (7, 0), (8, 0), (9, 0)], [])
NO_CUDA = TorchBuild("2.11.0+cpu", None, [], [])
OUT_OF_MEMORY, NO_DEVICE, MISMATCH = 2, 100, 803
NAMES = {OUT_OF_MEMORY: b"CUDA_ERROR_OUT_OF_MEMORY", MISMATCH: b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"}


@dataclass
class Card:
    name: str = "H100"
    capability: tuple = (9, 0)
    mode: int = 0
    opening: int = 0
    gigabytes: int = 80


V100 = Card("V100", (7, 0))


@dataclass
class Driver:
    """Stands in for libcuda."""

    cards: list
    version: int = 13000
    starting: int = 0
    opened: list = field(default_factory=list)

    def cuInit(self, flags):
        return self.starting or (0 if self.cards else NO_DEVICE)

    def cuGetErrorName(self, result, name):
        name._obj.value = NAMES[result]

    def cuDriverGetVersion(self, version):
        version._obj.value = self.version

    def cuDeviceGetCount(self, count):
        count._obj.value = len(self.cards)

    def cuDeviceGet(self, device, ordinal):
        device._obj.value = ordinal

    def cuDeviceGetUuid_v2(self, uuid, device):
        uuid.raw = bytes([device]) * 16

    def cuDeviceGetName(self, name, size, device):
        name.value = self.cards[device].name.encode()

    def cuDeviceTotalMem_v2(self, memory, device):
        memory._obj.value = self.cards[device].gigabytes << 30

    def cuDeviceGetAttribute(self, value, attribute, device):
        card = self.cards[device]
        major, minor = card.capability
        value._obj.value = {20: card.mode, 75: major, 76: minor}[attribute]

    def cuDevicePrimaryCtxRetain(self, context, device):
        self.opened.append(device)
        return self.cards[device].opening


@pytest.fixture
def host(monkeypatch, tmp_path):
    """Gives this process a driver with some cards, and a build of torch."""

    def forget():
        devices.usable_gpus.cache_clear()
        devices.claim.cache_clear()

    def equip(*cards, build=CUDA_13, **driver):
        driver = Driver(list(cards), **driver)
        monkeypatch.setattr(libcuda, "_library", lambda: driver)
        monkeypatch.setattr(TorchBuild, "installed", lambda: build)
        forget()
        return driver

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield equip
    forget()


def claim_anew():
    """As the next job's process would."""
    devices.claim.cache_clear()
    gpu = devices.claim().result()
    return gpu and gpu.ordinal


def test_a_gpu_is_shared_only_when_none_is_free(tmp_path):
    held = [lease(["a", "b", "c"], tmp_path) for _ in range(5)]
    assert [index for index, _ in held] == [0, 1, 2, 0, 1]
    os.close(held[2][1])
    assert lease(["a", "b", "c"], tmp_path)[0] == 2


def test_runs_that_see_different_gpus_agree_on_which_is_busy(tmp_path):
    lease(["b"], tmp_path)
    assert lease(["b", "a"], tmp_path)[0] == 1


def test_a_killed_job_frees_its_gpu(tmp_path):
    program = "from melmill.pipeline.devices.leases import *; "
    program += f"lease(['a'], Path({str(tmp_path)!r})); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", program], **pipes) as job:
        job.stdout.readline()
        index, held = lease(["a", "b"], tmp_path)
        os.close(held)
        job.kill()
    assert (index, lease(["a", "b"], tmp_path)[0]) == (1, 0)


@pytest.mark.parametrize(
    ("cores", "cards", "jobs"),
    [(4, [Card()], 1), (64, [Card()], 8), (32, [Card()] * 3, 9), (64, [Card(mode=3)] * 2, 2)],
)
def test_with_no_flag_every_gpu_gets_the_jobs_that_the_cores_can_feed(host, cores, cards, jobs):
    host(*cards)
    assert local_gpu_jobs("auto", None, cores) == jobs


@pytest.mark.parametrize(
    ("corpus", "gigabytes", "jobs"),
    [
        ("data", 80, 4),
        ("s3://speech/data", 80, 16),
        ("s3://speech/data", 8, 4),
        ({"train": {"path": "a.tsv", "root": "s3://speech"}}, 24, 8),
    ],
)
def test_a_corpus_in_a_bucket_gets_more_jobs_if_they_fit(host, corpus, gigabytes, jobs):
    host(Card(gigabytes=gigabytes))
    assert local_gpu_jobs("auto", None, 16, load_settings({"corpus": corpus}).downloads) == jobs


def test_a_gpu_that_is_unfit_or_cannot_be_opened_is_passed_over(host):
    driver = host(V100, Card(opening=OUT_OF_MEMORY), Card(), Card())
    assert [claim_anew() for _ in range(3)] == [2, 3, 2]
    assert 0 not in driver.opened
    driver.cards[1].opening = 0
    assert claim_anew() == 1


@pytest.mark.parametrize(
    ("device", "limit", "cards", "jobs", "line"),
    [
        ("auto", None, [Card()] * 4, 4, "goes to 4 x H100, with gpu=4 jobs at once.$"),
        ("auto", 2, [Card(), Card("L4", (8, 9))], 2, "goes to 1 x H100 and 1 x L4, with gpu=2"),
        ("cuda", 2, [Card()], 2, "goes to 1 x H100, with gpu=2"),
        ("auto", 2, [Card(mode=3)], 1, "gpu=1 .* admits only one process"),
        ("auto", None, [V100, V100, Card()], 1, r"goes to 1 x H100.*\. V100.* too old"),
        ("auto", 0, [Card()], 0, "CPU does the work, as --resources gpu=0 asks"),
        ("cpu", 2, [Card()], 0, "CPU does the work, as device: cpu asks"),
    ],
)
def test_one_line_says_what_does_the_work(host, said, device, limit, cards, jobs, line):
    driver = host(*cards)
    assert local_gpu_jobs(device, limit) == jobs
    [message] = said.messages
    assert re.search(line, message)
    assert not driver.opened


OBSTACLES = {
    "old GPU": ([V100], {}, r"V100, .* 7\.0, is too old for torch 2.11.0\+cu130.* older CUDA"),
    "new GPU": ([Card("B200", (10, 0))], {"build": CUDA_12}, "B200, .* too new .* newer CUDA"),
    "old driver": ([Card()], {"version": 12040}, r"driver is too old: .* CUDA 12\.4.* Update"),
    "broken driver": ([Card()], {"starting": MISMATCH}, "SYSTEM_DRIVER_MISMATCH.* reboot"),
    "torch for CPUs": ([Card()], {"build": NO_CUDA}, "without CUDA. Install a CUDA build"),
    "prohibited": ([Card(mode=2)], {}, "GPU 0 admits no process.* --compute-mode"),
}
NO_GPU = [], {}, "No GPU is visible.* CUDA_VISIBLE_DEVICES"
FULL_GPU = [Card(opening=OUT_OF_MEMORY)], {}, "GPU 0 cannot be opened: CUDA_ERROR_OUT_OF_MEMORY"


@pytest.mark.parametrize(
    ("cards", "rest", "why"), [*OBSTACLES.values(), NO_GPU], ids=[*OBSTACLES, "no GPU"]
)
def test_what_rules_out_the_gpu_is_found_at_the_start(host, said, cards, rest, why):
    host(*cards, **rest)
    assert local_gpu_jobs("auto", 2) == 0
    [message] = said.messages
    assert re.match(f"The CPU does the work.*{why}", message)
    with pytest.raises(ConfigError, match=f"device is 'cuda'.*{why}"):
        local_gpu_jobs("cuda", 2)


def test_cuda_with_no_gpu_allowed_is_refused():
    with pytest.raises(ConfigError, match="gpu=0 forbids it"):
        local_gpu_jobs("cuda", 0)


def test_an_older_build_takes_an_older_gpu_and_driver(host):
    host(V100, build=CUDA_12, version=12000)
    assert local_gpu_jobs("cuda", None) == 1


@pytest.fixture
def cluster_job(host, demo, tmp_path, monkeypatch):
    """Runs an extraction that was planned on another host, and given a GPU there."""

    def run(device):
        with monkeypatch.context() as patch:
            patch.setattr("tests.harness.local_gpu_jobs", lambda *_: 1)
            patch.setattr("tests.harness.run_job", lambda *_: None)
            plan = mill(tmp_path / "out", corpus=demo / "audio/dev", device=device, gpu=True).plan
        job = next(job for job in plan.jobs() if job[0] == "extract")
        run_job(plan.layout, *job, threads=1, gpu=True)

    return run


@pytest.mark.parametrize(
    ("cards", "rest", "why"), [*OBSTACLES.values(), FULL_GPU], ids=[*OBSTACLES, "full GPU"]
)
def test_a_job_does_not_hold_a_gpu_that_it_cannot_use(host, cluster_job, cards, rest, why):
    host(*cards, **rest)
    with pytest.raises(MelmillError, match=f"can use no GPU.*{why}.*device: cpu"):
        cluster_job("auto")


def test_a_job_that_sees_no_gpu_uses_the_cpu_if_it_may(host, cluster_job, said):
    host()
    with pytest.raises(MelmillError, match="device is 'cuda', but this job has no GPU"):
        cluster_job("cuda")
    cluster_job("auto")
    assert f"The CPU does this job. {devices.NONE_VISIBLE}" in said.messages


def test_the_files_of_torch_say_what_torch_says():
    build = TorchBuild.installed()
    assert build.version == torch.__version__
    assert build.cuda == (torch.version.cuda and int(torch.version.cuda.split(".")[0]))
    flags = torch._C._cuda_getArchFlags() if build.cuda else ""
    for kind, found in {"sm": build.machine_code, "compute": build.ptx}.items():
        listed = map(int, re.findall(rf"{kind}_(\d+)", flags))
        assert {10 * major + minor for major, minor in found} == set(listed)


@pytest.mark.parametrize(
    ("flags", "capabilities"),
    [
        ("code=sm_80;-gencode;arch=compute_90a,code=sm_90a", [(8, 0), (8, 9), (9, 0)]),
        ("code=sm_86;-gencode;arch=compute_90,code=compute_90", [(8, 9), (9, 0), (12, 0)]),
        (None, [(7, 5), (8, 0), (8, 9), (9, 0), (12, 0)]),
    ],
    ids=["machine code", "ptx", "no headers"],
)
def test_which_gpus_a_build_runs_on(tmp_path, flags, capabilities):
    (tmp_path / "version.py").write_text("__version__ = '2.10.0'\ncuda = '12.8'\n")
    if flags:
        (folder := tmp_path / "include/ATen/cuda").mkdir(parents=True)
        (folder / "CUDAConfig.h").write_text(f'#define NVCC_FLAGS_EXTRA "{flags}"')
    gpus = [(7, 5), (8, 0), (8, 9), (9, 0), (12, 0)]
    assert list(filter(TorchBuild.in_folder(tmp_path).runs_on, gpus)) == capabilities


def test_the_check_does_not_import_torch():
    program = """
import sys
from melmill.pipeline.devices.torch_build import TorchBuild
from melmill.workflow.driver.gpus import local_gpu_jobs
TorchBuild.installed(), local_gpu_jobs("auto", None)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.gpu
def test_the_survey_agrees_with_torch():
    found = devices.usable_gpus()
    assert (len(found.usable), found.obstacle) == (torch.cuda.device_count(), "")
    for gpu in found.usable:
        theirs = torch.cuda.get_device_properties(gpu.ordinal)
        assert (gpu.name, gpu.capability) == (theirs.name, (theirs.major, theirs.minor))
        assert gpu.uuid == str(theirs.uuid).replace("-", "")


@pytest.mark.gpu
def test_the_drivers_errors_have_names():
    absent = devices.usable_gpus().usable[0]._replace(ordinal=999)
    with pytest.raises(libcuda.DriverError, match="CUDA_ERROR_INVALID_DEVICE"):
        libcuda.open_gpu(absent)


@pytest.mark.gpu
@pytest.mark.parametrize(("visible", "count"), [("", 0), ("0", 1)])
def test_cuda_visible_devices_is_respected(visible, count):
    program = "from melmill.pipeline.devices import usable_gpus; print(*map(len, usable_gpus()))"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": visible}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == f"{count} 0\n"
