"""A child process with little memory and time, so that a missing limit fails and does not hang."""

import os
import subprocess
import sys

from tests.harness import ROOT

_MEMORY = 4 << 30
_SECONDS = 300


def capped(function, *arguments):
    """Calls a test module's `function`, with each argument as text."""
    script = f"""
import resource, runpy, sys
resource.setrlimit(resource.RLIMIT_DATA, ({_MEMORY}, {_MEMORY}))
runpy.run_path({function.__code__.co_filename!r})[{function.__name__!r}](*sys.argv[1:])
"""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    env = os.environ | {"OMP_NUM_THREADS": "1"}  # or the memory needed would go by the cores
    done = subprocess.run(
        command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=_SECONDS
    )
    assert done.returncode == 0, done.stderr
