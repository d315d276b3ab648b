"""Opens an output for reading."""

import os
from pathlib import Path

from melmill.errors import MelmillError
from melmill.store import Layout, Plan

PathLike = str | os.PathLike[str]


def finished_plan(output: PathLike) -> Plan:
    """It goes by where the folder lies now, not by where it was written."""
    plan = Plan.load(Layout(Path(output).resolve()))
    if not plan.receipt("verdict").exists():
        raise MelmillError(
            f"{plan.layout.root} is unfinished, or its verdict is 'fail'. "
            "Run the workflow until it succeeds."
        )
    return plan
