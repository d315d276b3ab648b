import numpy as np
import pytest
import soundfile

from melmill.features.frontend import Frontend
from tests.emulator import Emulator


@pytest.fixture(
    scope="session", params=["cpu", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def backend(request):
    return request.param


def make_frontend(backend):
    if backend == "emulated":
        return Frontend("cpu", Emulator())
    return Frontend("cuda" if backend == "gpu" else "cpu")


@pytest.fixture(scope="session")
def frontend(backend):
    return make_frontend(backend)


@pytest.fixture
def fresh_frontend(backend):
    """One that has recorded no backends yet."""
    return make_frontend(backend)


@pytest.fixture(scope="session")
def speech(demo):
    """Seven seconds at 16 kHz, as int16."""
    return soundfile.read(demo / "audio/train/austen-0870.flac", dtype="int16")[0]


@pytest.fixture(scope="session")
def corpus(test_audio, backend):
    """Real 16 kHz utterances, as int16. The emulator is slow, so it gets every sixth."""
    paths = sorted((test_audio / "speech/librispeech").glob("*.flac"))
    return [
        soundfile.read(p, dtype="int16")[0] for p in paths[:: 6 if backend == "emulated" else 1]
    ]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
