import numpy as np
import pytest
import soundfile

from tests.containers.packing import RAW, Sample
from tests.harness import mill


@pytest.fixture(autouse=True)
def remembered(tmp_path, monkeypatch):
    """What planning learns of containers, apart from the user's own cache."""
    monkeypatch.setattr("melmill.audio.containers.cache.folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def loose(tmp_path_factory, demo):
    """A folder of six short files, with their texts."""
    folder = tmp_path_factory.mktemp("loose")
    speech = soundfile.read(demo / "audio/train/austen-0870.flac", dtype="int16")[0]
    for number, suffix in enumerate(["flac", "flac", "wav", "flac", "mp3", "flac"]):
        samples = np.array(speech[8000 * (1 + number) :][: 5000 + 701 * number])
        soundfile.write(folder / f"u{number}.{suffix}", samples, 16000)
        (folder / f"u{number}.txt").write_text(f"text {number} é\n")
    return folder


@pytest.fixture(scope="session")
def samples(loose):
    paths = sorted(path for path in loose.iterdir() if path.suffix != ".txt")
    return [Sample(p.stem, p.suffix[1:], p.read_bytes(), f"text {p.stem[1]} é") for p in paths]


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory, loose):
    """The features of the loose files, by text: that goes with the audio whatever its id."""
    output = mill(tmp_path_factory.mktemp("unpacked"), corpus=loose, **RAW)
    return {f"text {name[1]} é": values for name, values in output.features().items()}
