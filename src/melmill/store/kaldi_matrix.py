"""Kaldi's matrix files, which hold CMVN statistics."""

import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from melmill.errors import ConfigError

_HEADER = struct.Struct("<2s3sbibi")
_TYPES = {b"DM ": "<f8", b"FM ": "<f4"}


def header(token: bytes, rows: int, columns: int) -> bytes:
    return _HEADER.pack(b"\0B", token, 4, rows, 4, columns)


def to_binary(matrix: NDArray[np.float64]) -> bytes:
    return header(b"DM ", *matrix.shape) + matrix.astype("<f8").tobytes()


def parse(content: bytes) -> NDArray[np.float64]:
    """Binary in either precision, or text. Raises ValueError for anything else."""
    if content.startswith(b"\0B") and content[2:5] in _TYPES and len(content) >= _HEADER.size:
        _, token, _, rows, _, columns = _HEADER.unpack_from(content)
        values = np.frombuffer(content, _TYPES[token], offset=_HEADER.size)
        return values.astype(np.float64).reshape(rows, columns)
    text = content.decode("utf-8-sig").strip()
    if not (text.startswith("[") and text.endswith("]")):
        raise ValueError("it is no bare matrix")
    return np.array([line.split() for line in text[1:-1].splitlines() if line.strip()], np.float64)


def read(path: Path) -> NDArray[np.float64]:
    try:
        return parse(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"{path} cannot be read as CMVN statistics: {error}. Name a matrix without a key, "
            "such as global_cmvn.stats; Kaldi's matrix-sum makes one from an archive."
        ) from None


def read_stats(path: Path, dim: int) -> NDArray[np.float64]:
    """Global statistics for features of `dim` columns."""
    stats = read(path)
    if stats.shape != (2, dim + 1):
        raise ConfigError(
            f"{path} holds a matrix of shape {stats.shape}, but features of {dim} columns need "
            f"(2, {dim + 1}). Use statistics that were made with the same feature options."
        )
    if not np.isfinite(stats).all() or stats[0, -1] < 1:
        raise ConfigError(f"{path} counts no frames, or is not finite. Compute it again.")
    return stats
