"""Ordinary accidents between runs. None gives wrong features, and none loses finished work."""

import errno
import fcntl
import gzip
import json
import os
import shutil
from dataclasses import dataclass, replace

import h5py
import numpy as np
import pytest
import soundfile

from melmill import cli
from melmill.audio import location
from melmill.base import files
from melmill.config.load import load_settings
from melmill.errors import MelmillError
from melmill.options import FeatureOptions
from melmill.pipeline import extractor
from melmill.workflow.planning.naming import raw_name
from tests.harness import mill, snakemake

WORK = {"extract", "normalize"}


def write_noise(path, seed, seconds=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).uniform(-0.5, 0.5, round(16000 * seconds))
    soundfile.write(path, noise, 16000)


def swap(one, other):
    aside = one.rename(one.with_name("aside"))
    other.rename(one)
    aside.rename(other)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def tree(tmp_path):
    for seed, name in enumerate(["clean/0", "clean/1", "noisy/0", "noisy/1"]):
        write_noise(tmp_path / "tree" / f"{name}.flac", seed, seconds=1 + seed % 2)
    return tmp_path / "tree"


@pytest.fixture
def table(tree):
    rows = [f"{p.parent.name}{p.stem},{p}\n" for p in sorted(tree.glob("*/*.flac"))]
    (path := tree.with_name("table.csv")).write_text("".join(["id,path\n", *rows]))
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


def assert_as_fresh(out, **config):
    """Runs, and returns the output."""
    output, fresh = mill(out, **config), mill(out.with_name("fresh"), **config)
    np.testing.assert_equal(output.features(), fresh.features())
    assert mill(out, **config).ran == []
    shutil.rmtree(fresh.root)
    return output


