"""All that melmill takes from Snakemake beyond its public and its plugins' interfaces."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime
from typing import Any

from snakemake.logging import logger


def limit(workflow: Any, resource: str) -> int | None:
    """What --resources gave. `_cores` and `_nodes` are --cores and --jobs on a cluster."""
    found = workflow.global_resources.get(resource)
    return None if found is None else found.value


def moves(workflow: Any, path: str) -> bool:
    """Whether a module's prefix, or a default storage, would put this output elsewhere."""
    return bool(workflow.modifier.modify_path(path, "output") != path)


def around_planning(
    workflow: Any,
    receipts: str,
    before: Callable[[], set[str]],
    after: Callable[[dict[str, bool]], None],
) -> None:
    """Have functions called when Snakemake works out which jobs to run.

    `onstart` comes too late, and neither for a module nor when there is nothing to do. `before`
    gives files that are outdated even if they exist, as is all that follows a forced job. `after`
    gets each file that is to be made, and whether its job waits for another. Our jobs are those
    with a receipt in the folder `receipts`.
    """
    build_dag = workflow._build_dag

    def build() -> None:
        outdated = before()
        _ignore_changed_inputs(workflow.persistence, receipts)
        build_dag()
        dag = workflow.dag
        _redo(workflow, outdated)
        jobs = [] if workflow.touch else dag.needrun_jobs()
        after({str(f): any(map(dag.needrun, dag.dependencies[j])) for j in jobs for f in j.output})
        workflow.iocache.deactivate()  # `after` may delete files, and `clear` would hide them all

    workflow._build_dag = build


def _ignore_changed_inputs(persistence: Any, receipts: str) -> None:
    """A job's inputs are bundles while it is to do and shards afterwards, which is no change."""
    changed = persistence.input_changed

    def input_changed(job: Any, file: Any = None) -> Any:
        is_ours = str(job.output.get("receipt", "")).startswith(receipts)
        return () if is_ours else changed(job, file=file)

    persistence.input_changed = input_changed


def _redo(workflow: Any, outdated: set[str]) -> None:
    """Inputs are `ancient`, so Snakemake redoes a job only if it takes its files for missing."""
    dag = workflow.dag
    forced = [j for j in dag.jobs if j.rule in dag.forcerules or dag.forcefiles & set(j.output)]
    jobs = [*dag.bfs(dag.depending, *forced), *(j for j in dag.jobs if outdated & set(j.output))]
    if not all(map(dag.needrun, jobs)):
        for job in jobs:
            workflow.iocache.exists_local.update(dict.fromkeys(job.output, False))
        workflow.async_run(dag.update_needrun())


def count_time_from(workflow: Any, began: datetime) -> None:
    """For the elapsed time that it gives at the end."""
    workflow.start_time = began


def take_terminal_handler() -> logging.Handler | None:
    """It then shows only what it is handed. There is none if a logger plugin has the terminal."""
    for handler in logger.handlers:
        if handler.name == "DefaultStreamHandler":
            logger.removeHandler(handler)
            return handler
    return None


def cancel_scheduler_timers() -> None:
    """Once the last job has ended, they would only hold the exit up for a second."""
    for timer in (t for t in threading.enumerate() if isinstance(t, threading.Timer)):
        if timer.function.__module__ == "snakemake.scheduling.job_scheduler":
            timer.cancel()
