"""Audio that a listing names by its bytes: Kaldi's `wav.ark:17` and fairseq's `x.zip:17:9000`."""

from melmill.audio import Lost, Member
from melmill.audio.containers.members import Place
from melmill.audio.containers.stored import Stored
from melmill.audio.decoder import truncated
from melmill.corpus.containers.scanning import seconds_of
from melmill.errors import Rejected

_FRAMING_BYTES = 16
_ESPNET = b"AUDIO"


def at_offset(file: Stored, name: str) -> Member | Lost:
    """`name` is `:offset` or `:offset:size`."""
    offset, *given = map(int, name[1:].split(":"))
    try:
        _require(file, name, offset + _FRAMING_BYTES)
        head = file.read(offset, _FRAMING_BYTES)
        if head.startswith((b"\0B", b"\x93NUMPY", b"PKL", b"NPY")):
            cause = f"{file.path}{name} holds a matrix, and no audio file; list the audio instead"
            raise Rejected("unreadable", cause)
        skipped, size = (0, given[0]) if given else _framing(head, f"{file.path}{name}")
        offset += skipped
        _require(file, name, offset + size)
    except Rejected as why:
        return Lost.of(file.path, name, why)
    seconds = seconds_of(size, lambda count: file.read(offset, count))
    return Member.at(Place(file, name, offset, size, str(seconds)))


def _framing(head: bytearray, where: str) -> tuple[int, int]:
    """The bytes before an ark's audio file, and its size."""
    if head.startswith(b"RIFF"):
        return 0, 8 + int.from_bytes(head[4:8], "little")
    if head.startswith(_ESPNET):
        begin = len(_ESPNET) + 1
        return (end := begin + head[begin - 1]), int.from_bytes(head[begin:end], "little")
    raise Rejected("unreadable", f"no audio begins at {where}; list the ark's offsets again")


def _require(file: Stored, name: str, end: int) -> None:
    if end > file.size:
        raise truncated(file.path, f"it ends before the audio at byte {name[1:]} does")
