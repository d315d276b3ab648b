"""The workflow's own files, in a checkout or in an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parents[1]

JOB_MAIN = PACKAGE / "workflow" / "job_main.py"
SNAKEFILE = ROOT / "Snakefile"
DEFAULT_PROFILE = ROOT / "profiles" / "default"
SLURM_PROFILE = ROOT / "workflow" / "profiles" / "slurm"
DEFAULT_CONFIG = ROOT / "config" / "config.yaml"
CONFIG_SCHEMA = ROOT / "workflow" / "schemas" / "config.schema.yaml"
