"""Folders of audio files of any size, in LibriSpeech's lengths, made from real speech."""

import io
import itertools
import multiprocessing
import os
import shutil
import tarfile
from functools import cache, partial
from pathlib import Path

import soundfile

from benchmarks import speech

FORMATS = {"flac": ("FLAC", "PCM_16"), "wav": ("WAV", "PCM_16"), "mp3": ("MP3", None)}
FORMATS["opus"] = "OGG", "OPUS"
FILES_PER_FOLDER = 1000
SEGMENT = 3  # seconds
_LABELS = b'{"text": "words"}'
_64_KILOBITS = {"bitrate_mode": "CONSTANT", "compression_level": 0.888}  # from 32 kHz up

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
    ends = itertools.accumulate(seconds for _, seconds in itertools.cycle(files))
    count = max(1, next(number for number, end in enumerate(ends) if end > hours * 3600))
    sources = [str(path) for path, _ in files]
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(partial(_link, sources, folder, count), range(0, count, FILES_PER_FOLDER))
    return folder


def pack(corpus: Path, folder: Path, kind: str) -> Path:
    """Each of its folders with transcripts: as copies, a WebDataset tar or Hugging Face parquet."""
    folder.mkdir()
    write = {"loose": _copies, "tar": _tar, "parquet": _parquet}[kind]
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.map(partial(write, folder), corpus.iterdir(), 1)
    return folder


def long_recording(recordings: Path, path: Path, hours: float) -> None:
    minute, minutes = _speech(recordings, 16000)[: 60 * 16000], max(1, round(60 * hours))
    container, coding = FORMATS[path.suffix[1:]]
    if coding == "OPUS":
        soundfile.write(encoded := io.BytesIO(), minute, 16000, coding, format=container)
        _repeat_packets(io.BytesIO(encoded.getvalue()), path, minutes)
        return
    with soundfile.SoundFile(path, "w", 16000, 1, coding, format=container) as file:
        for _ in range(minutes):
            file.write(minute)


def segmented(path: Path, folder: Path, copies: int) -> None:
    """A Kaldi data directory: links to one recording, in segments."""
    folder.mkdir()
    starts = range(0, int(soundfile.info(path).duration) - SEGMENT, SEGMENT)
    with (folder / "wav.scp").open("w") as scp, (folder / "segments").open("w") as segments:
        for copy in range(copies):
            (linked := folder / f"{copy}{path.suffix}").hardlink_to(path)
            scp.write(f"{copy} {linked}\n")
            segments.writelines(f"{copy}-{at} {copy} {at} {at + SEGMENT}\n" for at in starts)


def _repeat_packets(encoded: io.BytesIO, path: Path, times: int) -> None:
    """Encoding an hour of Opus would take minutes."""
    import av

    with av.open(encoded) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        *packets, _ = (packet for packet in source.demux() if packet.size)  # the last is padded
        for number, own in enumerate(packets * times):
            packet = av.Packet(bytes(own))
            packet.stream, packet.time_base, packet.duration = stream, own.time_base, own.duration
            packet.pts = packet.dts = packets[0].pts + number * own.duration
            target.mux(packet)


def _copies(folder: Path, files: Path) -> None:
    for path in list(shutil.copytree(files, folder / files.name).iterdir()):
        path.with_suffix(".txt").write_text("words")


def _tar(folder: Path, files: Path) -> None:
    with tarfile.open(folder / f"{files.name}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for path in sorted(files.iterdir()):
            for name, content in (path.name, path.read_bytes()), (f"{path.stem}.json", _LABELS):
                (info := tarfile.TarInfo(name)).size = len(content)
                tar.addfile(info, io.BytesIO(content))


def _parquet(folder: Path, files: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    audio = [{"bytes": path.read_bytes(), "path": path.name} for path in sorted(files.iterdir())]
    table = pyarrow.table({"audio": audio, "text": ["words"] * len(audio)})
    pyarrow.parquet.write_table(table, folder / f"{files.name}.parquet", row_group_size=100)


def _link(sources: list[str], folder: Path, count: int, first: int) -> None:
    (own := folder / f"{first // FILES_PER_FOLDER:04d}").mkdir(parents=True)
    suffix = Path(sources[0]).suffix
    for number in range(first, min(first + FILES_PER_FOLDER, count)):
        os.link(sources[number % len(sources)], f"{own}/{number:07d}{suffix}")


def _write(folder: Path, kind: str, rate: int, number: int) -> tuple[Path, float]:
    path, (container, coding) = folder / f"{number}.{kind}", FORMATS[kind]
    quality = _64_KILOBITS if kind == "mp3" and rate >= 32000 else {}
    soundfile.write(path, _utterances[number], rate, coding, format=container, **quality)
    return path, len(_utterances[number]) / rate
