"""Utterances of LibriSpeech's lengths, cut from whatever real recordings are at hand."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from melmill.features.backends import reference

SUFFIXES = (".flac", ".wav")


def load(folder: Path, rate: int = 16000) -> NDArray[np.int16]:
    """The first channel of every recording below `folder`, end to end at one rate."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise SystemExit(f"There is no FLAC or WAV file below {folder}.")
    recordings = (soundfile.read(path, always_2d=True) for path in paths)
    samples = [reference.resample(audio[:, 0], source, rate) for audio, source in recordings]
    return (np.concatenate(samples) * 32768).round().clip(-32768, 32767).astype(np.int16)


def lengths(hours: float, rate: int = 16000, seed: int = 0) -> NDArray[np.int64]:
    """From 1 to 35 s with a mean of 12: most near 14 s, many shorter, and a few long ones."""
    rng, count = np.random.default_rng(seed), int(hours * 3600) + 1
    kinds = (rng.normal(14.3, 1.5, count), rng.uniform(1, 12, count), rng.uniform(17, 35, count))
    seconds = np.choose(rng.choice(3, count, p=(0.67, 0.315, 0.015)), kinds).clip(1, 35)
    enough = np.searchsorted(seconds.cumsum(), hours * 3600) + 1
    return (seconds[:enough] * rate).astype(np.int64)


def utterances(
    speech: NDArray[np.int16], hours: float, rate: int = 16000, seed: int = 0
) -> list[NDArray[np.int16]]:
    """Views of `speech`, which is at `rate`, from seeded positions."""
    sizes = lengths(hours, rate, seed)
    looped = np.resize(speech, len(speech) + sizes.max())
    starts = np.random.default_rng(seed).integers(len(speech), size=len(sizes))
    return [looped[start : start + size] for start, size in zip(starts, sizes, strict=True)]
