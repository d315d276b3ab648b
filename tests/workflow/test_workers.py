"""The processes that stay from job to job, in real runs."""

import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from melmill import standby
from tests.harness import Output, snakemake_command


def melmill_processes(folder):
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            if words[1:2] == ["-P"] and process.cwd() == str(folder):
                found[process] = words[3:]
    return found


def watch(folder, config, *flags):
    """The arguments of every process that a run starts. None may outlive it for long."""
    seen = {}
    with subprocess.Popen(snakemake_command(folder, config, *flags), cwd=folder) as run:
        while run.poll() is None:
            seen |= melmill_processes(folder)
            time.sleep(0.01)
    deadline = time.monotonic() + standby.PATIENCE_SECONDS - 1
    while melmill_processes(folder):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return run.returncode, list(seen.values())


def test_workers_start_before_the_plan_and_do_all_the_computing(tmp_path, config, monkeypatch):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "TRUE")  # which HDF5 reads as it is loaded
    status, seen = watch(tmp_path, config, "--resources", "gpu=2")
    assert status == 0
    assert any(words[0] == "2" for words in seen)
    forked = [words[0] for words in seen if "/extract/" in words[0] or "/normalize/" in words[0]]
    assert len(forked) == len(set(forked)), "a command has had to fork a worker of its own"
    assert Output(tmp_path / "results").report["verdict"] != "fail"


def test_workers_leave_if_planning_fails(tmp_path):
    (tmp_path / "empty").mkdir()
    assert watch(tmp_path, {"corpus": "empty"}, "--resources", "gpu=1")[0] != 0


@pytest.mark.parametrize("flags", [["--dry-run"], ["mem=9GB"]], ids=["dry", "rationed"])
def test_no_worker_stands_by_in_a_dry_run_or_on_rationed_memory(tmp_path, config, flags):
    status, seen = watch(tmp_path, config, "--resources", "gpu=2", *flags)
    assert (status, bool(seen)) == (0, flags != ["--dry-run"])
    assert not [word for words in seen for word in words if word.startswith(standby.OPTION)]
