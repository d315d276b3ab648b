import re
from dataclasses import fields
from pathlib import Path

import pytest
import yaml
from snakemake.cli import parse_config

from melmill import bundled
from melmill.config.load import load_settings
from melmill.config.schema import load_schema
from melmill.config.settings import Settings, Source
from melmill.errors import ConfigError
from melmill.features.types import FeatureType, feature_type
from melmill.options import CmvnOptions, DeltaOptions
from melmill.store.exports import chosen_exports
from tests.harness import ROOT

DEFAULTS = yaml.safe_load(bundled.DEFAULT_CONFIG.read_text())


def load(text):
    return load_settings({"corpus": "audio"} | (yaml.safe_load(text) or {}))


def test_the_commented_config_is_the_defaults():
    assert load_settings(DEFAULTS | {"corpus": "audio"}) == load("")
    assert load("{features: , cmvn: , deltas: , storage: , validation: , shuffled: }") == load("")
    assert (load("").features, load("").cmvn) == (feature_type(), CmvnOptions())


@pytest.mark.parametrize(
    "example", sorted((ROOT / "config/examples").iterdir()), ids=lambda p: p.stem
)
def test_settings_survive_the_plan(example):
    settings = load(example.read_text())
    assert Settings.from_json(settings.to_json()) == settings


@pytest.mark.parametrize("corpus", ["a", "{path: a}", "{train: a}", "{train: {path: ./b/../a}}"])
def test_the_shorthands_of_a_corpus(corpus):
    expected = Source({"path": str(Path.cwd() / "a")}, channel=1, speeds=[1.0])
    assert load(f"{{corpus: {corpus}, channel: 1}}").corpus == {"train": expected}


def test_a_single_split_feeds_the_statistics_whatever_its_name():
    assert load("corpus: {2024: a}").stats_from == ["2024"]


@pytest.mark.parametrize(
    "text",
    [
        "{name: 2024, shard_hours: 0.5, keep_raw: false, batch_minutes: null}",
        "features: {type: mfcc, num_ceps: 20, snip_edges: true, high_freq: -200, dither: 1e-5}",
        "features: {seed: 9007199254740993}",
        "cmvn: {mode: none, stats: null}",
        "cmvn: {skip_dims: [0, 3], norm_vars: true, stats_from: [train]}",
        "corpus: {train: {path: 2024, speeds: [0.9, 1], window: 10, per_supervision: true}}",
        "{export: [kaldi, lilcom], shuffled: {all: [train]}}",
    ],
)
def test_the_command_line_means_what_the_file_means(text):
    written = yaml.safe_load(text)
    flow = {
        key: yaml.dump([value], default_flow_style=True)[1:-2] for key, value in written.items()
    }
    parsed = parse_config([f"{key}={value}" for key, value in flow.items()])
    assert load_settings({"corpus": "audio"} | parsed) == load(text)


