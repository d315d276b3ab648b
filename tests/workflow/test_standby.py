import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from melmill.workflow import standby

# Each job is a line of Python, and a worker first notes its process id.
PROGRAM = """
import os, sys, time
from melmill.workflow import standby
arguments = sys.argv[2:]
needed = lambda: not os.path.exists("enough")
worker = standby.delegate(sys.argv[1], arguments)
while arguments:
    open(arguments[0], "w").write(str(os.getpid()))
    exec(arguments[1])
    worker.offer()
    worker.succeed()
    arguments = worker.next_job(needed)
"""


@pytest.fixture
def beacon():
    with closing(standby.Beacon()) as beacon:
        yield beacon


@pytest.fixture
def start(tmp_path, beacon):
    def start(name, job="", **variables):
        command = [sys.executable, "-c", PROGRAM, beacon.name, name, job]
        with (tmp_path / f"{name}.said").open("w") as said:
            return subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, stderr=said)

    return start


@pytest.fixture
def run(tmp_path, start):
    """Returns the worker that did the job."""

    def run(name, job="", status=0, **variables):
        assert start(name, job, **variables).wait(timeout=60) == status
        return int((tmp_path / name).read_text())

    return run


def ends(pid):
    """Well before it would lose patience."""
    for _ in range(int(standby.PATIENCE_SECONDS * 50)):
        if not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return True
        time.sleep(0.01)
    return False


def test_one_worker_takes_job_after_job(run):
    assert run("a") == run("b") == run("c \n\udcff")


def test_a_job_has_its_own_environment(tmp_path, run):
    see = "import tempfile; print(os.getenv('A'), tempfile.gettempdir(), file=open('saw', 'w'))"
    assert run("a", see, A="1", TMPDIR="/var/tmp") == run("b", see, TMPDIR=str(tmp_path))
    assert (tmp_path / "saw").read_text() == f"None {tmp_path}\n"


def test_another_choice_of_gpus_gets_another_worker(run):
    assert run("a") != run("b", CUDA_VISIBLE_DEVICES="7")


@pytest.mark.parametrize(
    "change",
    ["os.umask(0o027)", "os.nice(1)", "resource.setrlimit(resource.RLIMIT_AS, [2**40] * 2)"],
)
def test_a_command_on_other_terms_gets_another_worker(run, monkeypatch, change):
    first = run("a")
    monkeypatch.setattr(sys.modules[__name__], "PROGRAM", f"import os, resource; {change}{PROGRAM}")
    assert run("b") != first


def test_commands_at_the_same_time_get_a_worker_each(tmp_path, start):
    def wave(prefix):
        meet = f"while len([n for n in os.listdir() if n[:-1] == '{prefix}']) < 4: time.sleep(0.01)"
        commands = [start(f"{prefix}{number}", meet) for number in range(4)]
        assert [command.wait(timeout=60) for command in commands] == [0] * 4
        return {(tmp_path / f"{prefix}{number}").read_text() for number in range(4)}

    first = wave("a")
    assert len(first) == 4
    assert wave("b") == first


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(
    ("job", "explained"), [("worker.fail(); sys.exit(1)", False), ("os.kill(os.getpid(), 9)", True)]
)
def test_a_failure_reaches_the_command_and_ends_the_worker(tmp_path, run, warm, job, explained):
    if warm:
        run("first")
    assert run("failing", job, status=1) != run("next")
    assert ("ended abruptly" in (tmp_path / "failing.said").read_text()) == explained


def test_a_worker_that_may_not_stay_succeeds_by_exiting(run):
    assert ends(run("a", "sys.exit(0)"))


@pytest.mark.parametrize("warm", [False, True])
def test_killing_the_command_kills_its_worker(tmp_path, run, start, warm):
    if warm:
        run("first")
    os.mkfifo(tmp_path / "begun")
    command = start("begun", "time.sleep(60)")
    worker = int((tmp_path / "begun").read_text())
    command.kill()
    command.wait()
    assert ends(worker)


@pytest.mark.parametrize("why", ["the run has ended", "no work is left", "nobody comes"])
def test_a_worker_does_not_stay_for_ever(tmp_path, beacon, run, why):
    worker = run("a", "standby.PATIENCE_SECONDS = 0.2" if why == "nobody comes" else "")
    if why == "the run has ended":
        beacon.close()
    elif why == "no work is left":
        (tmp_path / "enough").touch()
    assert ends(worker)


@pytest.mark.parametrize("stranger", ["worker", "command"])
def test_jobs_never_pass_between_users(run, stranger):
    pretend = "os.geteuid = lambda: os.getuid() + 1"
    if stranger == "worker":
        assert run("a", pretend) != run("b")
    else:
        first = run("a")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys.modules[__name__], "PROGRAM", f"import os; {pretend}{PROGRAM}")
            assert run("b", "sys.exit(0)") != first
