"""The processes that stand by for a local run's jobs."""

import subprocess
import sys

from melmill import bundled, standby
from melmill.driver.executor import Executor


class Workers:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._beacon = standby.Beacon()
        self._recruiter: subprocess.Popen[bytes] | None = None

    def start_early(self) -> None:
        """So that they load torch while the corpus is read. If no job comes, they leave again."""
        executor, flags = self._executor, self.flags()
        count = min(executor.limit("gpu") or 0, executor.cores)
        if count and flags and executor.seems_to_run_locally and not executor.uses_conda:
            command = [sys.executable, "-P", str(bundled.JOB_MAIN), str(count), *flags]
            self._recruiter = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def flags(self) -> list[str]:
        """What makes a job's command look for a worker."""
        if self._executor.limit("mem_mb") is not None:
            return []  # a waiting worker holds memory that Snakemake would count as free
        return [standby.OPTION + self._beacon.name]

    def dismiss(self) -> None:
        self._beacon.close()
        if self._recruiter:
            self._recruiter.wait()
