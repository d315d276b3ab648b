"""Where and how Snakemake is going to run the jobs. Little of this is its public interface."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from melmill.errors import ConfigError


@dataclass(frozen=True)
class Executor:
    workflow: Any

    @property
    def in_job(self) -> bool:
        """Whether this process is a cluster job, reading the Snakefile once more."""
        return not self.workflow.is_main_process

    @property
    def executes(self) -> bool:
        """False for a dry run, and for `--dag`, `--report` and their like."""
        return self.workflow.executor_plugin is not None and not self.workflow.dryrun

    @property
    def is_local(self) -> bool:
        """Known only once the Snakefile has been read."""
        if self.in_job:
            return False
        if self.workflow.dryrun:
            # A dry run hides the executor that it stands in for. Any but the local one
            # requires --jobs and turns `use_threads` on.
            return not (self.limit("_nodes") and self.workflow.execution_settings.use_threads)
        return self.workflow.local_exec

    @property
    def seems_to_run_locally(self) -> bool:
        """All that can be told while the Snakefile is read. True for `--dag` and its like too."""
        return not (self.in_job or self.workflow.output_settings.dryrun or self.limit("_nodes"))

    @property
    def uses_conda(self) -> bool:
        methods = self.workflow.deployment_settings.deployment_method
        return any(method.name == "CONDA" for method in methods)

    @property
    def cores(self) -> int:
        """How many of this host's cores the run may use, be it a workstation or a login node."""
        limits = [len(os.sched_getaffinity(0)), self.limit("_cores")]
        if self.limit("_nodes"):
            limits.append(self.workflow.resource_settings.local_cores)
        return min(filter(None, limits))

    @property
    def allocated_cores(self) -> int | None:
        """What SLURM gave this job. Snakemake itself may count every core of the node."""
        allocated = os.environ.get("SLURM_CPUS_PER_TASK")
        return int(allocated) if allocated and self.in_job else None

    def limit(self, resource: str) -> int | None:
        limit = self.workflow.global_resources.get(resource)
        return None if limit is None else limit.value

    def around_planning(
        self, before: Callable[[], None], after: Callable[[dict[str, bool]], None], checks: set[str]
    ) -> None:
        """Have functions called when Snakemake works out which jobs to run.

        `onstart` comes too late, and neither for a module nor when there is nothing to do. `after`
        gets each file that is to be made, and whether its job waits for another. All that
        follows a forced job is redone, and so is all that follows one of the files `checks`.
        """
        workflow, build_dag = self.workflow, self.workflow._build_dag

        def build() -> None:
            before()
            build_dag()
            dag = workflow.dag
            _follow(workflow, checks)
            jobs = [] if workflow.touch else dag.needrun_jobs()
            after(
                {str(f): any(map(dag.needrun, dag.dependencies[j])) for j in jobs for f in j.output}
            )

            workflow.iocache.clear()  # `after` may have deleted files

        workflow._build_dag = build

    def refuse_prefix(self, output: str) -> None:
        """A module's `prefix` would move the rules' files away from the plan."""
        path = f"{output}/state"
        if self.workflow.modifier.modify_path(path, "output") != path:
            raise ConfigError(
                "melmill takes no module prefix and no default storage. "
                "Remove that, and set `output` in its config to a folder on a file system."
            )

    def refuse_unreachable_python(self) -> None:
        """Snakemake writes Python's path into a job's script unquoted, so each job would fail."""
        if not self.is_local and " " in sys.executable:
            raise ConfigError(
                f"Snakemake cannot start cluster jobs with '{sys.executable}'. "
                "Install melmill in an environment whose path has no spaces."
            )


def _follow(workflow: Any, checks: set[str]) -> None:
    """Inputs are `ancient`, so Snakemake redoes a job only if it takes one of them for missing."""
    dag = workflow.dag
    forced = [j for j in dag.jobs if j.rule in dag.forcerules or dag.forcefiles & set(j.output)]
    checking = [job for job in dag.needrun_jobs() if not checks.isdisjoint(job.output)]
    followers = list(dag.bfs(dag.depending, *forced, *checking))
    if not all(map(dag.needrun, followers)):
        for job in followers:
            workflow.iocache.exists_local.update(dict.fromkeys(job.output, False))
        workflow.async_run(dag.update_needrun())


def cancel_scheduler_timers() -> None:
    """Once the last job has ended, they would only hold the exit up for a second."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer) and "Scheduler." in repr(thread.function):
            thread.cancel()


def cluster_has_gpus() -> bool:
    """False only if SLURM answers, and lists none."""
    command = ["sinfo", "--noheader", "--format=%G"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return True
    return "gpu" in listed.stdout
