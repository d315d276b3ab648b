"""Tries a sample of the corpus on this machine, and foretells the run's disk and time."""

import json
import os
import tempfile
import time
from pathlib import Path

from melmill.workflow.messages import log_to_terminal
from melmill.workflow.start_and_exit import hasten


def estimate(config: list[str], cores: int | None, as_json: bool) -> None:
    began = time.monotonic()  # a run has these imports too, so they count
    hasten()
    import snakemake.cli  # noqa: F401

    from melmill.cli.config_arguments import config_of, for_snakemake
    from melmill.config.load import load_settings
    from melmill.workflow.driver import disk
    from melmill.workflow.estimating import outlook
    from melmill.workflow.estimating.forecast import forecast

    log_to_terminal()
    files = [word for word in config if "=" not in word]
    pairs = for_snakemake(files, [word for word in config if "=" in word])
    settings = load_settings(config_of(files, pairs))
    output = Path(settings.output)
    with tempfile.TemporaryDirectory(prefix=".melmill-", dir=disk.beside(output)) as scratch:
        found = forecast(settings, cores or len(os.sched_getaffinity(0)), Path(scratch), began)
    facts = outlook.facts(found, output)
    print(json.dumps(facts, indent=2) if as_json else outlook.in_words(facts))
