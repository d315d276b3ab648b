"""What `melmill run` begins ahead of Snakemake, which takes a second to import."""

import atexit
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from functools import cache, partial
from importlib import import_module
from threading import Thread
from typing import NamedTuple

from melmill.base import Json
from melmill.config import Settings
from melmill.config.load import load_settings
from melmill.pipeline import devices
from melmill.workflow.forks.server import serving
from melmill.workflow.planning.planner import Planner


class HeadStart(NamedTuple):
    config: Json
    began: datetime
    settings: Settings
    planner: Planner


_begun: list[HeadStart] = []


def begin(config: Json, cores: int, has_gpus: bool) -> None:
    began, settings = datetime.now(), load_settings(config)
    start_forking(settings.downloads)
    planner = plan(settings, cores, has_gpus, partial(import_module, "snakemake.cli"))
    _begun.append(HeadStart(config, began, settings, planner))


def take(config: Json) -> HeadStart | None:
    """Only if Snakemake has come to the same config."""
    return _begun.pop() if _begun and _begun[-1].config == config else None


def plan(settings: Settings, cores: int, has_gpus: bool, *chores: Callable[[], object]) -> Planner:
    """Each chore gets a thread while the workers plan. So does the GPUs' slow driver."""
    if has_gpus and settings.device != "cpu":
        chores += (devices.usable_gpus,)

    def meanwhile() -> None:
        for chore in chores:
            Thread(target=chore, daemon=True).start()

    return Planner(settings, cores, meanwhile)


@cache
def start_forking(downloads: bool) -> list[str]:
    """`serving`, for the rest of this process."""
    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(serving(downloads))
