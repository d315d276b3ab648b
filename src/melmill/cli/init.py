"""Writes a commented config."""

import shlex
from pathlib import Path

from melmill import bundled
from melmill.errors import MelmillError


def init(file: Path) -> None:
    if file.exists():
        raise MelmillError(f"{file} exists already. Name another file, or remove it.")
    file.write_text(bundled.DEFAULT_CONFIG.read_text())
    quoted = shlex.quote(str(file))
    print(f"Set `corpus` in {quoted}, then: melmill run --cores 8 --configfile {quoted}")
