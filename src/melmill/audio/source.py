"""The bytes of a recording: a regular file, or a command's output spooled to a temporary one."""

import errno
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from melmill.audio.limits import MAX_PIPE_BYTES
from melmill.errors import Rejected

HEAD_BYTES = 4096
_BLOCK_BYTES = 1 << 20
_STDERR_BYTES = 600
_ABSENT = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}
_FORBIDDEN = {errno.EACCES, errno.EPERM}
_KILLED = {
    status
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGXFSZ)
    for status in (-number, 128 + number)
}
_SHELL_SYNTAX = re.compile(r"""["'\\|&;<>()]""")


class Source:
    """An open file. Errors of the system, which say nothing about the file, stay `OSError`."""

    def __init__(self, audio: str, piped: bool) -> None:
        self.piped = piped
        self.name = f"the output of `{audio}`" if piped else audio
        self.fd = _spool(audio) if piped else _open(audio)
        self._storage_checked = False
        try:
            status = os.fstat(self.fd)
            if not stat.S_ISREG(status.st_mode):
                raise Rejected("unreadable", f"{audio} is not a regular file")
            self.size = status.st_size
            if not self.size:
                raise Rejected("empty", f"{self.name} has no bytes")
            self.head = os.pread(self.fd, HEAD_BYTES, 0)
        except BaseException:
            self.close()
            raise

    def read(self, offset: int, count: int) -> bytes:
        if offset + count <= len(self.head) or len(self.head) == self.size:
            return self.head[offset : offset + count]
        return os.pread(self.fd, count, offset) if offset < self.size else b""

    def rewound(self) -> int:
        """A descriptor for a library to own. It shares its position with `fd`."""
        os.lseek(self.fd, 0, os.SEEK_SET)
        return os.dup(self.fd)

    def unread(self, count: int) -> bytes:
        """The next bytes that a library would read."""
        return self.read(os.lseek(self.fd, 0, os.SEEK_CUR), count)

    def check_storage(self) -> None:
        """Raise `OSError` if the bytes cannot be read, which codecs report as a damaged file."""
        if not self._storage_checked:
            for offset in range(0, self.size, _BLOCK_BYTES):
                os.pread(self.fd, _BLOCK_BYTES, offset)
            self._storage_checked = True

    def close(self) -> None:
        os.close(self.fd)


def audio_files(audio: str, piped: bool) -> list[str]:
    """The path itself or, for a command, the existing files among its words."""
    if not piped:
        return [audio]
    words = audio.split()
    if _SHELL_SYNTAX.search(audio):
        lexer = shlex.shlex(audio, posix=True, punctuation_chars=True)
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


def _open(path: str) -> int:
    try:
        # Without O_NONBLOCK, a named pipe would wait here for ever.
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except ValueError:
        raise Rejected("missing", f"{path!r} cannot be the name of a file") from None
    except OSError as error:
        if error.errno in _ABSENT:
            raise Rejected("missing", f"{path} does not exist") from None
        if error.errno in _FORBIDDEN:
            raise Rejected("unreadable", f"{path} may not be read; check its permissions") from None
        raise


def _spool(command: str) -> int:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
        status = _run(command, output, messages)
        if status in _KILLED:
            raise ChildProcessError(f"`{command}` was killed from outside (status {status})")
        # We read to the end, so a broken pipe means that a later stage had all it wanted.
        if status not in (0, 128 + signal.SIGPIPE):
            messages.seek(max(0, messages.seek(0, os.SEEK_END) - _STDERR_BYTES))
            said = " ".join(messages.read().decode(errors="replace").split())
            raise Rejected(
                "command_failed", f"`{command}` ended with status {status}: {said or 'no message'}"
            )
        output.flush()
        return os.dup(output.fileno())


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