class TestARunEndsWhereAFreshOneWould:
    @pytest.mark.parametrize("corpus", ["table", "tree"])
    def test_after_two_folders_trade_places(self, out, tree, corpus, request):
        corpus = request.getfixturevalue(corpus)
        mill(out, corpus=corpus)
        swap(tree / "clean", tree / "noisy")
        assert_as_fresh(out, corpus=corpus)

    def test_after_two_files_of_one_command_trade_places(self, out, tree):
        one, other = tree / "clean/0.flac", tree / "noisy/0.flac"
        (tree / "wav.scp").write_text(f"a test -e {other} && cat {one} |\n")
        mill(out, corpus=tree, allow_commands=True)
        swap(one, other)
        assert_as_fresh(out, corpus=tree, allow_commands=True)

    def test_after_a_linked_disk_has_been_away(self, tmp_path, out, tree):
        disk = (tree / "noisy").rename(tmp_path / "disk")
        (tree / "noisy").symlink_to(disk)
        mill(out, corpus=tree)
        away = disk.rename(tmp_path / "away")
        with pytest.raises(MelmillError, match=f"2 from {tree / 'noisy'}"):
            mill(out, corpus=tree)
        assert len(mill(out, corpus=tree, accept_vanished=True).cuts()) == 2
        away.rename(disk)
        assert not WORK & set(assert_as_fresh(out, corpus=tree).ran)

    @pytest.mark.parametrize("when", ["before its fingerprint", "after its fingerprint"])
    def test_after_a_file_was_half_copied_under_a_job(self, out, tree, monkeypatch, when):
        write_noise(path := tree / "clean/2.wav", seed=9)
        whole, real = path.read_bytes(), location.fingerprint
        config = {"corpus": tree, "features": {"num_mel_bins": 40}, "max_rejected": 0.5}
        mill(out, corpus=tree)

        def fingerprint(paths):
            found = real(paths)
            path.write_bytes(whole[: len(whole) // 2])
            return real(paths) if when == "before its fingerprint" else found

        with monkeypatch.context() as patch:
            patch.setattr(location, "fingerprint", fingerprint)
            patch.setattr(extractor, "load_whole_files", lambda listed, *_: ([], len(listed)))
            assert len(mill(out, jobs=1, **config).ran) == 1
        assert path.read_bytes() != whole
        path.write_bytes(whole)
        assert "clean/2" in assert_as_fresh(out, **config).cuts()

    def test_a_shard_is_not_made_again_from_other_audio(self, out, tree, monkeypatch):
        plan = mill(out, corpus=tree).plan
        plan.layout.shard("raw", plan.shards[0].raw).unlink()
        real = extractor.load_whole_files

        def load(*arguments):
            write_noise(tree / "noisy/1.flac", seed=9)
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(extractor, "load_whole_files", load)
            with pytest.raises(MelmillError, match=r"'noisy/1'.* is not what it was"):
                mill(out, corpus=tree)
        assert "stats" in assert_as_fresh(out, corpus=tree).ran

    def test_all_that_follows_a_forced_job_is_redone(self, tmp_path, config, finished):
        dry = snakemake(tmp_path, config, "--dry-run", "--forcerun", "extract")
        assert dry.ran == sorted(finished.ran)
        dry = snakemake(tmp_path, config, "--dry-run", "--forcerun", "publish_raw")
        assert dry.ran == ["publish_raw", "report", "verdict"]

        plan, original = finished.plan, finished.digests()
        with plan.layout.shard("normalized", plan.shards[0].normalized).open("r+b") as file:
            file.seek(20000)
            file.write(bytes(4))
        forced = snakemake(tmp_path, config, "--forcerun", "validate", succeeds=False)
        assert forced.ran == ["report", "validate", "validate", "verdict"]
        assert forced.report["verdict"] == "fail"
        assert mill(finished.root, **config).digests() == original

    @pytest.mark.parametrize("copied", [False, True])
    def test_its_own_statistics_are_refused_for_other_features(self, tmp_path, out, tree, copied):
        stats = mill(out, corpus=tree).root / "cmvn" / "global_cmvn.stats"
        config = {
            "corpus": tree,
            "cmvn": {"stats": shutil.copy(stats, tmp_path) if copied else stats},
        }
        mill(out, **config)
        before = contents(out)
        with pytest.raises(MelmillError, match=r"sample_scale was 1\.0 and is 32768"):
            mill(out, **config, features={"sample_scale": 32768})
        assert contents(out) == before

    def test_after_the_fingerprints_are_deleted(self, out, tree):
        mill(out, corpus=tree)
        shutil.rmtree(out / "state" / "fingerprints")
        assert mill(out, corpus=tree).ran == []
        shutil.rmtree(out / "state" / "fingerprints")
        write_noise(tree / "clean/0.flac", seed=9)
        assert_as_fresh(out, corpus=tree)

    def test_after_the_speakers_statistics_are_deleted(self, tmp_path, out, table):
        table.write_text(
            table.read_text().replace("path\n", "path,speaker\n").replace("c\n", "c,s\n")
        )
        config = {"corpus": table, "cmvn": {"mode": "speaker"}}
        before = contents(mill(out, **config).root / "state" / "speakers")
        shutil.rmtree(out / "state" / "speakers")
        again = snakemake(tmp_path, config)
        assert again.ran == ["report", "speaker_stats", "verdict"]
        assert contents(out / "state" / "speakers") == before

    def test_after_a_misdeclared_length_is_corrected(self, tmp_path, out, tree):
        listing = tmp_path / "listing.json"
        for seconds, count in ((1.1, 1), (1.0, 0)):
            row = {"audio_filepath": str(tree / "clean/0.flac"), "duration": seconds}
            listing.write_text(json.dumps(row))
            output = mill(out, corpus=listing)
            assert output.report["splits"]["train"]["misdeclared"] == count
        assert not WORK & set(output.ran)

    def test_a_name_that_frozen_statistics_bear_is_not_given_to_other_audio(self, out, tree):
        stats = mill(out, corpus=tree).root / "cmvn" / "global_cmvn.stats"
        for seed in (8, 9):
            write_noise(tree / "clean/0.flac", seed)
            mill(out, corpus=tree, cmvn={"stats": stats})
            assert cli.main(["clean", "--yes", str(out)]) == 0
        assert "stats" in mill(out, corpus=tree).ran


class TestNothingFinishedIsLost:
    def test_the_corpus_is_not_overwritten(self, tmp_path, tree):
        data = tmp_path / "data"
        (data / "raw").mkdir(parents=True)
        manifest = shutil.copy(
            mill(tmp_path / "first", corpus=tree).manifest(), data / "raw/libri_cuts_train.jsonl.gz"
        )
        before = contents(data)
        with pytest.raises(MelmillError, match="is the corpus"):
            mill(data, corpus=manifest, name="libri")
        assert contents(data) == before

    @pytest.mark.parametrize(
        "file", ["raw/x_cuts_train.jsonl.gz", "cmvn/global_cmvn.stats", "report/index.html"]
    )
    @pytest.mark.parametrize("has_run", [False, True])
    def test_a_file_of_the_users_is_not_replaced(self, out, tree, file, has_run):
        if has_run:
            mill(out, corpus=tree, name="x")
        (out / file).parent.mkdir(parents=True, exist_ok=True)
        (out / file).write_bytes(gzip.compress(b'{"id": "mine"}\n'))
        before = contents(out)
        with pytest.raises(MelmillError, match=f"{file}, which melmill did not write"):
            mill(out, corpus=tree, name="x", features={"num_mel_bins": 40})
        assert contents(out) == before

    def test_a_manifest_that_the_user_has_edited_is_not_deleted(self, out, tree):
        edited = mill(out, corpus=tree).manifest()
        edited.write_bytes(gzip.compress(gzip.decompress(edited.read_bytes()).split(b"\n")[0]))
        mill(out, corpus=tree, name="other")
        assert edited.exists()
        assert len(list((out / "normalized").glob("*.gz"))) == 1

    def test_an_output_without_its_state_is_still_ours(self, out, tree):
        before = mill(out, corpus=tree).digests()
        shutil.rmtree(out / "state")
        assert mill(out, corpus=tree).digests() == before

    @pytest.mark.parametrize(
        ("corpus", "mount", "leaves_folder", "said"),
        [
            ("table", ".", False, "4 of the 4 utterances"),
            ("table", "noisy", True, "2 of the 4 utterances"),
            ("tree", "noisy", True, "2 of the 4 utterances"),
            ("tree", ".", True, "All 4 utterances"),
        ],
    )
    def test_a_missing_mount_stops_the_run(
        self, tmp_path, out, tree, request, corpus, mount, leaves_folder, said
    ):
        corpus, mount = request.getfixturevalue(corpus), tree / mount
        before = contents(mill(out, corpus=corpus).root)
        away = mount.rename(tmp_path / "away")
        if leaves_folder:
            mount.mkdir()
        with pytest.raises(MelmillError, match=f"{said}.*{mount}"):
            mill(out, corpus=corpus)
        assert contents(out) == before
        away.replace(mount)
        assert mill(out, corpus=corpus).ran == []

    def test_deleting_files_or_their_rows_just_works(self, tmp_path, out, tree, table):
        mill(out, corpus=tree)
        mill(tmp_path / "listed", corpus=table)
        shutil.rmtree(tree / "noisy")
        (tree / "clean/1.flac").unlink()
        table.write_text("".join(table.read_text().splitlines(keepends=True)[:3]))
        assert len(mill(out, corpus=tree).cuts()) == 1
        assert len(mill(tmp_path / "listed", corpus=table, max_rejected=0.5).cuts()) == 1

    def test_a_shard_is_found_again_when_its_file_is_back(self, tmp_path, out, table, tree):
        config = {"corpus": table, "max_rejected": 0.5}
        before = mill(out, **config).digests()
        aside = (tree / "clean/0.flac").rename(tmp_path / "aside")
        assert len(mill(out, **config).cuts()) == 3
        aside.rename(tree / "clean/0.flac")
        back = mill(out, **config)
        assert not WORK & set(back.ran)
        assert before.items() <= back.digests().items()

    def test_a_shard_is_found_again_when_a_filter_is_removed(self, out, tree):
        before = mill(out, corpus=tree).digests()
        assert len(mill(out, corpus={"path": tree, "min_duration": 1.5}).cuts()) == 2
        back = mill(out, corpus=tree)
        assert not WORK & set(back.ran)
        assert before.items() <= back.digests().items()

    def test_a_shard_is_found_again_when_its_split_is_renamed(self, out, tree):
        before = mill(out, corpus={"train": tree}).features("normalized")
        renamed = mill(out, corpus={"train_100": tree})
        assert not WORK & set(renamed.ran)
        np.testing.assert_equal(renamed.features("normalized", "train_100"), before)
        both = mill(out, corpus={"train": tree, "train_100": tree})
        assert both.ran.count("extract") == len({s.raw for s in both.plan.shards}) - 1 == 1

    @pytest.mark.parametrize("other", ["corpus", "features"])
    def test_a_second_config_is_refused_and_a_rename_is_not(self, out, tree, other):
        first = {"corpus": tree / "clean", "name": "libri"}
        changes = {"corpus": tree / "noisy", "features": {"type": "mfcc"}}
        before = contents(mill(out, **first).root)
        with pytest.raises(MelmillError, match=r"holds 'libri'.* its own `output`"):
            mill(out, **first | {"name": "musan", other: changes[other]})
        assert contents(out) == before
        moved = (tree / "clean").rename(tree / "moved")
        assert not WORK & set(mill(out, corpus=moved, name="librispeech").ran)

    @pytest.mark.parametrize("last_run", ["unfinished", "failed"])
    def test_clean_waits_for_a_good_run(self, out, tree, capsys, last_run):
        mill(out, corpus=tree)
        (tree / "clean/0.flac").write_text("no audio")
        if last_run == "failed":
            with pytest.raises(MelmillError, match="Verdict: fail"):
                mill(out, corpus=tree)
        else:
            mill(out, corpus=tree, jobs=1)
        before = contents(out)
        assert cli.main(["clean", "--yes", str(out)]) == 1
        assert "failed or is unfinished" in capsys.readouterr().err
        assert contents(out) == before

    def test_without_locks_a_live_writers_file_is_left_alone(self, tmp_path, monkeypatch):
        def flock(*_):
            raise OSError(errno.ENOLCK, "No locks available")

        monkeypatch.setattr(fcntl, "flock", flock)
        with files.atomic(tmp_path / "file") as file:
            file.write(b"whole")
            files.remove_unfinished(tmp_path)
        assert contents(tmp_path) == {tmp_path / "file": b"whole"}

    def test_no_locked_file_is_written_to_as_smb_demands(self, out, tree, monkeypatch):
        locked, opened = set(), []
        real_flock, real_file = fcntl.flock, h5py.File

        def flock(descriptor, operation):
            locked.add(os.readlink(f"/proc/self/fd/{descriptor}"))  # noqa: PTH115
            real_flock(descriptor, operation)

        def file(path, *arguments, **options):
            opened.append(str(path))
            return real_file(path, *arguments, **options)

        monkeypatch.setattr(fcntl, "flock", flock)
        monkeypatch.setattr(h5py, "File", file)
        mill(out, corpus=tree)
        assert locked
        assert opened
        assert locked.isdisjoint(opened)


def test_a_new_option_enters_a_name_only_when_it_is_set():
    @dataclass(frozen=True)
    class Later(FeatureOptions):
        novelty: int = 0

    settings = load_settings({})
    today = raw_name("train", "0" * 16, settings)
    assert raw_name("train", "0" * 16, replace(settings, features=Later())) == today
    assert raw_name("train", "0" * 16, replace(settings, features=Later(novelty=1))) != today
