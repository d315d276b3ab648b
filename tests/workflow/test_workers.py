"""The processes that stay from job to job, in real runs."""

import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from melmill.workflow import standby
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


def test_workers_do_the_computing_and_leave_with_the_run(tmp_path, config):
    status, seen = watch(tmp_path, config)
    assert status == 0
    assert any(word.startswith(standby.OPTION) for words in seen for word in words)
    assert Output(tmp_path / "results").report["verdict"] != "fail"


@pytest.mark.parametrize("flag", ["--dry-run", "--dag"])
def test_nothing_is_started_where_nothing_runs(tmp_path, config, flag):
    assert watch(tmp_path, config, flag, "--resources", "gpu=2") == (0, [])


def test_no_worker_stands_by_on_rationed_memory(tmp_path, config):
    status, seen = watch(tmp_path, config, "--resources", "mem=9GB")
    assert status == 0
    assert any("/extract/" in words[0] for words in seen)
    assert not [word for words in seen for word in words if word.startswith(standby.OPTION)]