def test_one_value_stands_for_a_list_of_one():
    assert load("{export: kaldi, cmvn: {skip_dims: 3}}") == load(
        "{export: [kaldi], cmvn: {skip_dims: [3]}}"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shard_hour: 1", "'shard_hour' in the config. Did you mean 'shard_hours'"),
        ("features: {num_mel_bin: 40}", "'num_mel_bin' in 'features'. Did you mean 'num_mel_bins'"),
        ("cmvn: {norm-vars: true}", "Did you mean 'norm_vars'"),
        ("storage: {zzz: 1}", "Choose from: dtype"),
        ("corpus: {dev: {path: a, speed: 1}}", "in 'corpus.dev'. Did you mean 'speeds'"),
        ("device: gpu", "'device': 'gpu' is not one of"),
        ("export: [htk]", "no export 'htk'. Choose from: kaldi, lilcom"),
        ("shard_hours: many", "'shard_hours': 'many' is not of type"),
        ("shard_hours: 0", "'shard_hours': 0 is less"),
        ("shard_hours: .inf", "'shard_hours': 'inf' is not of type"),
        ("shard_hours: true", "'shard_hours': True is not of type"),
        ("max_rejected: 5", "5% is 0.05"),
        ("keep_raw: maybe", "'keep_raw': 'maybe' is not of type"),
        ("features: mfcc", "'features': 'mfcc' is not of type"),
        ("cmvn: none", "Write cmvn: {mode: none}"),
        ("output: ~no-such-user/features", "'~no-such-user/features' starts at a home folder"),
        ("features: {conf: ~no-such-user/mfcc.conf}", "~no-such-user/mfcc.conf"),
        ("features: {num_mel_bins: 40.5}", "'features.num_mel_bins'"),
        ("features: {sample_rate: 16}", "It is in Hz"),
        ("name: a/b", "part of file names"),
        ("corpus: {../up: a}", "part of file names"),
        ("corpus: []", "'corpus.train.path'"),
        ("corpus: {path: a, speeds: [1, 1.0]}", "'corpus.train.speeds'"),
        ("corpus: {path: a, speeds: [90]}", "'corpus.train.speeds.0'"),
        ("corpus: {path: a, recordings: b}", "corpus.train needs either 'path', or"),
        ("corpus: {supervisions: b}", "corpus.train needs either 'path', or"),
        ("corpus: {path: a, min_duration: 3, max_duration: 2}", "min_duration is above"),
        ("corpus: {path: a, window: 0.01}", "corpus.train.window is 0.01 seconds, less than"),
        (
            "corpus: {a: a, b: b}",
            "cmvn.stats_from names the split 'train', as it does by default, "
            "but the corpus has a, b",
        ),
        ("output: 'a{b}'", "has braces"),
        ("features: {frame_shift: 0.01}", "in milliseconds"),
        ("features: {num_mel_bins: 200}", "num_mel_bins"),
        ("features: {num_ceps: 20}", "num_ceps applies to mfcc"),
        ("features: {type: whisper, window_type: povey}", "Remove window_type"),
        ("features: {type: whisper, preset: kaldi}", "no preset 'kaldi'"),
        ("features: {type: whisper, sample_rate: 8000}", "Remove sample_rate"),
        ("features: {sample_rate: 8000, sample_frequency: 8000}", "sample_rate is given twice"),
        ("features: {conf: absent/mfcc.conf}", "features.conf: .*absent/mfcc.conf"),
        ("cmvn: {skip_dims: [80]}", "columns 0 to 79"),
        ("cmvn:\n  skip_dims: 1:2", "Write a list"),
        ("cmvn: {mode: global, use_speakers: true}", "use_speakers has no meaning"),
        ("cmvn: {mode: sliding, stats: a}", "cmvn.stats has no meaning"),
        ("cmvn: {mode: global, cmn_window: 300}", "cmn_window has no meaning"),
        ("{cmvn: {mode: none}, deltas: {order: 2}}", "For deltas alone"),
        ("{cmvn: {mode: none}, keep_raw: false}", "nothing would be stored"),
        ("{features: {use_log_fbank: false}, storage: {dtype: float16}}", "do not fit float16"),
        ("{features: {use_log_fbank: false}, export: [lilcom]}", "lilcom rounds"),
        ("shuffled: {all: [train, dev]}", "shuffled.all names the split 'dev'"),
        ("shuffled: {all: [train, train]}", "'shuffled.all'"),
        ("shuffled: {train: [train]}", "has the name of a split"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(text, message):
    with pytest.raises(ConfigError, match=message):
        chosen_exports(load(text))


@pytest.fixture
def with_conf(tmp_path):
    def settings(name, content, **options):
        (tmp_path / name).write_text(content)
        section = "cmvn" if "cmvn" in name else "features"
        config = {"corpus": "audio", section: {"conf": str(tmp_path / name), **options}}
        return getattr(load_settings(config), section)

    return settings


def test_a_conf_brings_kaldis_defaults_and_yields_to_the_config(with_conf):
    content = "--sample-frequency=8000.0\n--snip-edges=0\n--allow-upsample=T\n--num-ceps=20\n"
    expected = feature_type("kaldi", "mfcc", sample_rate=8000, snip_edges=False)
    assert with_conf("mfcc.conf", content, num_ceps=13) == expected
    assert with_conf("hires.conf", content).type == "mfcc"
    assert with_conf("hires.conf", "", type="fbank") == feature_type("kaldi")
    assert with_conf("cmvn.conf", "--skip-dims=2:1\n--norm-vars\n") == CmvnOptions(
        skip_dims=(1, 2), norm_vars=True
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "mfcc.conf",
            "--num-cepz=13",
            "mfcc.conf: Unknown key 'num_cepz'.*Did you mean 'num_ceps'",
        ),
        ("mfcc.conf", "\nnum-ceps=13", "mfcc.conf line 2"),
        ("mfcc.conf", "--use-energy=maybe", "mfcc.conf: .*use_energy"),
        ("mfcc.conf", "--subtract-mean=true", "mfcc.conf: subtract_mean cannot be true.*utterance"),
        ("mfcc.conf", "--allow-downsample=false", "allow_downsample cannot be false"),
        ("mfcc.conf", "--channel=1", "channel cannot be 1. Use the config's own"),
        ("mfcc.conf", "--vtln-map=ark:warps", "spk2warp"),
        ("mfcc.conf", "--use-power=false", "use_power applies to fbank"),
        ("fbank.conf", "--num-ceps=20", "num_ceps applies to mfcc"),
        ("plp.conf", "--sample-frequency=16000", "plp.conf: .*Set features.type"),
        ("cmvn.conf", "--conf=other", "--conf names another file"),
        ("cmvn.conf", "--reverse", "cannot undo"),
        ("cmvn.conf", "--allow-downsample=true", "Unknown key 'allow_downsample'"),
        ("cmvn.conf", "--center=true", "center has no meaning in CMVN mode 'online'"),
    ],
)
def test_a_conf_is_refused_by_name(with_conf, name, content, message):
    with pytest.raises(ConfigError, match=message):
        with_conf(name, content)


