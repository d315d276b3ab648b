"""The members of a tar file, gzipped or not, as far as it is sound."""

import posixpath
import tarfile
from contextlib import closing
from functools import partial
from typing import Any

from melmill.audio.containers.gunzip import inflate_once
from melmill.audio.containers.stored import Stored
from melmill.audio.decoder import damaged, truncated
from melmill.corpus.containers.scanning import LARGEST_MEASURED, Found, examined, lost, tidy
from melmill.errors import Rejected

_BLOCK = tarfile.BLOCKSIZE
_END_MARK, _RECORD = 2 * _BLOCK, tarfile.RECORDSIZE
_MOST_PADDING = 1 << 20
"""More zeros than this at the end are a hole, as an unfinished download leaves it."""


def scan_tar(file: Stored, stream: Any) -> tuple[list[Found], Rejected | None]:
    walk = _Walk(file.path, stream)
    return walk.members(), walk.fault


def scan_gzipped_tar(file: Stored) -> tuple[list[Found], Rejected | None]:
    with closing(_Inflating(file)) as stream:
        members, fault_of_tar = scan_tar(file, stream)
        if not (fault := stream.finish()):
            return members, fault_of_tar
    if fault.reason != "truncated":
        # The damage may lie anywhere before the place where it showed. Only FLAC can tell.
        members = [m if _checks_itself(m) else lost(m.name, fault) for m in members]
    return members, fault


def _checks_itself(member: Found) -> bool:
    return member.label is not None or member.name.lower().endswith((".flac", ".tsv", ".csv"))


class _Walk:
    def __init__(self, path: str, stream: Any) -> None:
        self._path, self._stream = path, stream
        self.fault: Rejected | None = None
        self._end = 0
        """Of the latest member, with its padding."""

    def members(self) -> list[Found]:
        members, links = list[Found](), {}
        try:
            # Past zeros and damaged headers, tarfile looks for the next sound one.
            with tarfile.TarFile(fileobj=self._stream, ignore_zeros=True, encoding="utf-8") as tar:
                for info in tar:
                    self._check_gap(info.offset, _END_MARK + _RECORD)
                    self._end = tar.offset
                    if info.islnk() or info.issym():
                        links[len(members)] = info
                    if not info.isdir():
                        members.append(self._member(info))
        except (tarfile.TarError, ValueError) as error:
            self._note(damaged if self._stream.read(1) else truncated, f"tar: {error}")
        if not self.fault:
            self._check_end()
        by_name = {tidy(member.name): member for member in members} if links else {}
        for at, info in links.items():
            folder = posixpath.dirname(info.name) if info.issym() else ""
            target = tidy(posixpath.normpath(posixpath.join(folder, info.linkname)))
            if found := by_name.get(target):
                members[at] = by_name[tidy(info.name)] = found._replace(name=info.name)
        return members

    def _member(self, info: tarfile.TarInfo) -> Found:
        if not info.isreg() or info.issparse():
            cause = f"{self._path}/{info.name} is sparse, or a link to nothing in the tar"
            return lost(info.name, Rejected("unreadable", f"{cause}; pack it as a plain file"))
        read = partial(self._read, info.offset_data)
        found = examined(self._path, info.name, info.offset_data, info.size, read)
        if not self._read(info.offset_data + info.size - 1, 1):
            self._note(truncated, f"it ends within {info.name}")
            return lost(info.name, truncated(self._path, f"it ends within {info.name}"))
        return found

    def _check_gap(self, following: int, most: int) -> None:
        """Tars that were joined have an end mark between them, padded to a record at most."""
        gap = following - self._end
        if gap > most or (gap > 0 and any(self._read(self._end, gap))):
            self._note(damaged, f"no sound header at byte {self._end:,}")

    def _check_end(self) -> None:
        if (size := self._stream.tell()) < self._end + _BLOCK:
            self._note(truncated, "it has no end mark")
        else:
            self._check_gap(size, _MOST_PADDING)

    def _read(self, offset: int, size: int) -> bytes:
        self._stream.seek(offset)
        return self._stream.read(size)

    def _note(self, describe: Any, evidence: str) -> None:
        self.fault = self.fault or describe(self._path, evidence)


class _Inflating:
    """A gzip file's content as a file that can seek a little way back."""

    def __init__(self, file: Stored) -> None:
        self._chunks = inflate_once(file)
        self._kept, self._first, self._position = bytearray(), 0, 0
        self._fault: Rejected | None = None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int) -> None:
        self._position = offset

    def read(self, size: int) -> bytes:
        while self._first + len(self._kept) < self._position + size and self._advance():
            spent = min(len(self._kept), self._position - self._first - 2 * LARGEST_MEASURED)
            if spent > 0:
                del self._kept[:spent]
                self._first += spent
        content = bytes(memoryview(self._kept)[self._position - self._first :][:size])
        self._position += len(content)
        return content

    def finish(self) -> Rejected | None:
        while self._advance():
            self._kept.clear()
        return self._fault

    def close(self) -> None:
        self._chunks.close()

    def _advance(self) -> bool:
        try:
            self._kept += next(self._chunks)
        except Rejected as fault:
            self._fault = fault
        except StopIteration:
            return False
        return True
