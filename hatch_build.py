"""Puts the workflow's files into the wheel, where melmill/bundled.py finds them."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLED = ("Snakefile", "config", "envs", "profiles", "workflow")


class BundleWorkflow(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":  # which reads the checkout's files: a copy would go stale
            build_data["force_include"] |= {name: f"melmill/_bundled/{name}" for name in BUNDLED}
