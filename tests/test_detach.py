import subprocess
import sys

import pytest


def start(then):
    program = (
        "import os, sys; from melmill.detach import continue_in_child\n"
        f"succeed = continue_in_child(); print('child', flush=True); {then}"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", program], text=True, **pipes)


@pytest.mark.parametrize(
    ("then", "status"),
    [
        ("succeed(); sys.stdin.read()", 0),  # which would never end by itself
        ("sys.exit(0)", 0),
        ("sys.exit(3)", 3),
        ("os.kill(os.getpid(), 9)", 137),
    ],
)
def test_the_command_ends_as_its_child_says(then, status):
    with start(then) as command:
        assert command.wait(timeout=60) == status
        assert command.stdout.read() == "child\n"


def test_killing_the_command_kills_its_child():
    with start("import time; time.sleep(60); print('survived')") as command:
        assert command.stdout.readline() == "child\n"
        command.kill()
        assert command.stdout.read() == ""
