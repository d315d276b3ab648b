"""One output lives through a series of changes, and Snakemake redoes exactly what each touches."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from melmill import cli, version
from melmill.audio import fingerprint
from melmill.errors import MelmillError
from melmill.store import kaldi_matrix
from melmill.workflow.stages import extract
from tests.harness import Output, mill, snakemake

FINISH = ["report", "verdict"]
MANIFESTS = ["publish_normalized", "publish_raw"]


def melmill(*arguments):
    command = [sys.executable, "-m", "melmill", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def times(output, *patterns):
    found = {p: p.stat().st_mtime_ns for pattern in patterns for p in output.root.rglob(pattern)}
    assert found, patterns
    return found


def stats(output):
    return kaldi_matrix.parse((output.root / "cmvn" / "global_cmvn.stats").read_bytes())


def scramble_times(*folders):
    generator = random.Random(0)
    for path in (path for folder in folders for path in folder.rglob("*")):
        os.utime(path, (time.time() + generator.uniform(-1e6, 1e6),) * 2)


def test_no_change_runs_no_job_and_a_dry_run_writes_nothing(tmp_path, config):
    planned = snakemake(tmp_path, config, "--dry-run")
    assert not planned.root.exists()
    done = snakemake(tmp_path, config, "--resources", "gpu=2")
    assert len(done.said.splitlines()) <= 15
    assert re.findall(r"(\w+): [^:]* real time", done.said) == ["extract", "normalize", "validate"]
    assert done.ran == planned.ran
    assert (done.ran.count("extract"), len(done.plan.shards)) == (1, 2)
    assert done.report["verdict"] == "pass"
    assert done.digests() == mill(tmp_path / "in process", **config).digests()
    assert snakemake(tmp_path, config).ran == []

    shutil.rmtree(tmp_path / ".snakemake")
    scramble_times(done.root, config["corpus"])
    assert snakemake(tmp_path, config).ran == []


def test_a_transcript_or_a_move_rewrites_manifests_only(tmp_path, config, finished):
    (config["corpus"] / "cards-001.txt").write_text("the ten of clubs")
    before = times(finished, "*.h5", "*.stats")
    edited = snakemake(tmp_path, config)
    assert edited.ran == MANIFESTS + FINISH
    assert edited.cuts()["cards-001"]["supervisions"][0]["text"] == "the ten of clubs"
    assert times(edited, "*.h5", "*.stats") == before

    finished.root.rename(tmp_path / "new home")
    corpus = shutil.move(config["corpus"], tmp_path / "moved corpus")
    moved = snakemake(tmp_path, config | {"output": "new home", "corpus": corpus})
    assert moved.ran == MANIFESTS + FINISH
    assert len(moved.features("normalized")) == 7


def test_growth_adds_a_shard_and_leaves_the_old_ones(tmp_path, config, finished, demo):
    frozen = {"cmvn": {"stats": finished.root / "cmvn" / "global_cmvn.stats"}}
    assert snakemake(tmp_path, config | frozen, "--dry-run").ran == []
    before = times(finished, "*.h5")
    shutil.copy(demo / "audio/dev/austen-0930.flac", config["corpus"] / "austen-0885.flac")
    grown = snakemake(tmp_path, config | frozen)
    assert grown.ran == ["extract", "normalize", *MANIFESTS, "report", "validate", "verdict"]
    assert before.items() < times(grown, "*.h5").items()

    thawed, fresh = mill(finished.root, **config), mill(tmp_path / "fresh", **config)
    assert "extract" not in thawed.ran
    expected = fresh.features()
    assert thawed.features().keys() == expected.keys()
    for name, values in thawed.features().items():
        np.testing.assert_array_equal(values, expected[name])
    np.testing.assert_allclose(stats(thawed), stats(fresh), rtol=1e-13)


def test_altered_or_removed_audio_redoes_its_shard(tmp_path, config, finished):
    path = config["corpus"] / "austen-0880.wav"
    status, (samples, rate) = path.stat(), soundfile.read(path, dtype="int16")
    with path.open("r+b") as file:  # the same size and the same time, but muted in the middle
        file.seek(status.st_size // 4 * 2)
        file.write(bytes(2000))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    altered = snakemake(tmp_path, config)
    assert (altered.ran.count("extract"), altered.ran.count("stats")) == (1, 1)
    np.testing.assert_array_equal(stats(altered), stats(mill(tmp_path / "fresh", **config)))
    assert mill(finished.root, **config).ran == []

    path.unlink()
    frames = stats(altered)[0, -1] - (len(samples) * 100 / rate + 0.5) // 1
    shutil.rmtree(tmp_path / ".snakemake")
    assert snakemake(tmp_path, config, "--dry-run").ran.count("extract") == 1
    removed = mill(finished.root, **config)
    assert removed.ran.count("extract") == 1
    assert stats(removed)[0, -1] == frames == removed.report["splits"]["train"]["frames"]


def test_cmvn_options_leave_raw_features_alone(tmp_path, config, finished):
    original, before = finished.digests(), times(finished, "raw/**/*")
    changed = snakemake(tmp_path, config | {"cmvn": {"norm_vars": True}})
    assert set(changed.ran) == {"normalize", "publish_normalized", "validate", *FINISH}
    assert times(changed, "raw/**/*") == before

    assert not mill(finished.root, **config, cmvn={"mode": "none"}).manifest("normalized").exists()
    assert mill(finished.root, **config).ran == ["publish_normalized", *FINISH]

    listed = melmill("clean", "--dry-run", finished.root).stdout
    assert listed.count(".h5") == 2
    assert finished.digests() != original
    assert melmill("clean", finished.root).stdout.count(".h5") == 2
    assert finished.digests() == original
    assert mill(finished.root, **config).ran == []


def test_a_new_algorithm_version_recomputes(tmp_path, config, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(version, "ALGORITHM_VERSION", version.ALGORITHM_VERSION - 1)
        mill(tmp_path / "results", **config)
    assert mill(tmp_path / "results", **config).ran.count("extract") == 2


def test_verify_names_damage_and_the_next_run_mends_it(tmp_path, config, finished):
    original, plan = finished.digests(), finished.plan
    assert melmill("verify", finished.root).returncode == 0
    flipped = plan.layout.shard("raw", plan.shards[0].raw)
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    lost = plan.layout.shard("normalized", plan.shards[1].normalized)
    lost.unlink()

    for _ in range(2):
        verified = melmill("verify", finished.root)
        assert verified.returncode == 1
        assert [line.split(".h5")[0] for line in verified.stdout.splitlines()] == [
            str(path.with_suffix("")) for path in (flipped, lost)
        ]
    scramble_times(finished.root)
    sound = plan.layout.shard("raw", plan.shards[1].raw)
    before, mended = sound.stat().st_ino, snakemake(tmp_path, config)
    assert (mended.ran.count("extract"), sound.stat().st_ino) == (1, before)
    assert mended.digests() == original
    assert melmill("verify", finished.root).returncode == 0


def test_a_failing_verdict_fails_every_run_and_keeps_its_report(tmp_path, config):
    (config["corpus"] / "broken.wav").write_text("no audio")
    mill(tmp_path / "results", **config, max_rejected=0.2)
    for expected in (FINISH, ["verdict"]):
        failed = snakemake(tmp_path, config, succeeds=False)
        assert failed.ran == expected
        assert "rejected.tsv" in failed.said
        assert not re.search("Traceback|Error|Exception", failed.said)
        assert Output(failed.root).report["verdict"] == "fail"


def test_a_typo_is_refused_by_name_before_any_job(tmp_path, config):
    refused = snakemake(tmp_path, config | {"features": {"num_mel_bin": 40}}, succeeds=False)
    expected = "melmill: Unknown key 'num_mel_bin' in 'features'. Did you mean 'num_mel_bins'?"
    assert refused.said.splitlines()[1:] == [expected]  # Snakemake first names its profile
    assert not refused.root.exists()


def test_a_newer_format_is_refused_and_left_alone(finished):
    path = finished.plan.layout.plan
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    for command in ("verify", "clean"):
        assert "Upgrade melmill" in melmill(command, finished.root).stderr


@pytest.mark.parametrize("absent", ["program", "input"])
def test_a_failed_command_is_tried_again(tmp_path, config, monkeypatch, absent):
    needed = {"program": tmp_path / "bin" / "decode", "input": config["corpus"] / "cards-002.wav"}
    needed["program"].parent.mkdir()
    needed["program"].write_text('#!/bin/sh\nexec cat "$1"\n')
    needed["program"].chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    (data := tmp_path / "data").mkdir()
    (data / "wav.scp").write_text(
        f"a {config['corpus'] / 'cards-001.flac'}\nb decode {needed['input']} |\n"
    )
    config |= {"corpus": data, "allow_commands": True, "max_rejected": 0.5}
    aside = needed[absent].rename(tmp_path / "aside")
    output = mill(tmp_path / "results", **config)
    assert list(output.cuts()) == ["a"]
    assert melmill("clean", output.root).returncode == 0
    assert mill(output.root, **config).ran == []

    aside.rename(needed[absent])
    assert list(mill(output.root, **config).cuts()) == ["a", "b"]
    np.testing.assert_array_equal(stats(output), stats(mill(tmp_path / "fresh", **config)))
    assert mill(output.root, **config).ran == []


def test_audio_that_only_the_job_could_not_see_is_tried_again(tmp_path, config, monkeypatch):
    """As on a node that lacks a mount. The files' own sizes and times never change."""
    mount = tmp_path / "mount"
    mount.mkdir()
    corpus = config["corpus"] = config["corpus"].rename(mount / "corpus")
    run = extract.run

    def unmounted(*job):
        mount.rename(tmp_path / "away")
        run(*job)
        (tmp_path / "away").rename(mount)

    with monkeypatch.context() as patch:
        patch.setattr(extract, "run", unmounted)
        with pytest.raises(MelmillError, match="Verdict: fail"):
            mill(tmp_path / "results", **config)
    assert len(mill(tmp_path / "results", **config).cuts()) == len(list(corpus.glob("*.txt")))


