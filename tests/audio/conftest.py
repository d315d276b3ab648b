import numpy as np
import pytest
import soundfile


@pytest.fixture(scope="session")
def speech(demo):
    """Four seconds at 16 kHz, as int16."""
    return soundfile.read(demo / "audio/train/austen-0870.flac", dtype="int16")[0][:64000]


@pytest.fixture(scope="session")
def stereo(speech):
    return np.stack([speech, speech[::-1]], axis=1)
