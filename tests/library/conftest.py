import pytest
import soundfile
import torch

from melmill.features.frontend import Frontend
from melmill.library import batch
from tests.emulator import Emulator
from tests.harness import mill


@pytest.fixture(
    scope="session", params=["cpu", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def device(backend):
    return torch.device("cuda" if backend == "gpu" else "cpu")


@pytest.fixture(autouse=True)
def emulation(request, monkeypatch):
    """With the backend "emulated", the library runs the kernels' source on the CPU."""
    emulated = Frontend("cpu", Emulator())
    if "backend" in request.fixturenames and request.getfixturevalue("backend") == "emulated":
        monkeypatch.setattr(batch, "_frontend", lambda _: emulated)
    yield
    assert "torch" not in emulated.backends.values()


@pytest.fixture(scope="session")
def speech(demo):
    """Seven seconds at 16 kHz, as int16."""
    return torch.from_numpy(soundfile.read(demo / "audio/train/austen-0870.flac", dtype="int16")[0])


@pytest.fixture(scope="session")
def output(demo, tmp_path_factory):
    """The demo corpus with the default options, in several shards."""
    corpus = {split: demo / "audio" / split for split in ("train", "dev")}
    return mill(tmp_path_factory.mktemp("output"), corpus=corpus, shard_hours=0.004, device="cpu")


@pytest.fixture(scope="session")
def unusual_output(demo, tmp_path_factory):
    """Dither, warps, speakers, float16 and a rejected utterance, from a Kaldi data directory."""
    folder = tmp_path_factory.mktemp("unusual")
    files = {path.stem: path for path in sorted((demo / "audio/train").glob("cards*.[fw]*"))}
    files = {
        "cards-000": folder / "absent.wav",
        **files,
        'über"\\': demo / "audio/dev/cards-005.wav",
    }
    tables = {
        "wav.scp": files,
        "utt2spk": {name: name[:1] for name in files},
        "text": {name: f"said in {name}" for name in files},
        "utt2warp": {name: 0.9 + at / 16 for at, name in enumerate(files)},
    }
    for table, rows in tables.items():
        (folder / table).write_text("".join(f"{key} {value}\n" for key, value in rows.items()))
    return mill(
        tmp_path_factory.mktemp("output"),
        corpus=folder,
        device="cpu",
        max_rejected=0.5,
        features={"preset": "kaldi", "type": "mfcc", "sample_rate": 8000, "seed": 7},
        cmvn={"use_speakers": True, "norm_vars": True, "skip_dims": [0], "cmn_window": 300},
        storage={"dtype": "float16"},
    )
