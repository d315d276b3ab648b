"""`storage.compression: lilcom`, from the audio to everything that reads it."""

import json
import pickle
import shutil

import h5py
import lhotse
import numpy as np
import pytest

import melmill
from melmill.cli import main
from melmill.config.load import load_settings
from melmill.errors import ConfigError, MelmillError
from melmill.features.backends.cuda import lilcom as kernels
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.lilcom import rounded
from melmill.pipeline import codecs, loader, normalizer
from melmill.store import rows, shard
from melmill.store.statistics import gathered
from melmill.workflow.stages import normalize
from tests.harness import mill
from tests.pipeline.conftest import on

LILCOM = {"compression": "lilcom"}


@pytest.fixture(scope="module")
def config(demo):
    return {"corpus": demo / "audio" / "train", "storage": LILCOM, "deltas": {"order": 1}}


@pytest.fixture(scope="module")
def compact(tmp_path_factory, config):
    return mill(tmp_path_factory.mktemp("compact"), export=["kaldi", "lilcom"], **config)


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name, values in one.items():
        assert values.tobytes() == other[name].tobytes(), name


@pytest.mark.parametrize("tick_power", [-5, -9])
def test_it_holds_the_plain_values_rounded(tmp_path, config, gpu, tick_power):
    plain = mill(tmp_path / "plain", gpu=gpu, **config | {"storage": {}})
    storage = LILCOM | {"tick_power": tick_power}
    compact = mill(tmp_path / "compact", gpu=gpu, **config | {"storage": storage})
    stored = compact.features()
    assert_same({name: rounded(v, tick_power) for name, v in plain.features().items()}, stored)
    stats = gathered(compact.plan)
    sums = np.concatenate(list(stored.values())).sum(axis=0, dtype=np.float64)
    assert stats[0, :-1].tolist() == sums.tolist()
    assert compact.report["verdict"] == plain.report["verdict"]
    error, unrounded = (o.report["agreement"]["raw"]["error"] for o in (compact, plain))
    assert abs(error - 2.0**tick_power / 2) <= unrounded
    assert (plain.report["format_version"], compact.report["format_version"]) == (1, 2)


def test_real_speech_takes_27_megabytes_an_hour(tmp_path, test_audio):
    corpus, mode = test_audio / "speech" / "librispeech", {"mode": "none"}
    output = mill(tmp_path, corpus=corpus, storage=LILCOM, cmvn=mode)
    hours = sum(cut["duration"] for cut in output.cuts().values()) / 3600
    (path,) = output.root.rglob("*.h5")
    with h5py.File(path) as file:
        assert 26e6 < len(file["lilcom"]) / hours < 27e6


def test_lhotse_reads_parts_and_mixes_noise_in(compact):
    cuts = lhotse.load_manifest(compact.manifest())
    lhotse.validate(cuts, read_data=True)
    cut, noise = cuts["austen-0870"], cuts["cards-001"]
    whole = cut.load_features()
    assert np.array_equal(cut.truncate(offset=4.9, duration=0.5).load_features(), whole[490:540])
    mixed = cut.mix(noise, snr=10).load_features()
    assert mixed.shape == whole.shape
    assert (mixed >= whole - 1e-4).all()
    assert (mixed > whole + 1).any()


@pytest.mark.parametrize("copy", ["raw", "normalized"])
def test_the_readers_and_the_export_give_what_lhotse_reads(compact, copy):
    expected = compact.features(copy)
    reader = pickle.loads(pickle.dumps(melmill.Reader(compact.root, copy=copy)))
    assert_same({example.id: example.features for example in reader}, expected)
    dataset = melmill.FeatureDataset(compact.root, copy=copy)
    assert_same({name: dataset[name].features.numpy() for name in expected}, expected)
    (manifest,) = (compact.root / "export" / "lilcom" / copy).glob("*.gz")
    assert_same({cut.id: cut.load_features() for cut in lhotse.load_manifest(manifest)}, expected)
    archives = b"".join(path.read_bytes() for path in compact.root.rglob("*.ark"))
    assert all(values.tobytes() in archives for values in expected.values())


def test_threads_batches_and_kills_change_no_byte(tmp_path, config, gpu):
    config = config | {"gpu": gpu, "shard_hours": 0.003}
    usual = mill(tmp_path / "usual", **config)
    for jobs in (1, 4, None):
        divided = mill(tmp_path / "divided", threads=3, batch_minutes=0.01, jobs=jobs, **config)
    assert usual.digests() == divided.digests()


