"""Locations within a file or an object. Their text holds all that a job needs to read them."""

import io
import os
import zlib
from functools import lru_cache
from typing import Any, NamedTuple, Self, cast

import xxhash

from melmill.audio.containers.gunzip import Gunzipped
from melmill.audio.containers.pieces import Piece, Pieces, shared
from melmill.audio.containers.stored import Bytes, InMemory, Stored
from melmill.audio.decoder import damaged
from melmill.audio.limits import MAX_MEMBER_BYTES
from melmill.audio.location import File, Location, Seconds
from melmill.base.files import read_range
from melmill.errors import Reason, Rejected

_CHUNK_BYTES = 1 << 25
_stored = lru_cache(256)(Stored)  # neighbours share theirs, which is then quick to compare


class Place(NamedTuple):
    file: Stored
    name: str
    """Empty for a whole object. One that starts with a colon is an offset, as in `wav.ark:17`."""
    offset: int
    size: int
    seconds: str = "0"
    """The text of its `Seconds`."""
    packing: tuple[int, ...] = ()
    """What else its kind of location needs."""


class _Contained(Location):
    __slots__ = ()
    lhotse_type = "file"

    def container(self) -> str:
        return self.text.partition("\0")[0]

    def files(self) -> list[str]:
        """An object has none: its version is part of its identity instead."""
        return [self.container()] if self.text[0] == "/" else []


class Member(_Contained):
    """Bytes that lie in their file as they are."""

    __slots__ = ()

    @classmethod
    def at(cls, place: Place) -> Self:
        file, name, offset, size, seconds, packing = place
        numbers = " ".join(map(str, (file.size, offset, size, seconds, *packing)))
        return cls(f"{file.path}\0{file.version} {numbers}\0{name}")

    @property
    def place(self) -> Place:
        path, facts, name = self.text.split("\0", 2)
        version, file_size, offset, size, seconds, *packing = facts.split()
        file, numbers = _stored(path, int(file_size), version), tuple(map(int, packing))
        return Place(file, name, int(offset), int(size), seconds, numbers)

    def __str__(self) -> str:
        path, _, name = self.text.split("\0", 2)
        return _spelled(path, name)

    def extent(self, place: Place) -> tuple[Bytes, int, int]:
        """Where the audio's own bytes can be read, their offset there, and their size."""
        return place.file, place.offset, place.size

    def comes_in_pieces(self) -> bool:
        is_local_and_plain = type(self) is Member and self.text[0] == "/"
        return not is_local_and_plain

    def pieces(self, place: Place) -> Pieces:
        """What reading would have to wait for."""
        source, offset, size = self.extent(place)
        return source.pieces(offset, size)

    def open(self) -> int:
        copy = self.held()  # until it is open again, with a position of its own
        return os.open(f"/proc/self/fd/{copy.get().fileno()}", os.O_RDONLY)

    def held(self) -> Piece:
        return Piece.of(_in_memory, self)

    def offset(self) -> int:
        return self.place.offset

    def identity(self) -> Any:
        file, name, *_ = self.place
        return (file.path, file.version, name) if file.is_remote else name

    def fingerprint(self) -> int:
        copy, state = self.held(), xxhash.xxh3_64()
        try:
            for chunk in read_range(copy.get().fileno(), 0, MAX_MEMBER_BYTES):
                state.update(chunk)
        except Rejected:
            return 0
        return state.intdigest()

    def seconds(self) -> Seconds:
        return Seconds.parse(self.place.seconds)

    def lhotse_source(self) -> str:
        return str(self)

    def lhotse_opens(self) -> bool:
        path, _, name = self.text.split("\0", 2)
        is_tar = path[0] == "/" and path.endswith(".tar") and ".tar/" not in path
        is_plain = type(self) is Member and name[:1] not in ":"
        return is_tar and is_plain and File(f"{path}:{name}").lhotse_opens()


class Gzipped(Member):
    """Its offset counts inflated bytes."""

    __slots__ = ()

    def extent(self, place: Place) -> tuple[Bytes, int, int]:
        return Gunzipped(place.file), place.offset, place.size


class Zipped(Member):
    """Its packing is its CRC, whether it is deflated, and its size in the zip."""

    __slots__ = ()

    def extent(self, place: Place) -> tuple[Bytes, int, int]:
        return InMemory(shared(_unzip, self)), 0, place.size

    def pieces(self, place: Place) -> Pieces:
        packed = place.file.pieces(place.offset, place.packing[-1])
        return packed | {Piece.of(_unzip, self): place.size}


class Lost(_Contained):
    """Audio that planning found to be absent from its container, or out of reach there."""

    __slots__ = ()

    @classmethod
    def of(cls, container: str, name: str, why: Rejected) -> Self:
        return cls(f"{container}\0{why.reason}\0{why.detail}\0{name}")

    def __str__(self) -> str:
        container, _, _, name = self.text.split("\0", 3)
        return _spelled(container, name)

    def why(self) -> Rejected:
        _, reason, detail, _ = self.text.split("\0", 3)
        return Rejected(cast(Reason, reason), detail)

    def open(self) -> int:
        raise self.why()

    def identity(self) -> Any:
        return [self.why().reason]

    def fingerprint(self) -> int:
        return 0

    def seconds(self) -> Seconds:
        return Seconds(0.0)


def _spelled(container: str, name: str) -> str:
    return container + name if name[:1] in ":" else f"{container}/{name}"


def too_large(name: object, size: int) -> Rejected:
    cause = f"{name} has {size:,} bytes, over the {MAX_MEMBER_BYTES >> 30} GiB that a member may"
    return Rejected("beyond_limits", f"{cause}; unpack it, or split it")


def _in_memory(member: Member) -> io.FileIO:
    """Decoders want a descriptor."""
    if (place := member.place).size > MAX_MEMBER_BYTES:
        raise too_large(member, place.size)
    source, offset, size = member.extent(place)
    copy = _Anonymous(os.memfd_create("member"), "r+")
    for begin in range(offset, offset + size, _CHUNK_BYTES):
        copy.write(source.read(begin, min(_CHUNK_BYTES, offset + size - begin)))
    return copy


class _Anonymous(io.FileIO):
    def __del__(self) -> None:
        self.close()


def _unzip(member: Zipped) -> bytes | bytearray:
    file, _, offset, size, _, (crc, is_deflated, packed_size) = member.place
    content: bytes | bytearray = file.read(offset, packed_size)
    try:
        if is_deflated:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, size + 1)
    except zlib.error as error:
        raise damaged(str(member), f"zip: {error}") from None
    if len(content) != size or zlib.crc32(content) != crc:
        raise damaged(str(member), "its size or CRC is not what the zip states")
    return content
