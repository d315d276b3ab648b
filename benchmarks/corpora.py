"""Folders of audio files of any size, in LibriSpeech's lengths, made from real speech."""

import itertools
import multiprocessing
from functools import partial
from pathlib import Path

import soundfile

from benchmarks import speech

FORMATS = {"flac": ("FLAC", "PCM_16"), "wav": ("WAV", "PCM_16"), "mp3": ("MP3", None)}
FORMATS["opus"] = "OGG", "OPUS"
FILES_PER_FOLDER = 1000

_utterances = []  # inherited by the encoding processes


def encode(recordings: Path, folder: Path, kind: str, rate: int, hours: float) -> list[tuple]:
    """Distinct files of `hours` in all, each with its seconds."""
    folder.mkdir(parents=True)
    _utterances[:] = speech.utterances(speech.load(recordings, rate), hours, rate)
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(partial(_write, folder, kind, rate), range(len(_utterances)))


def link(files: list[tuple], folder: Path, hours: float) -> Path:
    """A corpus of `hours`, in which the files recur as hard links."""
    seconds = 0.0
    for number, (source, duration) in enumerate(itertools.cycle(files)):
        if seconds >= hours * 3600:
            break
        path = folder / f"{number // FILES_PER_FOLDER:04d}" / f"{number:07d}{source.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(source)
        seconds += duration
    return folder


def _write(folder: Path, kind: str, rate: int, number: int) -> tuple[Path, float]:
    path, (container, coding) = folder / f"{number}.{kind}", FORMATS[kind]
    soundfile.write(path, _utterances[number], rate, coding, format=container)
    return path, len(_utterances[number]) / rate
