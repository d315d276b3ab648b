"""Tries a sample of the corpus on this machine, and foretells the run's disk and time."""

import json
import os
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from melmill.workflow.messages import log_to_terminal
from melmill.workflow.start_and_exit import hasten

if TYPE_CHECKING:
    from melmill.config import Settings


def estimate(config: list[str], cores: int | None, as_json: bool) -> None:
    began = time.monotonic()  # a run has these imports too, so they count
    hasten()
    from melmill.workflow.driver import disk
    from melmill.workflow.estimating import outlook
    from melmill.workflow.estimating.forecast import forecast

    log_to_terminal()
    settings = _settings(config)
    output = Path(settings.output)
    with tempfile.TemporaryDirectory(prefix=".melmill-", dir=disk.beside(output)) as scratch:
        found = forecast(settings, cores or len(os.sched_getaffinity(0)), Path(scratch), began)
    facts = outlook.facts(found, output)
    print(json.dumps(facts, indent=2) if as_json else outlook.in_words(facts))


def _settings(words: list[str]) -> "Settings":
    from snakemake.cli import parse_config
    from snakemake.exceptions import WorkflowError
    from snakemake.settings.types import ConfigSettings

    from melmill.cli.config_arguments import for_snakemake
    from melmill.config.load import load_settings
    from melmill.errors import ConfigError
    from melmill.workflow.driver.config_text import as_typed

    files = [word for word in words if "=" not in word]
    pairs = for_snakemake(files, [word for word in words if "=" in word])
    try:
        given = ConfigSettings(parse_config(pairs), list(map(Path, files)), pairs)
    except (WorkflowError, ValueError) as error:
        raise ConfigError(str(error)) from None
    return load_settings(as_typed(given.overwrite_config, files, given))
