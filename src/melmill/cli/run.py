"""Runs the workflow; takes Snakemake's flags."""

import os
import re
from pathlib import Path
from unittest.mock import patch

from melmill import bundled
from melmill.workflow.messages import log_to_terminal
from melmill.workflow.start_and_exit import hasten

HELP = """\
usage: melmill run [CONFIG.yaml ...] [KEY=VALUE ...] [FLAG ...]

Turns the config's corpus into features. The same command resumes a run.

  melmill run my.yaml
  melmill run corpus=audio output=features
  melmill run my.yaml features.num_mel_bins=40 'cmvn.stats_from=[a, b]'

  -n, --dry-run       say what would be done and what disk it needs
  --cores N           use N cores, not all
  --resources gpu=N   allow N GPU jobs at once; 0 leaves the work to the CPU
  --profile slurm     submit the jobs to a SLURM cluster
  --config KEY=VALUE  the same as KEY=VALUE, for use after other flags
  -p                  show Snakemake's account of each job

Any other flag of Snakemake may follow: see `snakemake --help`.
`melmill init` writes a config, and `melmill estimate` tries it on a sample."""

_USAGE = "See `melmill run --help`.\n"
_FILE_FLAGS, _SETTING_FLAGS = ("--configfile", "--configfiles"), ("--config", "-C")
_TAKE_NO_PAIRS = "", "-n", "--dry-run", "-p", "--cores", "-c", "--jobs", "-j"
_TAKE_OTHER_YAML = "--workflow-profile", "--report-metadata"
_SAY_WHERE_JOBS_RUN = "--cores", "-c", "--jobs", "-j", "--profile", "--executor", "-e"
_PLAIN_FLAGS = re.compile(
    r"( (-n|--dry-run|-p|(--cores|-c)[ =]?(?P<cores>all|[1-9]\d*)|--resources gpu=(?P<gpu>\d+)))*"
)


def run(flags: list[str]) -> None:
    """This process becomes Snakemake, so that signals reach it."""
    if {"-h", "--help"} & set(flags):
        print(HELP)
        return
    hasten()
    arguments = snakemake_flags(flags)
    _plan_ahead(flags)
    from snakemake import cli, logging

    logging.logger.addFilter(lambda record: "Assuming unrestricted" not in str(record.msg))
    # A mistyped flag would bring a hundred lines of Snakemake's usage.
    with patch("argparse.ArgumentParser.format_usage", return_value=_USAGE):
        cli.main(arguments)


def snakemake_flags(flags: list[str]) -> list[str]:
    """The user's flags come last, and so overrule ours."""
    from melmill.cli.config_arguments import for_snakemake

    end = flags.index("--") if "--" in flags else len(flags)
    files, settings, others = _sorted(flags[:end])
    ours = ["--snakefile", str(bundled.SNAKEFILE), *_default_profile()]
    says_where = any(flag.startswith(_SAY_WHERE_JOBS_RUN) for flag in others)
    ours += ["--cores=all"] * (not says_where and "SNAKEMAKE_PROFILE" not in os.environ)
    pairs = for_snakemake(files, settings)
    config = ["--configfile", *files] * bool(files) + ["--config", *pairs] * bool(pairs)
    return [*ours, *others, *config, *flags[end:]]


def _plan_ahead(flags: list[str]) -> None:
    """Unless some flag or a profile might change the config, or where the jobs run."""
    from melmill.cli.config_arguments import config_of, for_snakemake
    from melmill.workflow.driver import head_start

    files, words, others = _sorted(flags)
    plain = _PLAIN_FLAGS.fullmatch("".join(f" {flag}" for flag in others))
    if not plain or "SNAKEMAKE_PROFILE" in os.environ:
        return
    log_to_terminal()
    cores = len(os.sched_getaffinity(0))
    if plain["cores"] not in (None, "all"):
        cores = min(cores, int(plain["cores"]))
    head_start.begin(config_of(files, for_snakemake(files, words)), cores, plain["gpu"] != "0")


def _sorted(words: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Into config files, settings and the rest. A word belongs to the last flag before it."""
    files: list[str] = []
    settings: list[str] = []
    others: list[str] = []
    flag = ""
    for word in words:
        if word.startswith("-"):
            flag, _, value = word.partition("=")
            if flag not in (*_FILE_FLAGS, *_SETTING_FLAGS, "--profile"):
                others.append(word)
                continue
            if not (word := value):
                continue
        is_yaml = word.endswith((".yaml", ".yml")) and "=" not in word
        if flag == "--profile":
            others += [flag, _profile(word)]
            flag = ""
        elif flag in _FILE_FLAGS or (is_yaml and flag not in _TAKE_OTHER_YAML):
            files.append(word)
        elif flag in _SETTING_FLAGS or _is_setting(word, flag):
            settings.append(word)
        else:
            others.append(word)
    return files, settings, others


def _is_setting(word: str, flag: str) -> bool:
    from melmill.config.schema import schema_of

    key, is_pair, _ = word.partition("=")
    is_ours = flag == "--resources" and key.partition(".")[0] in schema_of()["properties"]
    return bool(is_pair) and (flag in _TAKE_NO_PAIRS or is_ours)


def _default_profile() -> list[str]:
    """As flags: Snakemake would announce a profile, and prefer one in the working directory."""
    import yaml

    flags = ["--workflow-profile=none"]
    for key, value in yaml.safe_load((bundled.DEFAULT_PROFILE / "config.yaml").read_text()).items():
        (only,) = value if isinstance(value, list) else [value]
        flags.append(f"--{key}" if only is True else f"--{key}={only}")
    return flags


def _profile(name: str) -> str:
    """The bundled SLURM profile answers to its names, unless a profile of the user's lies there."""
    is_ours = name.rstrip("/") in ("slurm", "workflow/profiles/slurm")
    is_theirs = any(any(Path(name).glob(f"{stem}*.yaml")) for stem in ("config", "profile"))
    return str(bundled.SLURM_PROFILE) if is_ours and not is_theirs else name
