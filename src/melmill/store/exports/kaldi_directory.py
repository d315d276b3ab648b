"""A Kaldi data directory for stored features, in the order that Kaldi's scripts demand."""

import logging
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from melmill.base import atomic, text_bytes
from melmill.errors import MelmillError
from melmill.store import kaldi_matrix

FILES = (
    *("feats.scp", "utt2spk", "spk2utt", "text", "utt2num_frames", "utt2dur"),
    *("cmvn.scp", "cmvn.ark", "frame_shift"),
)

_NOT_IN_KEYS = re.compile(r"[\s\x00-\x1f\x7f]")
_SEPARATORS = b"-", b"!"
"""Between speaker and id. The second sorts first, for speakers such as `a` and `a-b`."""

log = logging.getLogger(__name__)


class Line(NamedTuple):
    """An utterance. As bytes, lines sort by speaker and then by id."""

    speaker: bytes
    id: bytes
    frames: bytes
    seconds: bytes
    archive: bytes
    """Which of the archives holds its features."""
    offset: bytes
    stats: bytes
    """Which of the partial sums of its speaker's statistics it went into."""
    text: bytes

    def encode(self) -> bytes:
        return b" ".join(self) + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Self:
        return cls(*line[:-1].split(b" ", len(cls._fields) - 1))


def key(name: str) -> bytes:
    """Kaldi's keys hold no white space or control characters, so these are written as in URLs."""
    return text_bytes(_NOT_IN_KEYS.sub(lambda found: quote(found[0]), name))


def _speaker_separator(lines: Callable[[], Iterable[Line]], split: str) -> bytes | None:
    """None if the ids sort as their speakers do. Otherwise they need them as a prefix."""
    for separator in (None, *_SEPARATORS):
        keys = (_utterance_key(line, separator) for line in lines())
        if not (clash := next((pair for pair in pairwise(keys) if pair[0] >= pair[1]), None)):
            return separator
    one, other = (name.decode(errors="replace") for name in clash or ())
    raise MelmillError(
        f"In the split '{split}', Kaldi cannot keep '{one}' before '{other}' (each is speaker, "
        "'!' and id). Rename one, or remove kaldi from `export`."
    )


def write(
    folder: Path,
    lines: Callable[[], Iterable[Line]],
    archives: list[Path],
    stats_of: Callable[[Iterable[int]], NDArray[np.float64]],
    frame_shift: float,
) -> None:
    """`folder` and `archives` are absolute. `stats_of` adds up a speaker's partial sums."""
    if separator := _speaker_separator(lines, split=folder.name):
        log.warning("In %s, ids start with their speaker, for Kaldi's order.", folder)
    paths, stats_path = [bytes(path) for path in archives], bytes(folder / "cmvn.ark")
    with ExitStack() as stack:
        files = {name: stack.enter_context(atomic(folder / name)) for name in FILES}

        def put(table: str, *fields: bytes) -> None:
            files[table].write(b" ".join(filter(None, fields)) + b"\n")

        put("frame_shift", b"%r" % frame_shift)
        for speaker, own in groupby(lines(), attrgetter("speaker")):
            names, sums = [], set()
            for line in own:
                names.append(name := _utterance_key(line, separator))
                sums.add(int(line.stats))
                put("feats.scp", name, paths[int(line.archive)] + b":" + line.offset)
                put("utt2spk", name, speaker)
                put("text", name, line.text)
                put("utt2num_frames", name, line.frames)
                put("utt2dur", name, line.seconds)
            put("spk2utt", speaker, *names)
            files["cmvn.ark"].write(speaker + b" ")
            put("cmvn.scp", speaker, b"%b:%d" % (stats_path, files["cmvn.ark"].tell()))
            files["cmvn.ark"].write(kaldi_matrix.to_binary(stats_of(sorted(sums))))


def _utterance_key(line: Line, separator: bytes | None) -> bytes:
    return line.speaker + separator + line.id if separator else line.id
