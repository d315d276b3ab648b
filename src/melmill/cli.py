"""The `melmill` command."""

import argparse
import os
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path

from melmill import bundled
from melmill.errors import MelmillError
from melmill.layout import Layout
from melmill.locks import claim
from melmill.version import __version__


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:
        _run(arguments[1:])
    options = _parser().parse_args(arguments)
    try:
        return options.command(options)
    except (MelmillError, OSError) as error:
        print(f"melmill: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="melmill", description="Speech to training features.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the workflow; takes Snakemake's flags")

    init = commands.add_parser("init", help="write a commented config")
    init.add_argument("file", type=Path, nargs="?", default=Path("config.yaml"))
    init.set_defaults(command=_init)

    verify = commands.add_parser("verify", help="read an output back, and name what is damaged")
    verify.add_argument("output", type=Path)
    verify.set_defaults(command=_verify)

    clean = commands.add_parser("clean", help="list superseded shards, then delete them")
    clean.add_argument("output", type=Path)
    clean.add_argument("-n", "--dry-run", action="store_true", help="only list them")
    clean.add_argument("-y", "--yes", action="store_true", help="do not ask at a terminal")
    clean.set_defaults(command=_clean)
    return parser


def _run(flags: list[str]) -> None:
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


def _init(options: argparse.Namespace) -> int:
    if options.file.exists():
        raise MelmillError(f"{options.file} exists already. Name another file, or remove it.")
    options.file.write_text(bundled.DEFAULT_CONFIG.read_text())
    file = shlex.quote(str(options.file))
    print(f"Set `corpus` in {file}, then: melmill run --cores 8 --configfile {file}")
    return 0


def _verify(options: argparse.Namespace) -> int:
    from melmill.plan import Plan
    from melmill.verify import problems

    plan, count = Plan.load(Layout(options.output)), 0
    writable = os.access(plan.layout.state, os.W_OK)
    with claim(plan.layout.lock("run"), options.output) if writable else nullcontext():
        for problem in problems(plan, threads=min(8, os.cpu_count() or 1)):
            count += 1
            print(problem, flush=True)
    if count:
        cure = "Run" if writable else "Verify again with the right to write there, and run"
        raise MelmillError(f"Problems found: {count}. {cure} the workflow again to mend them.")
    print(f"{options.output} is sound: {len(plan.shards)} shards read back as written.")
    return 0


def _clean(options: argparse.Namespace) -> int:
    from melmill.clean import superseded
    from melmill.plan import Plan

    layout, asks = Layout(options.output), sys.stdin.isatty() and not options.yes
    Plan.load(layout)  # refuses a folder that is no output, before a lock is made in it
    with claim(layout.lock("run"), options.output):
        files = superseded(plan := Plan.load(layout))
        if not files:
            print("Nothing is superseded.")
            return 0
        print(*files, sep="\n")
        summary = f"{len(files)} files, {sum(file.stat().st_size for file in files) / 1e9:.3f} GB"
        print(f"{'Would delete' if options.dry_run else 'To delete'}: {summary}.", flush=True)
        if not plan.is_finished:
            cause = "The last run failed or is unfinished, so these may be the only good shards."
            if not (asks or options.dry_run):
                raise MelmillError(f"{cause} Finish a run, or clean at a terminal without --yes.")
            print(cause, file=sys.stderr)
        if options.dry_run or (asks and input("Go ahead? [y/N] ").lower() not in ("y", "yes")):
            return 0
        for file in files:
            file.unlink()
    print(f"Deleted {summary}.")
    return 0