def test_long_recordings_change_no_raw_byte(tmp_path, config, gpu, monkeypatch):
    whole = mill(tmp_path / "whole", gpu=gpu, **config)
    for module in (rows, loader, normalizer, shard):
        monkeypatch.setattr(module, "CHUNK_FRAMES", 130)
    monkeypatch.setattr(codecs, "_FRAMES_AT_ONCE", 500)
    streamed = mill(tmp_path / "streamed", gpu=gpu, **config)
    one, other = (next((o.root / "raw").rglob("*.h5")).read_bytes() for o in (whole, streamed))
    assert one == other
    expected = whole.features("normalized")
    for name, values in streamed.features("normalized").items():
        assert np.abs(values - expected[name]).max() <= 2**-5
        assert (values != expected[name]).mean() < 0.01  # only where a value lay between two ticks


@on("emulated", "gpu")
def test_the_cpu_codes_the_same_bytes_if_the_kernels_cannot(tmp_path, demo, gpu, monkeypatch, said):
    (tmp_path / "list.csv").write_text(f"path\n{demo}/audio/train/cards-001.flac")
    config = {"corpus": tmp_path / "list.csv", "storage": LILCOM, "gpu": gpu}
    by_kernels = mill(tmp_path / "kernels", **config)
    assert "lilcom" not in said.text

    def unavailable(*_):
        raise KernelUnavailable("There is no compiler.")

    monkeypatch.setattr(kernels, "kernel", unavailable)
    assert mill(tmp_path / "cores", **config).digests() == by_kernels.digests()
    assert "The CPU codes lilcom" in said.text


def test_it_grows_and_is_mended_and_cleaned(tmp_path, demo, config):
    shutil.copytree(demo / "audio" / "train", corpus := tmp_path / "corpus")
    config, root = config | {"corpus": corpus}, tmp_path / "out"
    mill(root, **config | {"storage": {}})
    mill(root, **config)
    shutil.copy(demo / "audio" / "dev" / "cards-004.flac", corpus)
    grown = mill(root, **config)
    assert grown.ran.count("extract") == 1
    assert main(["clean", str(root)]) == 0
    paths = sorted(root.rglob("*.h5"))
    assert len(paths) == 4
    before = grown.digests()
    for path, at in zip(paths[1:3], (100, -100), strict=True):
        content = bytearray(path.read_bytes())
        content[at] ^= 1
        path.write_bytes(content)
    assert main(["verify", str(root)]) != 0
    assert mill(root, **config).digests() == before
    assert main(["verify", str(root)]) == 0


def test_a_shard_may_have_nothing_to_store(tmp_path, demo, config):
    (tmp_path / "list.csv").write_text(f"path\n{demo}/audio/train/cards-001.flac\nlost.flac")
    config = config | {"corpus": tmp_path / "list.csv", "shard_hours": 1e-9, "max_rejected": 1}
    output = mill(tmp_path / "out", **config)
    assert len(output.plan.shards) == 2
    assert len(output.features("normalized")) == len(melmill.Reader(output.root)) == 1


def test_damaged_chunks_are_never_normalized(tmp_path, config, gpu, monkeypatch):
    def damaging(job, compute, run=normalize.run):
        with job.layout.shard("raw", job.shard.raw).open("r+b") as file:
            file.seek(20000)
            file.write(b"\xff" * 100)
        run(job, compute)

    monkeypatch.setattr(normalize, "run", damaging)
    with pytest.raises(MelmillError, match=r"raw/shards/\S+ differs from what was written"):
        mill(tmp_path, gpu=gpu, **config)


def test_the_reader_names_a_damaged_shard(tmp_path, compact):
    shutil.copytree(compact.root, root := tmp_path / "copy")
    (path,) = (root / "raw").rglob("*.h5")
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(MelmillError, match=f"{path.name} has a damaged chunk.*melmill verify"):
        melmill.Reader(root, copy="raw").features(0)


def test_a_value_that_does_not_fit_names_its_utterance(tmp_path, config, gpu):
    with pytest.raises(MelmillError, match=r"'austen-0870' has.*-8 and 8. Raise storage.tick_p"):
        mill(tmp_path, gpu=gpu, **config | {"storage": LILCOM | {"tick_power": -20}})
    assert not list(tmp_path.rglob("*.h5"))


@pytest.mark.parametrize(
    ("given", "cure"),
    [
        ({"storage": {"tick_power": -8}}, "Add storage.compression: lilcom"),
        ({"storage": LILCOM | {"dtype": "float16"}}, "Remove storage.dtype"),
        ({"storage": LILCOM, "features": {"use_log_fbank": False}}, "compression: none"),
        ({"storage": LILCOM | {"tick_power": -21}}, "from -20 to 20"),
    ],
)
def test_what_cannot_be_honoured_is_refused(given, cure):
    with pytest.raises(ConfigError, match=cure):
        load_settings(given)


def test_its_files_are_of_format_2(compact):
    assert json.loads(compact.plan.layout.plan.read_text())["format_version"] == 2
    for path in compact.root.rglob("*.h5"):
        with h5py.File(path) as file:
            assert file.attrs["melmill_format_version"] == 2
            assert list(file) == ["lilcom"]
            assert file["lilcom"][:2].tobytes() == b"L\0"
