"""The object that the Snakefile asks for its shards, paths and resources."""

import atexit
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from itertools import starmap
from pathlib import Path
from threading import Event, Thread
from typing import Any, ClassVar

from snakemake.exceptions import WorkflowError

from melmill import bundled
from melmill.config import Settings
from melmill.config.load import load_settings
from melmill.errors import ConfigError, MelmillError
from melmill.store import SHARD_RULES, Layout, Plan
from melmill.store.exports import chosen_exports
from melmill.workflow import standby
from melmill.workflow.driver import preflight, resources
from melmill.workflow.driver.executor import Executor, cluster_has_gpus
from melmill.workflow.driver.gpus import local_gpu_jobs
from melmill.workflow.driver.progress import Progress
from melmill.workflow.driver.snakemake_private import around_planning, cancel_scheduler_timers
from melmill.workflow.planning.planner import Planner

SHARD = "{shard}"

log = logging.getLogger(__name__)


@contextmanager
def _shown_plainly() -> Iterator[None]:
    try:
        yield
    except (MelmillError, OSError) as error:
        raise WorkflowError(str(error)) from None


class Run:
    """Plans while the Snakefile is read, so that a dry run knows every job.

    The output is first touched when Snakemake is about to execute.
    """

    _of_workflows: ClassVar[list["Run"]] = []

    @classmethod
    @_shown_plainly()
    def of(cls, config: Mapping[str, Any], workflow: Any) -> "Run":
        """Each `use rule` reads a module's Snakefile anew, and all of them must share one run."""
        _log_to_terminal()
        settings, executor = load_settings(config), Executor(workflow)
        executor.refuse_prefix(settings.output)
        for run in cls._of_workflows:
            if run._executor.workflow is workflow and run.settings == settings:
                return run
        cls._of_workflows.append(run := cls(settings, executor))
        atexit.register(run.end)  # Snakemake calls no `onsuccess` of a module
        return run

    def __init__(self, settings: Settings, executor: Executor) -> None:
        self.settings, self.layout = settings, Layout(Path(settings.output))
        self._executor, self._ending = executor, ExitStack()
        self.exports, self._worker_flags = chosen_exports(settings), list[str]()
        if executor.in_job and self.layout.plan.exists():
            self.plan = Plan.load(self.layout)
            return
        self._planner = Planner(settings, executor.cores)
        self.plan = self._planner.plan
        if not executor.in_job:
            checks = (job for job in self.plan.jobs() if job[0] in ("validate", "report"))
            receipts = {str(self.layout.receipt(*job)) for job in checks}
            around_planning(executor.workflow, self._prepare, self._take_over, receipts)

    def everything(self, wildcards: object) -> list[str]:
        return [str(path) for job in self.plan.jobs() for path in self.plan.files(*job)]

    def has(self, rule: str) -> bool:
        return rule in self.plan.receipts

    def shards(self, copy: str, splits: list[str] | None = None) -> list[str]:
        """Their names in that copy or, with "validation", those of their checks."""
        shards = self.plan.shards if splits is None else self.plan.shards_of(*splits)
        return [getattr(shard, copy) for shard in shards]

    @property
    def gathered_splits(self) -> list[str]:
        return [] if self.plan.frozen_stats else self.settings.stats_from

    @property
    def reported_rules(self) -> list[str]:
        return [rule for rule in self.plan.receipts if rule not in ("report", "verdict")]

    def outputs(self, rule: str) -> list[str]:
        return [str(path) for path in self.plan.outputs(rule, self._name(rule))]

    def receipt(self, rule: str) -> str:
        return str(self.layout.receipt(rule, self._name(rule)))

    def log(self, rule: str) -> str:
        return str(self.layout.log(rule, SHARD if self._name(rule) == SHARD else "all"))

    def _name(self, rule: str) -> str:
        return self.plan.receipts.get(rule, self.plan.stats if rule == "stats" else SHARD)

    def command(self, wildcards: object, output: Any) -> list[str]:
        """As a function of `output`, it is none of the parameters whose change reruns a job."""
        python = "python" if self._executor.uses_conda else sys.executable
        computes = Path(output.receipt).parent.name in SHARD_RULES.values()
        return [python, "-P", str(bundled.JOB_MAIN), output.receipt, *self._worker_flags * computes]

    def gpus(self, wildcards: object) -> int:
        return min(1, self._local_gpu_jobs) if self._executor.is_local else self._cluster_gpus

    def threads(self, rule: str) -> Callable[[Any], int]:
        def count(wildcards: Any) -> int:
            if not self._executor.is_local:
                asked = resources.cluster_threads(self.plan, wildcards.shard)
                return self._executor.allocated_cores or asked
            seconds = self.plan.shard(wildcards.shard).group.seconds
            share = seconds / self._seconds_left[rule] if self._seconds_left[rule] else 1
            gpu_jobs = 0 if rule == "validate" else self._local_gpu_jobs
            return resources.threads(self._executor.limit("_cores") or 1, share, gpu_jobs)

        return count

    def local_threads(self, wildcards: object) -> int:
        """For rules that stay on this host, and spread their shards over processes."""
        return max(1, min(self._executor.cores // 2, len(self.plan.shards), 8))

    def memory_mb(self, rule: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: resources.memory_mb(
            self.plan, rule, wildcards.shard, attempt
        )

    def minutes(self, wildcards: Any, attempt: int) -> int:
        return resources.minutes(self.plan, wildcards.shard, attempt)

    def end(self) -> None:
        """Tidy up and let go of the output. A run that is killed loses nothing by missing this."""
        self._ending.close()

    @_shown_plainly()
    def _prepare(self) -> None:
        if not self.settings.corpus:
            raise ConfigError(
                "No corpus is set. Add --config corpus=PATH, or --configfile with one."
            )
        self._executor.refuse_unreachable_python()
        self._describe()
        gpus = self.gpus(None)
        if self._executor.executes:
            self._ending.enter_context(preflight.holding(self.plan))
            if self._executor.is_local and gpus:
                self._executor.workflow.register_resource("gpu", self._local_gpu_jobs)
            # A waiting worker holds memory that Snakemake would count as free.
            if self._executor.is_local and self._executor.limit("mem_mb") is None:
                beacon = self._ending.enter_context(closing(standby.Beacon()))
                self._worker_flags = [standby.OPTION + beacon.name]

    @_shown_plainly()
    def _take_over(self, to_make: dict[str, bool]) -> None:
        if not self._executor.executes:
            return
        plan = self.plan
        self._planner.ownership.refuse_to_replace(
            rule for rule in plan.deliverables if str(plan.receipt(rule)) in to_make
        )
        self._planner.commit(on_gpus=bool(self.gpus(None)))
        for receipt in starmap(self.layout.receipt, plan.jobs()):
            if to_make.get(str(receipt)):  # or a kill would leave it standing on a new input
                receipt.unlink(missing_ok=True)
        self._ending.callback(cancel_scheduler_timers)
        self._ending.callback((ended := Event()).set)
        Thread(target=Progress(plan).follow, args=[ended], daemon=True).start()

    def _describe(self) -> None:
        for split in self.settings.corpus:
            groups = [shard.group for shard in self.plan.shards_of(split)]
            utterances, seconds = sum(g.utterances for g in groups), sum(g.seconds for g in groups)
            sizes = f"{utterances:,} utterances, {seconds / 3600:,.2f} hours, {len(groups)} shards"
            log.warning("%s: %s", split, sizes)
        previous = self._planner.previous
        if previous and previous.settings.shard_hours != self.settings.shard_hours:
            log.warning("The new shard_hours holds for new shards. Existing ones stay as they are.")

    @cached_property
    def _cluster_gpus(self) -> int:
        device = self.plan.settings.device
        if device == "cpu" or self._executor.limit("gpu") == 0:
            return local_gpu_jobs(device, 0)  # none, or a refusal of device: cuda
        if device == "auto" and not self._executor.in_job and not cluster_has_gpus():
            log.warning("SLURM lists no GPU on this cluster, so its CPUs do the work.")
            return 0
        return 1

    @cached_property
    def _local_gpu_jobs(self) -> int:
        return local_gpu_jobs(self.settings.device, self._executor.limit("gpu"))

    @cached_property
    def _seconds_left(self) -> dict[str, float]:
        left = dict.fromkeys(("extract", "normalize", "validate"), 0.0)
        for rule, name in self.plan.jobs():
            if rule in left and not self.plan.is_done(rule, name):
                left[rule] += self.plan.shard(name).group.seconds
        return left


def _log_to_terminal() -> None:
    logger = logging.getLogger("melmill")
    if not logger.handlers:
        logger.addHandler(handler := logging.StreamHandler(sys.stderr))
        handler.setFormatter(logging.Formatter("melmill: %(message)s"))
        logger.propagate = False
