"""Text files as editors and spreadsheets save them: any BOM, any line ending, gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice, zip_longest
from typing import Any, TypeVar

from melmill.base.lines import count_lines
from melmill.corpus.containers import files
from melmill.errors import CorpusError, Rejected

MAX_LINE = 1 << 26
"""In characters. A 20-hour cut with its word alignments takes a fifth of this."""

BLANK = " \t\n\ufeff\x1a\xa0\u200b"
"""Besides spaces: the BOM of a file that was appended, and the end mark of DOS."""

Item = TypeVar("Item")

_STRETCH = 1 << 20  # characters
_MARKS = (
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")


def read_lines(path: str) -> Iterator[str]:
    """Every line with its ending, which is always a plain newline."""
    number = 0
    try:
        with _open(path, "strict") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
                if len(line) >= MAX_LINE:
                    raise CorpusError(
                        f"{path} line {number}: longer than {MAX_LINE} characters; "
                        "give each entry a line of its own"
                    )
                yield line
    except UnicodeError:
        raise CorpusError(
            f"{path} line {_first_bad_line(path)}: not valid UTF-8 or UTF-16; save the file as "
            "UTF-8, or convert it with iconv"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise CorpusError(
            f"{path} is cut short or damaged after line {number}; copy or write it again"
        ) from None
    except Rejected as why:  # within an archive
        raise CorpusError(str(why)) from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise CorpusError(f"{path} cannot be read: {error.strerror}") from None


def read_stretches(path: str) -> Iterator[tuple[int, str]]:
    """What `read_lines` gives and raises, but many lines at a time, with the first one's number."""
    number = 1
    with (
        suppress(OSError, Rejected, EOFError, UnicodeError, zlib.error),
        _open(path, "strict") as file,
    ):
        while len(text := file.read(_STRETCH) + file.readline(MAX_LINE)) < MAX_LINE:
            if not text:
                return
            yield number, text
            number += count_lines(text.encode())
    yield from islice(enumerate(read_lines(path), 1), number - 1, None)  # up to the trouble


def numbered_lines(path: str) -> Iterator[tuple[int, str]]:
    return trimmed(read_lines(path), 1)


def read_transcript(path: str, watch: Callable[[str], None]) -> str:
    watch(path)
    return " ".join(line for _, line in numbered_lines(path))


def line_for_line(items: Iterable[Item], path: str) -> Iterator[tuple[Item, str]]:
    """Each with its line of `path`, where a blank line is an empty text."""
    for number, (item, line) in enumerate(zip_longest(items, read_lines(path)), 1):
        if line is None or (item is None and line.strip(BLANK)):
            raise CorpusError(
                f"{path} line {number}: the texts and the utterances beside them differ in "
                "number; give each utterance one line"
            )
        if item is not None:
            yield item, line.strip(BLANK)


def trimmed(lines: Iterable[str], first: int) -> Iterator[tuple[int, str]]:
    """The lines that say something, with their numbers."""
    for number, line in enumerate(lines, first):
        if line := line.strip(BLANK):
            yield number, line


@contextmanager
def _open(path: str, errors: str) -> Iterator[io.TextIOWrapper]:
    with ExitStack() as stack:
        file: Any = stack.enter_context(files.open_file(path))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.open(file))
        head = file.peek(64)[:64]
        if head.startswith(_NOT_TEXT) or b"\0\0\0" in head:
            raise CorpusError(
                f"{path} is no text in UTF-8 or UTF-16; unpack it, or export it as CSV in UTF-8"
            )
        yield stack.enter_context(io.TextIOWrapper(file, _encoding(head), errors))


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _first_bad_line(path: str) -> int:
    """Decoding runs ahead of the lines, so the error itself does not say."""
    codecs.register_error("melmill.mark", lambda error: ("\udfff", error.end))
    with _open(path, "melmill.mark") as file:
        lines = enumerate(iter(partial(file.readline, MAX_LINE), ""), 1)
        return next((number for number, line in lines if "\udfff" in line), 1)
