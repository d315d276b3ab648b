"""What `torch.save` writes for a dict of vectors, without the seconds that importing torch takes.

The file is a zip archive: the values of each tensor, and a pickle that refers to them by name.
"""

import io
import pickle
import struct
import zipfile
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray


def to_bytes(vectors: Mapping[str, NDArray[np.float64]]) -> bytes:
    """They are stored as float32."""
    items = b"".join(
        _text(name) + _tensor(name, len(values)) + pickle.SETITEM
        for name, values in vectors.items()
    )
    members = {
        "data.pkl": pickle.PROTO + b"\2" + pickle.EMPTY_DICT + items + pickle.STOP,
        "byteorder": b"little",
        **{f"data/{name}": values.astype("<f4").tobytes() for name, values in vectors.items()},
        "version": b"3\n",
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)  # with a fixed date
    return file.getvalue()


def _tensor(name: str, size: int) -> bytes:
    kind = _named("torch", "FloatStorage")
    storage = _tuple(_text("storage"), kind, _text(name), _text("cpu"), _integer(size))
    offset, shape, strides = _integer(0), _tuple(_integer(size)), _tuple(_integer(1))
    needs_gradient, hooks = pickle.NEWFALSE, _call(_named("collections", "OrderedDict"))
    rebuild = _named("torch._utils", "_rebuild_tensor_v2")
    return _call(rebuild, storage + pickle.BINPERSID, offset, shape, strides, needs_gradient, hooks)


def _call(function: bytes, *arguments: bytes) -> bytes:
    return function + _tuple(*arguments) + pickle.REDUCE


def _named(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _text(text: str) -> bytes:
    return pickle.BINUNICODE + struct.pack("<I", len(text.encode())) + text.encode()


def _integer(value: int) -> bytes:
    return pickle.BININT + struct.pack("<i", value)
