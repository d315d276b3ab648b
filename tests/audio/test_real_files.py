import numpy as np
import pytest

from melmill.audio import File, probe
from melmill.audio.formats import AUDIO_SUFFIXES
from melmill.errors import Rejected
from tests.audio.files import full_scale, load, patch, rejection, write


@pytest.mark.parametrize("name", ["stream.wav", "stream.flac", "stereo.wav"])
def test_same_samples_as_the_clean_file(test_audio, name):
    clean, _ = load(test_audio / "cases/clean.wav")
    assert np.array_equal(load(test_audio / "cases" / name)[0][:, :1], clean)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("vbr.mp3", 4, 4.1), ("speech.opus", 4, 4), ("ulaw.sph", 4, 4), ("odd.wav", 4, 4)],
)
def test_all_four_seconds(test_audio, name, least, most):
    samples, info = load(test_audio / "cases" / name)
    assert least <= len(samples) / info.rate <= most
    assert probe(File(str(test_audio / "cases" / name))) == info


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("trunc.wav", "truncated"),
        ("trunc.flac", "truncated"),
        ("zero.wav", "empty"),
        ("empty.mp3", "empty"),
        ("nan.wav", "non_finite"),
    ],
)
def test_rejections(test_audio, name, reason):
    assert rejection(test_audio / "cases" / name).reason == reason


def lhotse_loads(audio, piped, samples, info):
    import lhotse

    source = lhotse.AudioSource("command" if piped else "file", list(range(info.channels)), audio)
    recording = lhotse.Recording("r", [source], info.rate, info.samples, info.samples / info.rate)
    try:
        lhotse.validate(recording, read_data=True)
    except Exception:
        return False
    return np.allclose(recording.load_audio().T, full_scale(samples), rtol=0, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("piped", [False, True])
def test_portable_means_that_lhotse_loads_it(test_audio, tmp_path, speech, piped):
    from lhotse.audio import backend

    folders = [test_audio / name for name in ("speech", "flac", "cases")]
    paths = [path for f in folders for path in f.rglob("*") if path.suffix in AUDIO_SUFFIXES]
    paths += [write(tmp_path / name, speech, format="WAV") for name in ("a.m4a", "a.SPH", "a.raw")]
    paths += [write(tmp_path / "timit.WAV", speech, format="NIST")]
    paths += [patch(write(tmp_path / "unsized.wav", speech), 40, bytes(4))]
    # Whatever else this machine has installed, the claim is about soundfile alone.
    stock = [backend.Sph2pipeSubprocessBackend(), backend.LibsndfileBackend()]
    claims, truths = {}, {}
    with backend.audio_backend(backend.CompositeAudioBackend(stock)):
        for path in paths:
            audio = f"cat '{path}'" if piped else str(path)
            try:
                samples, info = load(audio, piped)
            except Rejected:
                continue
            claims[path] = info.lhotse_can_load
            needs_sph2pipe = path.suffix.lower() == ".sph" and not piped
            truths[path] = not needs_sph2pipe and lhotse_loads(audio, piped, samples, info)
    assert len(claims) > 100
    assert [path.name for path in claims if claims[path] != truths[path]] == []
