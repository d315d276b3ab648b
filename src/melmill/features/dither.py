"""Dither that depends on the seed, the utterance, the frame and the sample, and on nothing else.

SplitMix64 (Steele, Lea and Flood, 2014) can jump to any position of its sequence. An utterance's
sequence seeds one for each frame, whose numbers become two Gaussian samples each by Box-Muller.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

INCREMENT = 0x9E3779B97F4A7C15
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
UNIFORM_BITS = 23
"""So few that float32 holds each uniform number exactly."""


def dither_key(seed: int, utterance_id: str) -> int:
    """An unsigned 64-bit key."""
    text = f"{seed}\0{utterance_id}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def noise(key: int, frames: NDArray[np.int64], window: int) -> NDArray[np.float64]:
    """Standard normal noise, a row of `window` samples for each frame number."""
    frame_keys = _splitmix(np.array([key], np.uint64), frames)
    bits = _splitmix(frame_keys[:, None], np.arange((window + 1) // 2))
    radius = np.sqrt(-2 * np.log(_uniform(bits >> np.uint64(32))))
    angle = 2 * np.pi * _uniform(bits)
    pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)
    return pairs.reshape(len(frames), 2 * bits.shape[1])[:, :window]


def _splitmix(seed: NDArray[np.uint64], position: NDArray[np.int64]) -> NDArray[np.uint64]:
    state = seed + (position.astype(np.uint64) + 1) * np.uint64(INCREMENT)
    for shift, multiplier in MIXING_ROUNDS:
        state = (state ^ (state >> shift)) * np.uint64(multiplier)
    return state


def _uniform(bits: NDArray[np.uint64]) -> NDArray[np.float64]:
    return ((bits & (2**UNIFORM_BITS - 1)) + 0.5) / 2**UNIFORM_BITS
