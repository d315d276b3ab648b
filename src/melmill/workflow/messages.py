"""How a run's processes share the terminal, and what a job's log looks like."""

import logging
import os
import re
import sys

ERASE = "\r\x1b[J"
"""Progress bars are drawn from the cursor downwards, so this makes room for a line."""

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
_ENTRY = re.compile(r"^[\d-]+ [\d:,]+ ([A-Z]+) ", re.MULTILINE)


def is_live() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def terminal_handler() -> logging.Handler:
    logging.raiseExceptions = False  # or a full disk would add a traceback to its own message
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(ERASE * is_live() + "melmill: %(message)s"))
    handler.setLevel(logging.WARNING)
    return handler


def log_to_terminal() -> None:
    logger = logging.getLogger("melmill")
    if not logger.handlers:
        logger.addHandler(terminal_handler())
        logger.propagate = False


def errors_in(log: str) -> list[str]:
    """From the text of a job's log."""
    _, *parts = _ENTRY.split(log)
    entries = zip(parts[::2], parts[1::2], strict=True)
    return [message.strip() for level, message in entries if level == "ERROR"]
