"""`client.py ADDRESS COMMAND...` has the server do a job's command, and ends as that does.

It imports next to nothing. If the server is gone, it becomes the command itself.
"""

import marshal
import os
import signal
import socket
import sys

_TMPDIR_RESOURCE = "TMPDIR", "TMP", "TEMPDIR", "TEMP"


def main(address: str, *command: str) -> int:
    temporary = {name: os.environ[name] for name in _TMPDIR_RESOURCE if name in os.environ}
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(f"\0{address}")
            server.sendall(marshal.dumps((command, temporary)))
            return ord(server.recv(1) or bytes([128 + signal.SIGKILL]))
    except OSError:
        os.execv(command[0], command)


if __name__ == "__main__":
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    os._exit(main(*sys.argv[1:]))
