"""Starts the private cluster of `slurm-cluster`, and runs commands on it."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import missing

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")


class Cluster:
    def __init__(self, pid):
        self._pid = pid

    def start(self, *command, cwd="/", **options):
        """Inside the cluster's namespaces, so that it too ends with the cluster."""
        enter = ["nsenter", f"--target={self._pid}", "--net", "--mount", "--uts", f"--wd={cwd}"]
        enter.append(f"--pid=/proc/{self._pid}/ns/pid_for_children")
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        return subprocess.Popen([*enter, *command], env=_environment(), **options)

    def run(self, *command, cwd="/", succeeds=True):
        process = self.start(*command, cwd=cwd)
        said, _ = process.communicate(timeout=600)
        assert (process.returncode == 0) == succeeds, said
        return said

    def jobs(self):
        """Every job so far, in order of submission, under the field names of scontrol."""
        lines = self.run("scontrol", "--oneliner", "show", "job").splitlines()
        jobs = [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines]
        return sorted(filter(None, jobs), key=lambda job: int(job["JobId"]))


@contextmanager
def private_cluster(folder):
    if not all(map(shutil.which, PROGRAMS)) or not Path("/etc/slurm").is_dir():
        missing("Debian's slurmctld, slurmd, slurm-client, munge and iproute2")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        missing("root, to give a SLURM cluster its own namespaces")
    command = [Path(__file__).with_name("slurm-cluster"), folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=_environment(), text=True, **pipes) as script:
        assert script.stdout.readline() == "ready\n", "the cluster did not start"
        yield Cluster(script.pid)


def _environment():
    """Without what belongs to any real cluster that the tests may be running on."""
    theirs = ("SLURM", "SBATCH", "SRUN", "SINFO")
    return {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
