"""The members of a zip file, as far as it is sound."""

import errno
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from melmill.audio.containers.stored import Stored
from melmill.audio.decoder import damaged, truncated
from melmill.corpus.containers.scanning import Found, examined, lost
from melmill.errors import Rejected

_HEADER = struct.Struct("<4s2xHH4xIIIHH")  # before each member
_MARK = b"PK\x03\x04"
_TRAILER_MARK, _CHUNK_BYTES = re.compile(b"PK\x07\x08"), 1 << 16
_WIDE_SIZES = re.compile(b"\x01\0\x10\0(.{16})", re.DOTALL)  # zip64's extra field
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 1, 1 << 3, 1 << 11
_SLACK_BYTES = 1 << 12  # a block's tables come before its first byte


def scan_zip(file: Stored, stream: BinaryIO) -> tuple[list[Found], Rejected | None]:
    try:
        infos, fault = zipfile.ZipFile(stream).infolist(), None
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        if isinstance(cause := error.__context__, OSError) and cause.errno != errno.EINVAL:
            raise cause from None  # the storage's fault, which zipfile takes for the file's
        infos, fault = list(_by_headers(file, stream)), truncated(file.path, "it has no directory")
    infos.sort(key=lambda info: info.header_offset)
    return [_member(file, stream, info) for info in infos if not info.is_dir()], fault


def _by_headers(file: Stored, stream: BinaryIO) -> Iterator[zipfile.ZipInfo]:
    offset = stream.seek(0)
    while len(header := stream.read(_HEADER.size)) == _HEADER.size and header.startswith(_MARK):
        _, flags, method, crc, packed, size, name_size, extra_size = _HEADER.unpack(header)
        name, extra = stream.read(name_size), stream.read(extra_size)
        if not name or len(name + extra) < name_size + extra_size:
            return
        info = zipfile.ZipInfo(name.decode("utf-8" if flags & _UTF8 else "cp437", "replace"))
        info.header_offset, info.flag_bits, info.compress_type = offset, flags, method
        if wide := _WIDE_SIZES.search(extra):
            size, packed = struct.unpack("<QQ", wide[1])
        offset = stream.tell() + packed
        if flags & _SIZES_FOLLOW:
            if not (trailer := _trailer(stream, struct.Struct("<4xIQQ" if wide else "<4xIII"))):
                return
            crc, packed, size, offset = trailer
        info.CRC, info.compress_size, info.file_size = crc, packed, size
        yield info
        stream.seek(min(offset, file.size))


def _trailer(stream: BinaryIO, form: struct.Struct) -> tuple[int, ...] | None:
    """The CRC and sizes that follow the member that begins here, and the offset after them."""
    begin = at = stream.tell()
    while len(chunk := stream.read(_CHUNK_BYTES)) >= form.size:
        for mark in _TRAILER_MARK.finditer(chunk, 0, len(chunk) - form.size + 4):
            crc, packed, size = form.unpack_from(chunk, mark.start())
            if begin + packed == at + mark.start():
                return crc, packed, size, begin + packed + form.size
        at = stream.seek(at + len(chunk) - form.size + 1)
    return None


def _member(file: Stored, stream: BinaryIO, info: zipfile.ZipInfo) -> Found:
    # Without the flag, a name is bytes as any file's name is. zipfile takes those for CP437.
    name = (
        info.filename if info.flag_bits & _UTF8 else os.fsdecode(info.orig_filename.encode("cp437"))
    )
    is_deflated = info.compress_type == zipfile.ZIP_DEFLATED
    if info.flag_bits & _ENCRYPTED or not (is_deflated or info.compress_type == zipfile.ZIP_STORED):
        cause = f"{file.path}/{name} is encrypted, or neither stored nor deflated; unpack the zip"
        return lost(name, Rejected("unreadable", cause))
    is_inside = 0 <= info.header_offset <= file.size - _HEADER.size
    stream.seek(info.header_offset if is_inside else file.size)
    if not (header := stream.read(_HEADER.size)).startswith(_MARK):
        return lost(name, damaged(file.path, f"{name} has no sound header"))
    offset = info.header_offset + _HEADER.size + sum(_HEADER.unpack(header)[-2:])
    if offset + (info.compress_size if is_deflated else info.file_size) > file.size:
        return lost(name, truncated(file.path, f"it ends within {name}"))

    def read(count: int) -> bytes:
        stream.seek(offset)
        if not (is_deflated and count):
            return stream.read(count)
        packed = stream.read(min(info.compress_size, 2 * count + _SLACK_BYTES))
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, count)

    try:
        found = examined(file.path, name, offset, info.file_size, read)
    except zlib.error as error:
        return lost(name, damaged(f"{file.path}/{name}", f"zip: {error}"))
    if found.label is not None and zlib.crc32(found.label) != info.CRC:
        return lost(name, damaged(f"{file.path}/{name}", "its CRC is not what the zip states"))
    if name.lower().endswith(".flac") and not is_deflated:  # its frames have CRCs of their own
        return found
    return found._replace(packing=(info.CRC, int(is_deflated), info.compress_size))
