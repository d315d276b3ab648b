"""Spares each job the compiling of torch, where that was installed without bytecode."""

import importlib.util
import os
import sys
from pathlib import Path


def keep_if_missing() -> None:
    """Containers and uv often leave bytecode out, which adds seconds to the start of every job.

    It then goes to melmill's cache. Nothing is written beside the installed sources.
    """
    torch = importlib.util.find_spec("torch")
    if sys.pycache_prefix or not (torch and torch.cached and torch.origin):
        return
    python_keeps_it = not sys.dont_write_bytecode and os.access(Path(torch.origin).parent, os.W_OK)
    if not (Path(torch.cached).exists() or python_keeps_it):
        sys.pycache_prefix, sys.dont_write_bytecode = str(cache_home() / "bytecode"), False


def cache_home() -> Path:
    home = os.path.expanduser("~/.cache")  # noqa: PTH111 - Path.home() raises where there is none
    return Path(os.environ.get("XDG_CACHE_HOME") or home) / "melmill"
