"""Audio that a shell command writes to its output."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from melmill.audio.limits import MAX_PIPE_BYTES
from melmill.audio.location import Location
from melmill.errors import Rejected

_BLOCK_BYTES = 1 << 20
_STDERR_BYTES = 600
_KILLED = {
    status
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGXFSZ)
    for status in (-number, 128 + number)
}
_SHELL_SYNTAX = re.compile(r"""["'\\|&;<>()]""")


class Command(Location):
    __slots__ = ()
    lhotse_type, is_streamed = "command", True

    def __str__(self) -> str:
        return f"the output of `{self.text}`"

    def open(self) -> int:
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
            status = _run(self.text, output, messages)
            if status in _KILLED:
                raise ChildProcessError(f"`{self.text}` was killed from outside (status {status})")
            # We read to the end, so a broken pipe means that a later stage had all it wanted.
            if status not in (0, 128 + signal.SIGPIPE):
                messages.seek(max(0, messages.seek(0, os.SEEK_END) - _STDERR_BYTES))
                said = " ".join(messages.read().decode(errors="replace").split())
                cause = f"`{self.text}` ended with status {status}: {said or 'no message'}"
                raise Rejected("command_failed", cause)
            output.flush()
            return os.dup(output.fileno())

    def files(self) -> list[str]:
        """The existing ones among its words."""
        words = self.text.split()
        if _SHELL_SYNTAX.search(self.text):
            lexer = shlex.shlex(self.text, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            lexer.commenters = ""
            try:
                words = list(lexer)
            except ValueError:  # an unclosed quote, which the shell will report
                return []
        words += [word.partition("=")[2] for word in words if "=" in word]
        # Unlike pathlib's, this test takes any word, however long.
        files = filter(os.path.isfile, words)
        return list(dict.fromkeys(str(Path(file).absolute()) for file in files))


def _run(command: str, output: IO[bytes], messages: IO[bytes]) -> int:
    if "\0" in command:
        raise Rejected("command_failed", f"{command!r} holds a null character")
    bash = shutil.which("bash")
    shell = [bash, "-o", "pipefail"] if bash else ["/bin/sh"]
    with subprocess.Popen(
        [*shell, "-c", command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=messages
    ) as process:
        assert process.stdout
        try:
            while block := process.stdout.read(_BLOCK_BYTES):
                output.write(block)
                if output.tell() > MAX_PIPE_BYTES:
                    raise Rejected(
                        "beyond_limits",
                        f"`{command}` wrote more than {MAX_PIPE_BYTES >> 30} GiB; split its audio",
                    )
        except BaseException:
            process.kill()
            raise
    return process.returncode
