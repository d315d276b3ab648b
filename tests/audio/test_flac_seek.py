import bisect
import os
import random
from itertools import accumulate
from unittest import mock

import numpy as np
import pytest
import soundfile

from melmill.audio.flac.seek import locate
from melmill.audio.flac.stream import read_header
from tests.fuzz.flac_encoder import random_stream, seal


def locate_in(path, first, count):
    with path.open("rb") as file:
        fd = file.fileno()
        return locate(fd, read_header(fd), path.stat().st_size, first, count)


@pytest.mark.parametrize("seed", range(6))
def test_finds_exactly_the_frames_of_a_segment(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "a.flac"
    stream = random_stream(rng, frames=200, variable=seed % 2)
    path.write_bytes(stream.data())
    offsets = list(accumulate((len(seal(*frame)) for frame in stream.frames), initial=42))
    firsts = list(accumulate(stream.sizes, initial=0))
    for _ in range(60):
        first = rng.choice([rng.randrange(firsts[-1]), rng.choice(firsts[:-1]), firsts[-1] - 1, 0])
        count = rng.choice([1, stream.sizes[0], rng.randint(1, firsts[-1])])
        stop = min(first + count, firsts[-1])
        low, high = bisect.bisect_right(firsts, first) - 1, bisect.bisect_left(firsts, stop)
        span = locate_in(path, first, count)
        assert (span.first, span.count) == (first, stop - first)
        assert (span.begin, span.end) == (offsets[low], offsets[high])
        assert (span.begin_sample, span.end_sample) == (firsts[low], firsts[high])


@pytest.fixture(scope="module")
def lopsided(tmp_path_factory):
    """Five minutes of silence, then five of noise: the worst case for interpolation."""
    path = tmp_path_factory.mktemp("flac") / "long.flac"
    noise = np.random.default_rng(0).integers(-999, 999, 300 * 16000, np.int16)
    soundfile.write(path, np.concatenate([0 * noise, noise]), 16000)
    return path


@pytest.mark.parametrize("second", [1, 150, 299, 301, 450, 598])
def test_reads_little_of_a_long_file(lopsided, second):
    with mock.patch("os.pread", wraps=os.pread) as pread:
        span = locate_in(lopsided, second * 16000, 16000)
    assert 0 <= span.first - span.begin_sample < span.max_block
    assert 0 <= span.end_sample - (span.first + span.count) < span.max_block
    assert sum(call.args[1] for call in pread.call_args_list) < lopsided.stat().st_size / 20


@pytest.mark.parametrize(("first", "count"), [(-1, 5), (5, 0), (600 * 16000, 1)])
def test_no_span_without_samples(lopsided, first, count):
    assert locate_in(lopsided, first, count) is None


@pytest.mark.parametrize("filler", [b"\0", b"\xff\xf8"])
def test_ends_in_a_file_with_no_frames(lopsided, filler, tmp_path):
    path = tmp_path / "a.flac"
    path.write_bytes(b"fLaC\x80" + lopsided.read_bytes()[5:42] + filler * 30_000)
    span = locate_in(path, 100_000, 10)
    assert (span.begin, span.end) == (42, path.stat().st_size)