def test_a_file_of_the_same_size_and_times_is_still_another_file(tmp_path, monkeypatch):
    """Clips of one length that were unpacked within one tick of the clock."""
    for clip, noise in zip("ab", np.random.default_rng(0).random((2, 8000)), strict=True):
        soundfile.write(tmp_path / f"{clip}.wav", noise, 16000)

    def stat(path):
        real = os.stat(path)  # noqa: PTH116
        tied = SimpleNamespace(st_ino=real.st_ino, st_size=16044, st_mtime_ns=0, st_ctime_ns=0)
        return tied if os.fsdecode(path).endswith(".wav") else real

    monkeypatch.setattr(fingerprint, "os", SimpleNamespace(**vars(os) | {"stat": stat}))
    table = tmp_path / "table.csv"
    table.write_text("id,path\none,a.wav\ntwo,b.wav\n")
    before = mill(tmp_path / "results", corpus=table).features()
    table.write_text("id,path\none,b.wav\ntwo,a.wav\n")
    after = mill(tmp_path / "results", corpus=table).features()
    np.testing.assert_array_equal(after["one"], before["two"])


@pytest.mark.parametrize("damage", ["overwritten", "cut short"])
def test_damage_to_a_raw_shard_does_not_live_on_in_its_normalized_copy(
    tmp_path, config, finished, damage
):
    path = finished.plan.layout.shard("raw", finished.plan.shards[0].raw)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4)) if damage == "overwritten" else file.truncate()
    config["cmvn"] = {"norm_vars": True}
    with pytest.raises(MelmillError):
        mill(finished.root, **config)
    assert melmill("verify", finished.root).returncode == 1
    mended, fresh = mill(finished.root, **config), mill(tmp_path / "fresh", **config)
    assert fresh.digests().items() <= mended.digests().items()


