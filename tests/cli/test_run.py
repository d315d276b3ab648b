"""`melmill run` and `melmill init`."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from snakemake.cli import parse_args, parse_config
from snakemake.settings.types import ConfigSettings

from melmill import bundled, cli
from melmill.cli.config_arguments import config_of
from melmill.cli.run import snakemake_flags
from melmill.config.load import load_settings
from melmill.errors import ConfigError
from melmill.workflow.driver import head_start
from melmill.workflow.driver.config_text import as_typed
from tests.harness import Output

MELMILL = [sys.executable, "-m", "melmill"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def understood(config, *words):
    """What Snakemake makes of them: its arguments, and the settings."""
    Path("my.yaml").write_text(config)
    _, arguments = parse_args(snakemake_flags(list(words)))
    given = ConfigSettings(parse_config(arguments.config), arguments.configfile or [])
    return arguments, load_settings(given.overwrite_config)


@pytest.mark.parametrize(
    "words",
    [
        "my.yaml features.num_mel_bins=40 name=n --cores 3",
        "--cores 3 my.yaml features.num_mel_bins=40 name=n",
        "my.yaml -c 3 features.num_mel_bins=40 --resources gpu=0 name=n",
        "-c3 --configfile=my.yaml --config features.num_mel_bins=40 --config=name=n",
        '--resources gpu=0 my.yaml -C features={"num_mel_bins":40} name=n --cores=3',
    ],
)
def test_files_and_settings_may_stand_anywhere(words):
    arguments, settings = understood("corpus: a\nfeatures: {dither: 2}", *words.split(" "))
    assert (settings.name, settings.features.num_mel_bins, settings.features.dither) == ("n", 40, 2)
    assert (arguments.cores, list(arguments.targets)) == (3, [])


def test_targets_stay_targets_and_the_default_profile_holds():
    arguments, _ = understood("corpus: a", "my.yaml", "--", "plan", "odd.yaml")
    assert sorted(arguments.targets) == ["odd.yaml", "plan"]
    assert arguments.cores >= 1
    _, by_profile = parse_args(["--workflow-profile", str(bundled.DEFAULT_PROFILE)])
    for key in yaml.safe_load((bundled.DEFAULT_PROFILE / "config.yaml").read_text()):
        assert vars(arguments)[key.replace("-", "_")] == vars(by_profile)[key.replace("-", "_")]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("corpus: /a", ["corpus.window=5"]),
        ("corpus: /a", ["corpus.train.window=5"]),
        ("corpus: {path: /a}", ["corpus.window=5"]),
        ("corpus: {train: /a, dev: /b}", ["corpus.dev.channel=1", "corpus.train.window=5"]),
        ("corpus: {train: /b}", ["corpus.train.path=/a", "corpus.train.window=5"]),
        ("corpus: null", ["corpus=/a", "corpus.window=5"]),
    ],
)
def test_a_source_that_is_only_a_path_keeps_it(config, words):
    train = understood(config, "my.yaml", *words)[1].corpus["train"]
    assert (train.location, train.window) == ({"path": "/a"}, 5)


def test_a_value_is_text_unless_it_has_brackets():
    words = "corpus.train=/é: #1, b", "corpus.dev=/010", "cmvn.stats_from=[train, dev]"
    _, settings = understood("name: n", "my.yaml", *words)
    assert [s.location["path"] for s in settings.corpus.values()] == ["/é: #1, b", "/010"]
    assert settings.stats_from == ["train", "dev"]


@pytest.mark.parametrize(
    ("config", "words", "message"),
    [
        ("name: a\nfeatures:\n\ttype: mfcc\n", [], "my.yaml line 3 is not YAML"),
        ("name: a\nexport: [kaldi\ndevice: cpu\n", [], r"line 3 \(.* from line 2\)"),
        ("# nothing\n", [], "my.yaml has no keys"),
        ("name: a", ["other.yaml"], "other.yaml does not exist"),
        ("name: a", ["--config", "corpus"], "Write it as KEY=VALUE"),
        ("name: a", ["cmvn.skip_dims=[1"], "cmvn.skip_dims is not YAML"),
    ],
)
def test_a_mistake_is_placed(config, words, message):
    with pytest.raises(ConfigError, match=message):
        understood(config, "my.yaml", *words)


@pytest.mark.parametrize(
    "word",
    [
        *("output=2024_01", "output=1e3", "output=True", "output='a b'", "output=a #b", "name=7"),
        *("output=[a", "shard_hours=1_0", "shard_hours=", "shard_hours=null", "keep_raw=False"),
        *("export=[kaldi]", "keep_raw=0", "cmvn={mode: none}", "features.dither=1", "output=a: b"),
    ],
)
def test_the_config_read_ahead_is_the_snakefiles(word):
    Path("my.yaml").write_text("corpus: a\nshard_hours: 3\nfeatures: {num_mel_bins: 40}")
    _, arguments = parse_args(snakemake_flags(["my.yaml", word]))
    given = ConfigSettings(parse_config(arguments.config), arguments.configfile, arguments.config)
    theirs = as_typed(given.overwrite_config, ["my.yaml"], given)
    assert repr(config_of(["my.yaml"], arguments.config)) == repr(theirs)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [(64, True)]),
        ("-n --cores 3 --resources gpu=2", [(3, True)]),
        ("--resources gpu=0 -c100", [(64, False)]),
        ("--cores 3 --cores=all", [(64, True)]),
        *((flags, []) for flags in ("-d elsewhere", "--profile slurm", "-j 4", "--cors 3", "--")),
    ],
)
def test_planning_goes_ahead_only_where_no_flag_can_change_it(flags, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    begun = []
    monkeypatch.setattr(head_start, "begin", lambda _, *host: begun.append(host))
    monkeypatch.setattr("melmill.cli.run.log_to_terminal", int)
    monkeypatch.setattr("melmill.cli.run.hasten", int)
    monkeypatch.setattr("snakemake.cli.main", len)
    assert cli.main(["run", "corpus=a", *flags.split()]) == 0
    assert begun == expected


def test_a_head_start_serves_its_own_config_once(demo, monkeypatch):
    monkeypatch.setattr(head_start, "start_forking", int)
    head_start.begin(config := {"corpus": f"{demo}/audio/dev"}, 1, False)
    assert head_start.take(config | {"name": "other"}) is None
    assert [bool(head_start.take(dict(config))) for _ in range(2)] == [True, False]


def test_an_option_file_is_read_once_and_so_may_be_a_pipe(demo):
    words = f"corpus={demo}/audio/dev", "features.conf=/dev/stdin", "features.dither=1", "-n"
    command = [*MELMILL, "run", *words, "features.type=fbank"]
    said = [
        subprocess.run(command, input=conf, capture_output=True, text=True, check=True).stderr
        for conf in ("--dither=0 \n--num-mel-bins=40", "")
    ]
    assert [own.count("overrides") for own in said] == [1, 0]
    assert len({re.search(r"needs (.*) \(", own)[1] for own in said}) == 2


def test_the_help_is_one_screen(capsys):
    assert cli.main(["run", "--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("usage: melmill run")
    assert (len(lines) <= 24, max(map(len, lines)) <= 80) == (True, True)


def test_a_mistake_gets_its_message_alone():
    done = subprocess.run([*MELMILL, "run", "corpus=nowhere"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"melmill: .*nowhere.*\n", done.stderr)


def test_a_terminal_gets_bars_which_make_way_for_the_lines(tmp_path, demo):
    ours, theirs = pty.openpty()
    command = [*MELMILL, "run", f"corpus={demo}/audio/dev", "validation.samples=1", "--nocolor"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as run:
        os.close(theirs)
        written = b""
        with suppress(OSError):  # which is how a terminal ends
            while chunk := os.read(ours, 1 << 16):
                written += chunk
    assert (run.returncode, Output(tmp_path / "results").report["verdict"]) == (0, "pass")
    assert re.search(r"extract +0%\|.*\| 0.0 s of .*\nnormalize .* waiting", written.decode())
    screen = left_on_screen(written.decode())
    assert "%|" not in screen
    assert re.findall(r"(\w+): [^:]* real time", screen) == ["extract", "normalize", "validate"]
    assert "\nmelmill: Verdict: pass" in screen


def left_on_screen(written):
    lines, row = [""], 0
    for piece in re.split(r"(\x1b\[[AJ]|\n)", written.replace("\r", "")):
        row += {"\n": 1, "\x1b[A": -1}.get(piece, 0)
        lines += [""] * (row + 1 - len(lines))
        if piece == "\x1b[J":
            lines[row:] = [""]
        elif piece not in ("\n", "\x1b[A"):
            lines[row] += piece
    return "\n".join(lines)


def test_the_template_overrules_nothing(tmp_path, said):
    assert cli.main(["init"]) == 0
    template = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert template == {"corpus": None, "output": "results"}
    (tmp_path / "mfcc.conf").write_text("--sample-frequency=8000\n")
    settings = load_settings(template | {"corpus": {"all": "a"}, "features": {"conf": "mfcc.conf"}})
    assert (settings.features.type, settings.features.sample_rate) == ("mfcc", 8000)
    assert (settings.stats_from, said.messages) == (["all"], [])


def test_a_key_that_overrides_a_conf_is_told(tmp_path, said):
    (tmp_path / "mfcc.conf").write_text("--sample-frequency=8000\n--dither=0\n")
    keys = {"preset": "lhotse", "type": "fbank", "sample_rate": 16000, "dither": 0, "seed": 1}
    load_settings({"features": {"conf": "mfcc.conf", **keys}})
    assert [message.partition(",")[0] for message in said.messages] == [
        "features.preset: lhotse overrides kaldi",
        "features.type: fbank overrides mfcc",
        "features.sample_rate: 16000 overrides 8000",
    ]
