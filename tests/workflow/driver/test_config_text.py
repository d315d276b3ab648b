"""YAML is taken as it was typed, or refused."""

import pickle

import pytest
from snakemake.api import SnakemakeApi
from snakemake.cli import parse_config
from snakemake.settings.types import ConfigSettings, ResourceSettings

import melmill
from melmill import bundled
from melmill.config.load import load_settings
from melmill.errors import ConfigError
from tests.corpus.listing import read, refusal, save
from tests.harness import snakemake

ODD = ["2024_01", "010", "1:30", "no", "2024-01-31", "1.10", "0x1F", "+1", "true"]
SNAKEFILE = """
import pickle
from melmill.workflow.driver.config_text import as_typed

typed = as_typed({config}, workflow.configfiles, workflow.config_settings)
Path("typed.pickle").write_bytes(pickle.dumps(typed))
"""


@pytest.fixture
def load(tmp_path):
    def settings(text, *arguments, section=None):
        files = [save(tmp_path, {"my.yaml": text})]
        given = ConfigSettings(parse_config(arguments), files, list(arguments))
        snakefile = tmp_path / "Snakefile"
        snakefile.write_text(
            SNAKEFILE.format(config=f"config[{section!r}]" if section else "config")
        )
        with SnakemakeApi() as api:
            api.workflow(ResourceSettings(), given, snakefile=snakefile, workdir=tmp_path).dag()
        return load_settings(pickle.loads((tmp_path / "typed.pickle").read_bytes()))

    return settings


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize(
    "text",
    [
        "output: @",
        "name: @",
        "corpus: @",
        "corpus: {path: @, window: 1_0}",
        "corpus: {dev: @}",
        "corpus: {@: a}",
        "corpus: {dev: {recordings: a, supervisions: @}}",
        "cmvn: {stats: @}",
        "cmvn: {stats_from: [@]}",
        "features: {conf: @}",
        "shuffled: {all: [a, @]}",
        "<<: {output: @}",
    ],
)
def test_text_that_yaml_would_change_needs_quotes(load, text, odd):
    with pytest.raises(ConfigError, match=r"my.yaml line 2: YAML reads .* Put it in quotes"):
        load("device: cpu\n" + text.replace("@", odd))


@pytest.mark.parametrize("odd", [*ODD, "1e3"])
def test_quotes_or_the_command_line_give_the_text(load, odd):
    assert load(f"output: '{odd}'").output == odd
    settings = load("device: cpu", "output=0", f"output={odd}", f"corpus={odd}", "shard_hours=1_0")
    assert (settings.output, settings.shard_hours) == (odd, 10)
    assert settings.corpus["train"].location["path"].endswith(f"/{odd}")


def test_what_reads_as_meant_is_left_alone(load):
    text = """
name: 2024
keep_raw: yes
features: {sample_rate: 16_000, seed: 007}
cmvn: {stats: null, stats_from: 1}
corpus:
  1: &first {path: a, max_duration: 1:30}
  2: {<<: *first, path: b}
"""
    settings = load(text)
    assert (settings.name, settings.features.sample_rate) == ("2024", 16000)
    assert settings.corpus["2"].max_duration == 90
    assert load('{\n\t"name": "010",\n\t"shard_hours": 1e3\n}').name == "010"
    assert load(bundled.DEFAULT_CONFIG.read_text()) == load_settings({})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "features: {dither: 1}\nname: a\nfeatures: {seed: 1}",
            "line 3: the key 'features' is rep",
        ),
        ("corpus:\n  train: a\n  train: b", "line 3: the key 'train' is repeated"),
        ("corpus: {1: a, '1': b}", "line 1: the key '1' is repeated"),
        ('{\n\t"name": "a",\n\t"name": "b"\n}', "line 3: the key 'name' is repeated"),
        ("features: {num_mel_bins: 040}", "reads 040 as 32. Remove the leading zero"),
    ],
)
def test_nothing_is_dropped_or_misread_in_silence(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_a_key_repeated_within_an_argument(load):
    with pytest.raises(ConfigError, match="--config corpus: the key 'train' is repeated"):
        load("name: a", "corpus={train: a, train: b}")


def test_a_module_answers_for_its_own_section_alone(load):
    others = "name: 010\nepochs: 1\nepochs: 2\nscript: |\n  \ta\n  b\n"
    assert load(others + "melmill: {name: a}", "name=0_1", section="melmill").name == "a"
    with pytest.raises(ConfigError, match="line 7: YAML reads 010 as 8"):
        load(others + "melmill: {name: 010}", section="melmill")
    with pytest.raises(ConfigError, match="line 2: the key 'melmill' is repeated"):
        load("melmill: {output: a}\nmelmill: {name: b}", section="melmill")


def test_the_snakefile_goes_by_the_text(tmp_path, demo):
    config = {"corpus": demo / "audio/dev", "device": "cpu"}
    assert "2024_01/raw" in snakemake(tmp_path, config, "-n", "--config", "output=2024_01").said


def test_a_manifest_keeps_its_text_and_its_keys(tmp_path):
    entry = "- &a {audio_filepath: a.wav, id: 010, speaker: 2024_01, lang: no, offset: 1:30}\n"
    first, second = read(save(tmp_path, {"m.yaml": entry + "- {<<: *a, id: 7}"}))
    assert (first.id, first.speaker, first.start, second.id) == ("010", "2024_01", 90, "7")
    assert first.supervisions[0]["language"] == "no"
    path = save(tmp_path, {"m.yaml": entry + "- audio_filepath: b.wav\n  audio_filepath: c.wav"})
    assert "line 3 repeats the key 'audio_filepath'" in refusal(path)


def test_an_extractors_yaml_may_not_repeat_a_key(tmp_path):
    path = save(tmp_path, {"e.yaml": "feature_type: melmill\ndither: 1.0\ndither: 0.0\n"})
    with pytest.raises(ConfigError, match="line 3 repeats the key 'dither'"):
        melmill.LhotseExtractor.from_yaml(path)
