"""Runs files through our FLAC decoders and through libFLAC, to results that can be compared."""

import io
import random
import subprocess
from typing import NamedTuple

import numpy as np
import soundfile
import torch

from melmill.audio.flac.stream import parse_header, whole
from melmill.audio.span import Span
from melmill.features.backends.cuda import flac
from melmill.features.backends.numba import flac as native
from tests.conftest import program

NATIVE = "the CPU's decoder, in place of a launcher"


class Item(NamedTuple):
    data: bytes  # The whole file.
    span: Span
    channel: int = 0


def whole_file(data, channel=0):
    """None if the host already leaves the file to the CPU."""
    stream = parse_header(data)
    span = stream and whole(stream, len(data))
    return span and Item(data, span, channel)


def every_channel(data):
    return [whole_file(data, channel) for channel in range(parse_header(data).channels)]


def decode(launcher, items):
    """Each item's samples at the full scale of int32, or None if it is not good."""
    if launcher is NATIVE:
        return [_full_scale(native.decode(d[s.begin : s.end], s, c)) for d, s, c in items]
    rng, packed, offsets = random.Random(len(items)), bytearray(), []
    for data, span, _ in items:
        packed += (b"\xff\xf8" + rng.randbytes(16))[: rng.randrange(18)]
        offsets.append(len(packed))
        packed += data[span.begin : span.end]
    upload = torch.from_numpy(np.frombuffer(packed, np.uint8)).to(launcher.device)
    spans, channels = [item.span for item in items], [item.channel for item in items]
    audio, ok = flac.decode(upload, offsets, spans, channels, launcher)
    pairs = zip(audio, ok.tolist(), strict=True)
    return [_full_scale(samples.cpu().numpy() if good else None) for samples, good in pairs]


def _full_scale(samples):
    if samples is None:
        return None
    return samples.astype(np.float64) * (2**16 if samples.dtype == np.int16 else 2**31)


def run_flac(data, *arguments):
    command = [program("flac"), "--totally-silent", "--stdout", *arguments, "-"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def libflac(data, by_program=False):
    """A row to a channel, at the full scale of int32."""
    if by_program or parse_header(data).bits not in (8, 16, 24):  # libsndfile opens no others.
        data = run_flac(data, "--decode")
    return soundfile.read(io.BytesIO(data), dtype="int32", always_2d=True)[0].T
