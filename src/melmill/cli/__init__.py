"""The `melmill` command: a module for each of its commands, with a function of that name.

It may import any other package.
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from melmill.errors import MelmillError
from melmill.version import __version__


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:
        options = {"command": "run", "flags": arguments[1:]}
    else:
        options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        getattr(import_module(f"melmill.cli.{command}"), str(command))(**options)
    except (MelmillError, OSError) as error:
        print(f"melmill: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="melmill", description="Speech to training features.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the workflow; takes Snakemake's flags")
    init = commands.add_parser("init", help="write a commented config")
    init.add_argument("file", type=Path, nargs="?", default=Path("config.yaml"))
    verify = commands.add_parser("verify", help="read an output back, and name what is damaged")
    verify.add_argument("output", type=Path)
    clean = commands.add_parser("clean", help="list superseded shards, then delete them")
    clean.add_argument("output", type=Path)
    clean.add_argument("-n", "--dry-run", action="store_true", help="only list them")
    clean.add_argument("-y", "--yes", action="store_true", help="do not ask at a terminal")
    return parser
