"""Stands between Snakemake and the terminal. Snakemake's own log file still gets every line."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger as snakemakes
from snakemake_interface_logger_plugins.common import LogEvent

from melmill.errors import MelmillError
from melmill.workflow.driver.executor import Executor
from melmill.workflow.driver.progress import Progress
from melmill.workflow.driver.snakemake_private import take_terminal_handler
from melmill.workflow.messages import ERASE, errors_in, is_live

_WORTH_SAYING = (
    *("Nothing to be done", "This was a dry-run", "Creating conda", "Trying to restart"),
    *("Terminating processes", "Will exit after", "Complete log", "Elapsed time"),
)
_SAID_BEFORE = "Exiting because a job", "At least one job did not"

log = logging.getLogger(__name__)


class Refusal(WorkflowError):  # type: ignore[misc]
    """Its message says all."""


@contextmanager
def shown_plainly() -> Iterator[None]:
    try:
        yield
    except (MelmillError, OSError) as error:
        raise Refusal(str(error)) from None


class Terminal(logging.Handler):
    def __init__(self, executor: Executor) -> None:
        super().__init__()
        self._executor, self._has_shown_jobs = executor, False
        self._theirs = take_terminal_handler() if executor.may_be_quiet else None
        self.has_bars = self._theirs is not None and is_live()
        self.followed: list[Progress] = []
        self._running: dict[int, bool] = {}
        """By job, whether it runs on this host."""
        snakemakes.addHandler(self)

    def emit(self, record: Any) -> None:
        event = getattr(record, "event", None)
        if event == LogEvent.JOB_INFO:
            self._running[record.jobid] = record.local
            for progress, path in product(self.followed, record.log):
                progress.job_began(Path(path))
        elif event == LogEvent.JOB_FINISHED:
            for progress in self.followed:
                progress.job_ended()
        elif event == LogEvent.JOB_ERROR and not self._running.pop(record.jobid, True):
            _tell_of_remote_failure(record)
        if self._theirs and self._passes(record, event):
            sys.stderr.write(ERASE * self.has_bars)
            self._theirs.handle(record)

    def _passes(self, record: logging.LogRecord, event: LogEvent | None) -> bool:
        text = str(record.msg)
        if event == LogEvent.ERROR and _is_explained(sys.exception()):
            return False
        if record.levelno >= logging.WARNING:
            return event != LogEvent.JOB_ERROR and not any(said in text for said in _SAID_BEFORE)
        if event == LogEvent.RUN_INFO and self._executor.workflow.dryrun:
            is_first, self._has_shown_jobs = not self._has_shown_jobs, True
            return is_first
        is_a_run = self._executor.has_begun or event == LogEvent.WORKFLOW_STARTED
        return not is_a_run or text.startswith(_WORTH_SAYING)


def _is_explained(error: BaseException | None) -> bool:
    """Says it in our words if it can. A job that ends with status 1 has said why."""
    if isinstance(error, Refusal | OSError):
        log.error("%s", error)
        return True
    while not isinstance(error, CalledProcessError | None):
        error = error.__context__
    if error and (status := error.returncode) != 1:
        number = -status if status < 0 else status - 128  # a shell's way to tell of a signal
        cause = signal.strsignal(number) if 0 < number < signal.NSIG else f"status {status}"
        cure = "If memory ran out, give fewer --cores. " * (number == signal.SIGKILL)
        log.error("A job ended early (%s). %sThe same command goes on from here.", cause, cure)
    return error is not None


def _tell_of_remote_failure(record: Any) -> None:
    for path in record.log[:1]:
        with suppress(OSError):  # it never began
            for error in errors_in(Path(path).read_text(errors="replace")):
                log.error("%s", error)
    cause = (record.rule_msg or "").partition("For further error details")[0].strip()
    log.error("A job of %s failed. %s See %s", record.rule_name, cause, " and ".join(record.log))
