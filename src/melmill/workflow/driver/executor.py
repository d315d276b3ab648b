"""Where and how Snakemake is going to run the jobs."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from melmill import bundled
from melmill.errors import ConfigError
from melmill.workflow.driver import snakemake_private


@dataclass(frozen=True)
class Executor:
    workflow: Any

    @property
    def in_job(self) -> bool:
        """Whether this process is a cluster job, reading the Snakefile once more."""
        return not self.workflow.is_main_process

    @property
    def has_begun(self) -> bool:
        """A run or a dry run. Never true for `--dag`, `--report` and their like."""
        return self.workflow.executor_plugin is not None

    @property
    def executes(self) -> bool:
        return self.has_begun and not self.workflow.dryrun

    @property
    def is_ours(self) -> bool:
        """Not where melmill is a module in another workflow."""
        ours = bundled.SNAKEFILE, bundled.ROOT / "workflow" / "Snakefile"
        return Path(self.workflow.main_snakefile).resolve() in ours

    @property
    def may_be_quiet(self) -> bool:
        """Not if the user asks for detail, nor within a workflow that is someone else's."""
        asked = self.workflow.output_settings
        wants_detail = asked.printshellcmds or asked.verbose or asked.debug_dag
        return self.is_ours and not (self.in_job or wants_detail or asked.show_failed_logs)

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
    def uses_conda(self) -> bool:
        methods = self.workflow.deployment_settings.deployment_method
        return any(method.name == "CONDA" for method in methods)

    @property
    def may_fork(self) -> bool:
        """Whether jobs are likely to run on this host, and surely need no other environment."""
        return self.is_ours and not (self.in_job or self.limit("_nodes") or self.uses_conda)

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
        return snakemake_private.limit(self.workflow, resource)

    def refuse_prefix(self, output: str) -> None:
        """A module's `prefix` would move the rules' files away from the plan."""
        if snakemake_private.moves(self.workflow, f"{output}/state"):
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


def cluster_has_gpus() -> bool:
    """False only if SLURM answers, and lists none."""
    command = ["sinfo", "--noheader", "--format=%G"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return True
    return "gpu" in listed.stdout
