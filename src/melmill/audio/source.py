"""The bytes of a recording, wherever they came from."""

import os
import stat

from melmill.audio.location import Location
from melmill.errors import Rejected

HEAD_BYTES = 4096
_BLOCK_BYTES = 1 << 20


class Source:
    """An open file. Errors of the system, which say nothing about the file, stay `OSError`."""

    def __init__(self, location: Location) -> None:
        self.location, self.name, self.fd = location, str(location), location.open()
        self._storage_checked = False
        try:
            status = os.fstat(self.fd)
            if not stat.S_ISREG(status.st_mode):
                raise Rejected("unreadable", f"{location} is not a regular file")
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
