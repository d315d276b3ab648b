"""Runs the workflow; takes Snakemake's flags."""

import os
import sys
from pathlib import Path

from melmill import bundled


def run(flags: list[str]) -> None:
    """Becomes Snakemake, so that signals reach it."""
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *snakemake_flags(flags)])


def snakemake_flags(flags: list[str]) -> list[str]:
    """The user's flags come last, and so overrule ours."""
    found = ["--snakefile", str(bundled.SNAKEFILE)]
    # Snakemake would prefer any `default` or `profiles/default` in the working directory.
    found += ["--workflow-profile", str(bundled.DEFAULT_PROFILE)]
    for flag in flags:
        if flag.startswith("--profile="):
            found += ["--profile", _profile(flag.removeprefix("--profile="))]
        else:
            found.append(_profile(flag) if found[-1] == "--profile" else flag)
    return found


def _profile(name: str) -> str:
    """The bundled SLURM profile answers to its names, unless a profile of the user's lies there."""
    is_ours = name.rstrip("/") in ("slurm", "workflow/profiles/slurm")
    is_theirs = any(any(Path(name).glob(f"{stem}*.yaml")) for stem in ("config", "profile"))
    return str(bundled.SLURM_PROFILE) if is_ours and not is_theirs else name
