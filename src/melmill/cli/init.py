"""Writes a commented config."""

import re
import shlex
from pathlib import Path

from melmill import bundled
from melmill.errors import MelmillError

# A default that is spelled out is no longer neutral: it would overrule a Kaldi `conf`.
_OPTIONAL_LINE = re.compile(r"^(?!#|$|corpus:|output:)", re.MULTILINE)


def init(file: Path) -> None:
    if file.exists():
        raise MelmillError(f"{file} exists already. Name another file, or remove it.")
    file.write_text(_OPTIONAL_LINE.sub("# ", bundled.DEFAULT_CONFIG.read_text()))
    quoted = shlex.quote(str(file))
    print(f"Set `corpus` in {quoted}. Then: melmill estimate {quoted}; melmill run {quoted}")
