"""index.html: one file, which asks the network for nothing."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from melmill.base import Json
from melmill.report import plots, svg
from melmill.report.excerpts import Excerpt


def render(facts: Json, excerpts: list[Excerpt]) -> str:
    """There is an excerpt for each of the facts' `worst_cases`."""
    return template().render(
        facts,
        facts=facts,
        excerpts=excerpts,
        plots=plots,
        config_text=yaml.safe_dump(facts["config"], sort_keys=False, allow_unicode=True),
    )


@cache
def template() -> Any:
    import jinja2  # as part of the work that another thread can do

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "hours": plots.hours,
        "duration": plots.duration,
        "colour": svg.colour,
        "brief": _brief,
        "level": _level,
    }
    return environment.get_template("page.html")


def _brief(text: str, most: int = 500) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _level(check: Json) -> str:
    return "note" if check["status"] == "pass" and check.get("noted") else check["status"]