def schema_keys():
    schema = load_schema()
    keys = {f"corpus.SPLIT.{key}" for key in schema["$defs"]["source"]["properties"]}
    for name, section in schema["properties"].items():
        keys |= {f"{name}.{key}" for key in section.get("properties", ())} or {name}
    return keys


def test_the_schema_has_every_option():
    sections = {"features": FeatureType, "cmvn": CmvnOptions, "deltas": DeltaOptions}
    options = {f"{name}.{field.name}" for name, kind in sections.items() for field in fields(kind)}
    assert options <= schema_keys()
    assert DEFAULTS.keys() == load_schema()["properties"].keys()


def test_the_manual_has_every_key_with_its_default():
    manual = (ROOT / "docs" / "configuration.md").read_text()
    rows = re.findall(r"^\| `([\w.]+)` \| (?:`(.*?)`)?(?:; kaldi `(.*?)`)?", manual, re.MULTILINE)
    assert sorted(key for key, _, _ in rows) == sorted(schema_keys())
    source = vars(load("").corpus["train"])
    kaldi = feature_type("kaldi")
    sections = {
        "": DEFAULTS,
        "corpus.SPLIT": source | {"channel": None},
        "features": vars(feature_type()) | DEFAULTS["features"],
        "cmvn": vars(CmvnOptions()) | {"skip_dims": []} | DEFAULTS["cmvn"],
    }
    for key, default, for_kaldi in rows:
        section, _, name = key.rpartition(".")
        assert yaml.safe_load(default) == (DEFAULTS | sections)[section].get(name), key
        if section == "features" and hasattr(kaldi, name):
            assert yaml.safe_load(for_kaldi or default) == getattr(kaldi, name), key
