"""Kaldi's option files, such as mfcc.conf, fbank.conf and online_cmvn.conf."""

import os
import re

from melmill.corpus.text import numbered_lines
from melmill.errors import CorpusError

_OPTION = re.compile(r"--([\w.-]+)(?:\s*=\s*(\S*))?")


def read_option_file(path: str | os.PathLike[str]) -> dict[str, str]:
    """Values as written, under names with underscores. As in Kaldi, the last mention wins."""
    options = {}
    for number, line in numbered_lines(os.fspath(path)):
        if not (line := line.partition("#")[0].strip()):
            continue
        if not (option := _OPTION.fullmatch(line)):
            raise CorpusError(
                f"{path} line {number}: {line!r} is no option; write one --name=value a line"
            )
        name, value = option.groups("true")
        options[name.lower().replace("-", "_")] = value
    return options
