"""Runs MP3 files through the kernels and through the CPU's library, and compares the samples.

python -m tests.fuzz.mp3_harness FILE...
"""

import argparse
import os
import random
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from melmill.audio import File, Recording
from melmill.audio.mp3 import PEAK_LIMIT, RMS_LIMIT, read_stream
from melmill.audio.source import Source
from melmill.errors import Rejected
from melmill.features.backends.cuda import mp3
from melmill.features.backends.cuda.torch_gpu import Gpu
from tests.emulator import Emulator

EVERYTHING = 10**9


@dataclass(frozen=True)
class InMemory(File):
    content: bytes

    def open(self):
        os.write(descriptor := os.memfd_create(self.text), self.content)
        return descriptor


def library(data, channel=0):
    with Recording(InMemory("a.mp3", data)) as recording:
        return recording.read(channel, 0, EVERYTHING)


def frames_of(data, channel=0, first=0, count=EVERYTHING):
    """None if the host already leaves the file to the library."""
    try:
        with Recording(InMemory("a.mp3", data)) as recording:
            return recording.mp3_frames(channel, first, count)
    except Rejected:
        return None


def decode(launcher, batch):
    """The samples of each `Frames`, or None if they are not good."""
    rng, packed, offsets = random.Random(len(batch)), bytearray(), []
    for frames in batch:
        packed += b"\xff\xfb\x90\xc4"[: rng.randrange(5)]
        offsets.append(len(packed))
        packed += frames.content
    upload = torch.from_numpy(np.frombuffer(packed, np.uint8)).to(launcher.device)
    _, spans, channels = zip(*batch, strict=True)
    audio, ok = mp3.decode(upload, offsets, spans, channels, launcher)
    return [
        own.cpu().numpy() if good else None for own, good in zip(audio, ok.tolist(), strict=True)
    ]


def errors(ours, theirs):
    """The RMS and the largest."""
    assert ours.shape == theirs.shape
    gaps = np.abs(ours.astype(np.float64) - theirs)
    return np.sqrt(np.mean(gaps**2)), gaps.max()


def is_accurate(ours, theirs):
    rms, peak = errors(ours, theirs)
    return rms < RMS_LIMIT and peak <= PEAK_LIMIT


def compare(launcher, data):
    """Whole and, if that is in doubt, frame by frame."""
    with closing(Source(InMemory("a.mp3", data))) as source:
        stream = read_stream(source)
    if not frames_of(data):
        return "the host leaves it to the library"
    channels, size = range(stream.channels), stream.frame_samples
    expected = [library(data, channel) for channel in channels]
    for count in (stream.total, size):
        parts = [(c, first) for c in channels for first in range(0, stream.total, count)]
        decoded = decode(launcher, [frames_of(data, *part, count) for part in parts])
        good = [(own, part) for own, part in zip(decoded, parts, strict=True) if own is not None]
        if len(good) == len(parts):
            break
    ours = np.concatenate([own for own, _ in good])
    theirs = np.concatenate([expected[c][first : first + count] for _, (c, first) in good])
    verdict = "accurate" if is_accurate(ours, theirs) else "INACCURATE"
    rms, peak = errors(ours, theirs)
    return f"{len(good) / len(parts):.1%} decoded, {verdict}: RMS {rms:.1e}, at most {peak:.1e}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    for path in parser.parse_args().files:
        found = compare(Gpu() if torch.cuda.is_available() else Emulator(), path.read_bytes())
        print(f"{path.name}: {found}", flush=True)
