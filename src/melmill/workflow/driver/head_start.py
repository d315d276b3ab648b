"""What `melmill run` begins ahead of Snakemake, which takes a second to import."""

import atexit
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from functools import cache
from threading import Thread
from typing import NamedTuple

from melmill.config import Settings
from melmill.pipeline import devices
from melmill.workflow.forks.server import serving
from melmill.workflow.planning.planner import Planner


class Planned(NamedTuple):
    settings: Settings
    planner: Planner
    began: datetime


ahead: list[Planned] = []
"""For the run whose Snakefile is given the same settings."""


def planned(
    settings: Settings, cores: int, has_gpus: bool, *chores: Callable[[], object]
) -> Planned:
    """Each chore gets a thread while the workers plan. So does the GPUs' slow driver."""
    if ahead and ahead[-1].settings == settings:
        return ahead.pop()
    if has_gpus and settings.device != "cpu":
        chores += (devices.usable_gpus,)

    def meanwhile() -> None:
        for chore in chores:
            Thread(target=chore, daemon=True).start()

    began = datetime.now()
    return Planned(settings, Planner(settings, cores, meanwhile), began)


@cache
def fork_command(downloads: bool) -> list[str]:
    """Starts the server of this process's jobs."""
    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(serving(downloads))
