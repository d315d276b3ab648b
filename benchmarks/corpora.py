"""Folders of audio files of any size, in LibriSpeech's lengths, made from real speech."""

import itertools
import multiprocessing
from functools import cache, partial
from pathlib import Path

import soundfile

from benchmarks import speech

FORMATS = {"flac": ("FLAC", "PCM_16"), "wav": ("WAV", "PCM_16"), "mp3": ("MP3", None)}
FORMATS["opus"] = "OGG", "OPUS"
FILES_PER_FOLDER = 1000

_speech = cache(speech.load)
_utterances = []  # inherited by the encoding processes


def encode(
    recordings: Path, folder: Path, kind: str, rate: int, hours: float, seconds: float = 12
) -> list[tuple]:
    """Distinct files of `hours` in all and `seconds` on average, each with its own seconds."""
    folder.mkdir(parents=True)
    utterances = speech.utterances(_speech(recordings, rate), hours * 12 / seconds, rate)
    _utterances[:] = [samples[: round(len(samples) * seconds / 12)] for samples in utterances]
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(partial(_write, folder, kind, rate), range(len(_utterances)))


def link(files: list[tuple], folder: Path, hours: float) -> Path:
    """A corpus of `hours`, in which the files recur as hard links."""
    seconds = 0.0
    for number, (source, duration) in enumerate(itertools.cycle(files)):
        if number and seconds + duration > hours * 3600:
            break
        path = folder / f"{number // FILES_PER_FOLDER:04d}" / f"{number:07d}{source.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(source)
        seconds += duration
    return folder


def segmented(recordings: Path, folder: Path, kind: str, hours: float, copies: int) -> None:
    """A Kaldi data directory: links to one recording of `hours`, in segments of 3 s."""
    folder.mkdir()
    minute, minutes = _speech(recordings, 16000)[: 60 * 16000], max(1, round(60 * hours))
    (container, coding), path = FORMATS[kind], folder / f"recording.{kind}"
    with soundfile.SoundFile(path, "w", 16000, 1, coding, format=container) as file:
        for _ in range(minutes):
            file.write(minute)
    starts = range(0, len(minute) * minutes // 16000 - 3, 3)
    with (folder / "wav.scp").open("w") as scp, (folder / "segments").open("w") as segments:
        for copy in range(copies):
            (linked := path.with_stem(str(copy))).hardlink_to(path)
            scp.write(f"{copy} {linked}\n")
            segments.writelines(f"{copy}-{at} {copy} {at} {at + 3}\n" for at in starts)


def _write(folder: Path, kind: str, rate: int, number: int) -> tuple[Path, float]:
    path, (container, coding) = folder / f"{number}.{kind}", FORMATS[kind]
    soundfile.write(path, _utterances[number], rate, coding, format=container)
    return path, len(_utterances[number]) / rate
