"""A job that is forked from the server behaves as one that its rule has started."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from melmill.base.locks import claim
from melmill.workflow.driver.executor import Executor
from melmill.workflow.forks.server import FLAG, serving
from tests.conftest import missing
from tests.harness import mill, snakemake


@pytest.fixture
def command():
    with serving(downloads=False) as words:
        yield words


@pytest.fixture
def job(tmp_path, config):
    """The plan, and the arguments of a job that is still to do."""
    plan = mill(tmp_path / "results", **config).plan
    (receipt := plan.receipt("publish_stats")).unlink()
    return plan, [str(receipt), "--log", str(tmp_path / "log")]


def server():
    children = psutil.Process().children()  # `cmdline()` would raise for another test's zombie
    (found,) = (p for p in children if FLAG in (p.as_dict(["cmdline"])["cmdline"] or ()))
    return found


def waiting_at(lock):
    """The server's descendant that has `lock` open."""
    for _ in range(6000):
        for process in server().children(recursive=True):
            with suppress(psutil.Error):
                if str(lock) in (file.path for file in process.open_files()):
                    return process
        time.sleep(0.01)
    pytest.fail("no fork has begun the job")


def test_a_job_has_the_temporary_folder_of_its_rule(tmp_path, config):
    (own := tmp_path / "own").mkdir()
    audio = next(path for path in sorted(config["corpus"].rglob("*")) if path.suffix == ".flac")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/wav.scp").write_text(f'a test "$TMPDIR$TMP" = {own}{own} && cat {audio} |\n')
    (tmp_path / "data/utt2dur").write_text("a 1\n")
    config = {"corpus": "data", "allow_commands": True}
    assert len(snakemake(tmp_path, config, "--default-resources", f"tmpdir='{own}'").cuts()) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGBUS])
def test_the_client_tells_what_ended_its_job(command, job, tmp_path, number):
    plan, arguments = job
    with claim(lock := plan.layout.lock("publish_stats"), tmp_path):
        client = subprocess.Popen([*command, *arguments])
        waiting_at(lock).send_signal(number)
        assert client.wait() == 128 + number
    assert subprocess.call([*command, *arguments]) == 0


def test_a_job_that_fails_fails_its_client(command, job, tmp_path):
    plan, arguments = job
    plan.layout.stats(plan.stats).unlink()
    assert subprocess.call([*command, *arguments]) == 1
    assert plan.stats in (tmp_path / "log").read_text()


def test_a_launcher_that_ignores_its_children_does_no_harm(job):
    plan, arguments = job
    plan.layout.stats(plan.stats).unlink()
    usual = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with serving(downloads=False) as command:
        signal.signal(signal.SIGCHLD, usual)
        assert subprocess.call([*command, *arguments], timeout=120) == 1


def test_a_job_ends_with_its_client(command, job, tmp_path):
    plan, arguments = job
    with claim(lock := plan.layout.lock("publish_stats"), tmp_path):
        with subprocess.Popen([*command, *arguments]) as client:
            fork = waiting_at(lock)
            client.kill()
        fork.wait(60)
    assert not plan.receipt("publish_stats").exists()


def test_jobs_outlive_the_server_and_start_without_it(command, job, tmp_path):
    plan, arguments = job
    with claim(lock := plan.layout.lock("publish_stats"), tmp_path):
        client = subprocess.Popen([*command, *arguments])
        waiting_at(lock)
        server().kill()
    assert client.wait() == 0
    plan.receipt("publish_stats").unlink()
    assert subprocess.call([*command, *arguments]) == 0
    assert plan.receipt("publish_stats").exists()


def test_another_user_gets_no_fork(command):
    if os.geteuid():
        missing("the right to act as another user")
    with socket.socket(socket.AF_UNIX) as stranger:
        os.seteuid(65534)
        try:
            stranger.connect(f"\0{command[3]}")
        finally:
            os.seteuid(0)
        stranger.settimeout(60)
        assert stranger.recv(1) == b""


def test_the_server_ends_with_whoever_started_it():
    script = (
        "from melmill.workflow.driver.head_start import *; start_forking(False); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-uc", script], **pipes) as run:
        run.stdout.readline()
        assert len(run.children()) == 1
        run.kill()
        assert run.communicate(timeout=60)[0] == b"", "the server would hold this pipe open"


def test_only_plain_runs_on_this_host_fork(tmp_path, config):
    assert "forks/client.py" in snakemake(tmp_path, config, "-n").said
    said = snakemake(tmp_path, config, "-n", "--executor", "slurm", "--jobs", "2").said
    assert ("job_main.py" in said, "forks/client.py" in said) == (True, False)


@pytest.mark.parametrize("differs", [None, "is_ours", "in_job", "uses_conda"])
def test_no_job_is_forked_out_of_an_environment_of_its_own(differs):
    usual = {"is_ours": True, "in_job": False, "uses_conda": False}
    facts = {name: value != (name == differs) for name, value in usual.items()}
    executor = SimpleNamespace(**facts, limit=lambda _: None)
    assert Executor.may_fork.fget(executor) == (differs is None)
