"""Opens an output for reading."""

from melmill.errors import MelmillError
from melmill.library.arguments import PathLike, as_path
from melmill.store import Layout, Plan


def finished_plan(output: PathLike) -> Plan:
    """It goes by where the folder lies now, not by where it was written."""
    plan = Plan.load(Layout(as_path("output", output).resolve()))
    if not plan.receipt("verdict").exists():
        raise MelmillError(
            f"{plan.layout.root} is unfinished, or its verdict is 'fail'. "
            "Run the workflow until it succeeds."
        )
    return plan
