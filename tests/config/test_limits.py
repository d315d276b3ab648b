"""Every number has a range: beyond it comes a refusal, and at its ends a result or a refusal."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from snakemake.cli import parse_config

import melmill
from melmill.config.load import load_settings
from melmill.config.schema import schema_of
from melmill.errors import ConfigError
from tests.capped import capped
from tests.harness import ROOT, mill

STATS = np.ones((2, 81))


def numbers(*keys):
    """The keys and schema of each numeric option."""
    schema = schema_of(*keys)
    own = schema_of(within=schema.get("items", schema))
    if "number" in own.get("type", "") or "integer" in own.get("type", ""):
        yield keys, own
    for key in schema.get("properties", ["train"] * bool(schema.get("additionalProperties"))):
        yield from numbers(*keys, key)


def nested(keys, value):
    return {keys[0]: nested(keys[1:], value)} if keys else value


def in_flow_style(keys, value):
    return f"{{{keys[0]}: {in_flow_style(keys[1:], value)}}}" if keys else str(value)


def test_the_manual_states_the_range_of_every_number():
    limits = (ROOT / "docs/configuration.md").read_text().partition("## Limits")[2]
    stated = {}
    for low, high, names in re.findall(r"^\| ([^|]+) \| ([\d,e]+) \| (.+) \|$", limits, re.M):
        bounds = low.replace(",", ""), float(high.replace(",", ""))
        stated |= dict.fromkeys(re.findall(r"`([\w.]+)`", names), bounds)
    found = {
        ".".join(keys).replace("train", "NAME" if keys[0] == "subsets" else "SPLIT"): schema
        for keys, schema in numbers()
    }
    assert stated.keys() == found.keys()
    for name, (low, high) in stated.items():
        schema = found[name]
        assert high == schema["maximum"], name
        if low == "above 0":
            assert schema["exclusiveMinimum"] == 0, name
        else:
            assert float(low) == schema["minimum"], name


def refuse_all_beyond(folder):
    conf = Path(folder, "mfcc.conf")
    for keys, schema in numbers():
        section, name = keys[0], keys[-1]
        below = int(schema.get("minimum", 0)) - 1
        for value in below, 2 * int(schema["maximum"]), 10**400, float("inf"), float("nan"):
            argument = f"{section}={in_flow_style(keys[1:], value)}"
            configs = [nested(keys, value), parse_config([argument])]
            if section in ("features", "cmvn"):
                conf.write_text(f"--{name.replace('_', '-')}={value}\n")
                configs.append({section: {"conf": str(conf)}})
            for config in configs:
                with pytest.raises(ConfigError, match=name):
                    load_settings(config)
            if section == "features":
                with pytest.raises(ConfigError, match=f"{name}(:| must)"):
                    (melmill.Mfcc if "ceps" in name else melmill.Fbank)(**{name: value})
            elif section == "cmvn" and name != "min_cmn_window":
                with pytest.raises(ConfigError, match=f"{name}(:| must)"):
                    melmill.OnlineCmvn(STATS, **{name: [value] if name == "skip_dims" else value})

    for config, message in {
        "features={num_mel_bins: 1e9}": "'features.num_mel_bins'.* from 3 to 2,048",
        "features={frame_length: 1e8}": "up to 65,536. It is in milliseconds",
        "deltas={window: 1e8}": "from 1 to 200",
        "deltas={order: 1000}": "from 0 to 16",
        "cmvn={cmn_window: 1e20}": r"from 1 to 1e\+12",
        "features={frame_length: 60000, sample_rate: 768000}": "46,080,000 samples.* 65,536",
        "features={frame_shift: 5000}": "frame_shift 5000 gives 80,000 samples",
        "features={type: mfcc, cepstral_lifter: 1e-320}": "0, or at least 0.001",
        "deltas={order: 16, window: 200}": "3200 frames, and the limit is 200",
        f"corpus={{path: a, speeds: {np.linspace(1, 2, 101).tolist()}}}": "101 items.* most 100",
    }.items():
        with pytest.raises(ConfigError, match=message):
            load_settings(parse_config([config]))
    with pytest.raises(ConfigError, match="the limit is 65,536"):
        melmill.Fbank(frame_length=60000, sample_rate=768000)
    for rates in (16000, 10**12), (10**9 + 1, 10**9), (768000, 1):
        with pytest.raises(ConfigError, match="4,000,000 Hz, within a factor of 2,000"):
            melmill.Resample(*rates)


def test_beyond_a_limit_every_way_in_is_refused(tmp_path):
    capped(refuse_all_beyond, tmp_path)


def test_numpy_numbers_are_numbers():
    fbank = melmill.Fbank(num_mel_bins=np.int64(40), dither=np.float32(0.5))
    assert (fbank.dim, fbank.options["dither"]) == (40, 0.5)
    with pytest.raises(ConfigError, match="num_mel_bins: 5000 is greater"):
        melmill.Fbank(num_mel_bins=np.int64(5000))


HUGE = 10**12
EXTREMES = [
    {
        "features": {"type": "mfcc", "frame_length": 1024, "num_mel_bins": 2048}
        | {"frame_shift": 100, "cepstral_lifter": 1e6},
        "cmvn": {"cmn_window": HUGE, "speaker_frames": HUGE, "global_frames": HUGE},
        "deltas": {"order": 1, "window": 200},
    },
    {"features": {"frame_length": 4096, "frame_shift": 1000}},
    {
        "features": {"sample_scale": 1e10, "dither": 1e10, "seed": 10**40, "use_energy": True}
        | {"energy_floor": 1e30, "window_type": "blackman", "blackman_coeff": 10},
        "cmvn": {"mode": "sliding", "cmn_window": HUGE, "min_cmn_window": HUGE},
        "deltas": {"order": 16, "window": 12},
        "validation": {"samples": HUGE},
        "shard_hours": HUGE,
        "batch_minutes": 1e6,
        "shuffled": {"all": ["train"]},
        "shuffle_seed": 10**40,
    },
    {
        "features": {"sample_rate": 768000, "frame_length": 85, "frame_shift": 85}
        | {"sample_scale": 1e-10},
        "corpus": {"window": HUGE, "max_duration": HUGE, "speeds": [0.25, 4]},
        "shard_hours": 1e-12,
        "batch_minutes": 1e-300,
    },
]


def run_at_the_limits(folder):
    audio = Path(folder, "audio")
    audio.mkdir()
    shutil.copy(ROOT / "demo/audio/train/cards-001.flac", audio)
    for number, config in enumerate(EXTREMES):
        corpus = {"path": audio} | config.get("corpus", {})
        output = mill(Path(folder, str(number)), **config | {"corpus": corpus})
        features = output.features("normalized")
        assert len(features) == len(corpus.get("speeds", [1])), config
        assert all(np.isfinite(values).all() for values in features.values()), config

    for keys, schema in numbers():
        for end in schema.get("minimum", 5e-324), schema["maximum"]:
            with suppress(ConfigError):  # any other error fails
                load_settings(nested(keys, end))


def test_at_the_limits_a_run_works(tmp_path):
    capped(run_at_the_limits, tmp_path)


def run_on_long_audio(folder):
    noise = np.random.default_rng(0).integers(-3000, 3000, 16000 * 300, np.int16)
    soundfile.write(path := Path(folder, "long.wav"), noise, 16000)
    Path(folder, "list.csv").write_text(f"path\n{path}\n")
    for number, options in enumerate(
        [
            {"features": {"frame_length": 4096, "frame_shift": 70}},
            {"deltas": {"order": 2, "window": 100}, "cmvn": {"cmn_window": HUGE}},
        ]
    ):
        output = mill(Path(folder, str(number)), corpus=Path(folder, "list.csv"), **options)
        assert output.report["agreement"].keys() == {"raw", "normalized"}


def test_long_audio_is_validated_at_the_limits(tmp_path):
    capped(run_on_long_audio, tmp_path)
