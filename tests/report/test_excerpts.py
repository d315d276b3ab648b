import numpy as np
import pytest
import soundfile

from melmill.audio import File, Recording, Utterance
from melmill.audio.sndfile import SndfileDecoder
from melmill.report.excerpts import excerpt

RATE = 16000


@pytest.fixture(scope="module", params=["OGG OPUS", "OGG VORBIS", "MP3 MPEG_LAYER_III"])
def sweep(request, tmp_path_factory):
    """A tone that rises by 50 Hz a second."""
    path, seconds = tmp_path_factory.mktemp("lossy") / "sweep", np.arange(45 * RATE) / RATE
    container, codec = request.param.split()
    tone = np.sin(50 * np.pi * seconds**2) / 2
    soundfile.write(path, tone, RATE, codec, format=container)
    return File(str(path))


def test_a_jump_lands_where_it_should(sweep):
    with Recording(sweep) as recording:
        recording.jump(40 * RATE)
        second = recording.read(0, 40 * RATE, 41 * RATE)
    power = np.abs(np.fft.rfft(second)) ** 2
    assert np.average(np.arange(len(power)), weights=power) == pytest.approx(50 * 40.5, abs=10)


def test_a_late_excerpt_decodes_only_itself(sweep, monkeypatch):
    counts, real = [], SndfileDecoder._read
    monkeypatch.setattr(SndfileDecoder, "_read", lambda own, n: real(own, counts.append(n) or n))
    assert excerpt(Utterance("a", sweep, start=40.0, duration=2.0), RATE).sound
    assert sum(counts) == 2 * RATE
