import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from melmill import devices
from melmill.driver.gpus import local_gpu_jobs
from melmill.errors import ConfigError


def test_a_gpu_is_shared_only_when_none_is_free(tmp_path):
    leases = [devices.lease(["a", "b", "c"], tmp_path) for _ in range(5)]
    assert [index for index, _ in leases] == [0, 1, 2, 0, 1]
    os.close(leases[2][1])
    assert devices.lease(["a", "b", "c"], tmp_path)[0] == 2


def test_runs_that_see_different_gpus_agree_on_which_is_busy(tmp_path):
    devices.lease(["b"], tmp_path)
    assert devices.lease(["b", "a"], tmp_path)[0] == 1


def test_a_killed_job_frees_its_gpu(tmp_path):
    program = (
        f"from melmill.devices import *; lease(['a'], Path({str(tmp_path)!r})); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", program], **pipes) as job:
        job.stdout.readline()
        index, held = devices.lease(["a", "b"], tmp_path)
        os.close(held)
        job.kill()
    assert (index, devices.lease(["a", "b"], tmp_path)[0]) == (1, 0)


@pytest.mark.parametrize(("compute_mode", "shareable"), [(0, True), (3, False)])
def test_an_exclusive_gpu_is_not_held_in_waiting(monkeypatch, tmp_path, compute_mode, shareable):
    def get_attribute(value, *_):
        value._obj.value = compute_mode

    def claim():
        leases.append(devices.lease(["a"], tmp_path)[1])
        return SimpleNamespace(result=lambda: 0)

    driver = SimpleNamespace(cuDeviceGetAttribute=get_attribute, cuDeviceGet=lambda *_: 0)
    leases = []
    monkeypatch.setattr(devices, "_driver", lambda: driver)
    monkeypatch.setattr(devices, "visible_gpus", lambda: ["a"])
    monkeypatch.setattr(devices, "_leases", leases)
    monkeypatch.setattr(devices, "claim", claim)
    assert not devices.holds_exclusively()
    assert devices.claim_if_shareable().result() == shareable == bool(leases)
    devices.claim()
    assert devices.holds_exclusively() != shareable
    devices.release()
    assert devices.lease(["a", "b"], tmp_path)[0] == 0


@pytest.mark.parametrize(
    ("device", "limit", "found", "jobs"),
    [
        ("auto", None, 4, 4),
        ("auto", 2, 4, 2),
        ("auto", 2, 1, 2),
        ("auto", 0, 4, 0),
        ("auto", 2, 0, 0),
        ("cpu", 2, 4, 0),
        ("cuda", 2, 0, None),
        ("cuda", 0, 4, None),
    ],
)
def test_how_many_jobs_use_gpus(monkeypatch, device, limit, found, jobs):
    monkeypatch.setattr(devices, "visible_gpus", lambda: ["uuid"] * found)
    if jobs is None:
        with pytest.raises(ConfigError, match="cuda"):
            local_gpu_jobs(device, limit)
    else:
        assert local_gpu_jobs(device, limit) == jobs


@pytest.mark.gpu
@pytest.mark.parametrize(("visible", "count"), [("", 0), ("0", 1)])
def test_cuda_visible_devices_is_respected(visible, count):
    program = "from melmill.devices import visible_gpus; print(len(visible_gpus()))"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": visible}
    assert int(subprocess.check_output([sys.executable, "-c", program], env=environment)) == count
