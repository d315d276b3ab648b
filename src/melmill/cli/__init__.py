"""The `melmill` command: a module for each of its commands, with a function of that name.

It may import any other package.
"""

import argparse
import os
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
    except BrokenPipeError:  # the reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MelmillError, OSError) as error:
        print(f"melmill: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is no number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="melmill", description="Speech to training features.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    init = commands.add_parser("init", help="write a commented config")
    init.add_argument("file", type=Path, nargs="?", default=Path("config.yaml"))
    estimate = commands.add_parser("estimate", help="try a sample, and foretell disk and time")
    estimate.add_argument("config", nargs="+", help="as for run: files, and KEY=VALUE")
    estimate.add_argument(
        "-c", "--cores", type=_positive, help="that the run will have; default: all"
    )
    estimate.add_argument("--json", dest="as_json", action="store_true", help="for programs")
    commands.add_parser("run", help="turn a corpus into features")
    show = commands.add_parser("show", help="one utterance's facts and picture")
    show.add_argument("output", type=Path)
    show.add_argument("name", metavar="id")
    show.add_argument("--split", help="where several have this id")
    show.add_argument("--png", type=Path, metavar="FILE", help="save the picture")
    verify = commands.add_parser("verify", help="read an output back, and name what is damaged")
    verify.add_argument("output", type=Path)
    clean = commands.add_parser("clean", help="list superseded shards, then delete them")
    clean.add_argument("output", type=Path)
    clean.add_argument("-n", "--dry-run", action="store_true", help="only list them")
    clean.add_argument("-y", "--yes", action="store_true", help="do not ask at a terminal")
    return parser