def test_verify_names_damage_in_an_output_that_it_may_not_write_to(finished, monkeypatch, capsys):
    shards = list(finished.root.glob("raw/shards/*.h5"))
    assert len(shards) == 2
    for shard in shards:
        os.truncate(shard, 100)
    before = times(finished, "*")
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not stop root
    assert cli.main(["verify", str(finished.root)]) == 1
    said = capsys.readouterr().out
    assert all(str(shard) in said for shard in shards)
    assert times(finished, "*") == before


def test_a_damaged_plan_is_named(finished, capsys):
    path = finished.plan.layout.plan
    path.write_text(path.read_text().replace('"spans"', '"spant"'))
    assert cli.main(["verify", str(finished.root)]) == 1
    assert f"{path} is damaged" in capsys.readouterr().err


def test_verify_says_that_a_moved_output_needs_another_run(tmp_path, config, finished):
    moved = shutil.copytree(finished.root, tmp_path / "moved")
    assert "has been moved" in melmill("verify", moved).stdout
    mill(moved, **config)
    assert melmill("verify", moved).returncode == 0


@pytest.mark.parametrize("pattern", ["fingerprints/*.npy", "listings/*.ids.npy"])
def test_damaged_records_of_planning_hide_no_change(tmp_path, config, finished, pattern):
    for path in (finished.root / "state").glob(pattern):
        os.truncate(path, 100)
    path = next(config["corpus"].glob("*.flac"))
    samples, rate = soundfile.read(path)
    soundfile.write(path, samples / 2, rate)
    mended, fresh = mill(finished.root, **config), mill(tmp_path / "fresh", **config)
    np.testing.assert_equal(mended.features(), fresh.features())
