"""Whatever has happened to a corpus and its output, a run ends where a fresh one would.

For a long search, set MELMILL_HISTORIES to the number of histories, and perhaps MELMILL_SEED.
Only then do some steps go through Snakemake itself, which takes seconds.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from melmill import cli
from melmill.errors import MelmillError
from melmill.store.listing import read_listing
from tests.harness import mill, snakemake

HISTORIES = int(os.environ.get("MELMILL_HISTORIES", 0))
FILES = [f"{folder}/{number}.flac" for folder in ("a", "b", "disk") for number in range(3)]
KEPT = {"a/0.flac", "b/0.flac", "disk/0.flac"}  # so that no folder is ever empty
JUNK, LONG = "junk", 1.0

files = st.sampled_from(FILES)
expendable = st.sampled_from(sorted(set(FILES) - KEPT))
CHANGES = {
    "bins": [23, 24],
    "mode": ["online", "speaker", "utterance", "none"],
    "min_duration": [None, 0.75],
    "split": ["train", "all"],
    "keep_raw": [True, False],
    "shard_seconds": [2, 4],
}


class History(RuleBasedStateMachine):
    """`audio` says what each file holds: a number for a recording, or JUNK."""

    @initialize(listed=st.booleans())
    def begin(self, listed):
        self.home = Path(tempfile.mkdtemp())
        self.corpus, self.output, self.listed = self.home / "corpus", self.home / "output", listed
        self.options = {key: values[0] for key, values in CHANGES.items()}
        self.name, self.audio, self.rows, self.pending = "first", {}, set(FILES), False
        self.shards, self.finished, self.last = set(), set(), []
        for recording, file in enumerate(FILES):
            self.put(file, recording)

    def teardown(self):
        with suppress(AttributeError):
            shutil.rmtree(self.home)

    def put(self, file, content):
        (path := self.corpus / file).parent.mkdir(parents=True, exist_ok=True)
        self.audio[file] = content
        if content == JUNK:
            path.write_text("no audio")
        else:
            samples = round(16000 * (LONG if content % 3 == 0 else 0.5))
            soundfile.write(path, np.random.default_rng(content).uniform(-0.5, 0.5, samples), 16000)

    # The corpus

    @rule(file=expendable, content=st.sampled_from([20, 21, JUNK]))
    def edit(self, file, content):
        self.put(file, content)

    @rule(file=files)
    def restore_or_touch(self, file):
        self.put(file, FILES.index(file))
        self.rows.add(file)

    @rule(file=expendable, with_row=st.booleans())
    def delete(self, file, with_row):
        (self.corpus / file).unlink(missing_ok=True)
        self.audio.pop(file, None)
        self.rows -= {file} if with_row else set()

    @rule()
    def swap_folders(self):
        for old, new in (("a", "aside"), ("b", "a"), ("aside", "b")):
            (self.corpus / old).rename(self.corpus / new)
        other = {"a": "b", "b": "a", "d": "d"}
        self.audio = {other[file[0]] + file[1:]: content for file, content in self.audio.items()}

    @rule(what=st.sampled_from(["corpus", "output"]), copy=st.booleans())
    def move(self, what, copy):
        old = getattr(self, what)
        setattr(self, what, new := old.with_name(f"{old.name}+"))
        shutil.move(shutil.copytree(old, self.home / "copy") if copy else old, new)
        shutil.rmtree(old, ignore_errors=True)

    @precondition(lambda self: self.is_settled)
    @rule(accepted=st.booleans())
    def outage(self, accepted):
        away = (self.corpus / "disk").rename(self.home / "away")
        (self.corpus / "disk").mkdir()
        audio, self.audio = self.audio, {f: c for f, c in self.audio.items() if "disk" not in f}
        before = self.output_files()
        with pytest.raises(MelmillError, match="vanished"):
            mill(self.output, **self.config())
        assert self.output_files() == before
        if accepted:
            self.run(accept_vanished=True)
        away.replace(self.corpus / "disk")
        self.audio = audio

    # The config and the output

    @rule(change=st.sampled_from([(k, v) for k, values in CHANGES.items() for v in values]))
    def configure(self, change):
        options = self.options | dict([change])
        if options["keep_raw"] or options["mode"] != "none":
            self.options = options

    @precondition(lambda self: self.is_settled)
    @rule()
    def rename(self):
        self.name += "x"
        self.run()

    @rule(part=st.sampled_from(["fingerprints", "speakers", "plans", "listings"]))
    def lose_state(self, part):
        shutil.rmtree(self.output / "state" / part, ignore_errors=True)
        if part in ("plans", "listings"):
            self.forget(keep=self.last if part == "plans" else [])

    @precondition(lambda self: self.is_settled)
    @rule(which=st.integers(0, 20), copy=st.sampled_from(["raw", "normalized"]))
    def damage_and_verify(self, which, copy):
        plan = mill(self.output, **self.config()).plan
        shard = plan.shards[which % len(plan.shards)]
        copy = copy if shard.normalized else "raw"
        os.truncate(plan.layout.shard(copy, shard.name(copy)), 100)
        assert cli.main(["verify", str(self.output)]) == 1
        assert mill(self.output, **self.config()).ran.count("extract") == (copy == "raw")

    @rule(change=st.sampled_from(sorted(CHANGES.items())), jobs=st.integers(0, 6))
    def kill_another_run(self, change, jobs):
        options = self.options
        self.configure((change[0], change[1][-1]))
        plan = mill(self.output, jobs=jobs, **self.config()).plan
        self.last = [self.content(plan, s) for s in plan.shards if plan.is_done("extract", s.raw)]
        self.shards.update(self.last)
        self.options, self.pending = options, True

    @precondition(lambda self: self.is_settled)
    @rule()
    def clean(self):
        assert cli.main(["clean", "--yes", str(self.output)]) == 0
        self.forget(keep=self.last)

    @precondition(lambda self: self.is_settled)
    @rule(forced=st.sampled_from(["extract", "stats", "validate", "report"]))
    def force(self, forced):
        output = mill(self.output, **self.config())
        before = output.digests()
        if HISTORIES:
            again = snakemake(self.home, self.config() | {"output": self.output}, "-R", forced)
            assert {forced, "report", "verdict"} <= set(again.ran)
        else:
            shutil.rmtree(self.output / "state" / "receipts" / forced)
            assert forced in mill(self.output, **self.config()).ran
            self.forget(keep=self.last)
        assert output.digests() == before

    @rule()
    def wait_for_the_next_change(self):
        self.pending = True

    # What has to hold

    @invariant()
    def a_run_ends_where_a_fresh_one_would(self):
        self.is_settled, self.pending = not self.pending, False
        if not self.is_settled:
            return
        output, fresh = self.run(), mill(self.home / "fresh", **self.config())
        split = self.options["split"]
        for copy in output.plan.settings.copies:
            found, expected = output.features(copy, split), fresh.features(copy, split)
            assert found.keys() == expected.keys()
            for name, values in found.items():  # statistics are added up in another order
                np.testing.assert_allclose(values, expected[name], 0, 0 if copy == "raw" else 1e-5)
            assert described(output, copy, split) == described(fresh, copy, split)
        for key in ("utterances", "frames", "misdeclared"):
            assert output.report["splits"][split][key] == fresh.report["splits"][split][key]
        assert cli.main(["verify", str(self.output)]) == 0
        assert mill(self.output, **self.config()).ran == []
        shutil.rmtree(fresh.root)

    def run(self, **more):
        """Checks that nothing is recomputed that is still valid."""
        before = self.output_files()
        output = mill(self.output, **self.config(), **more)
        plan, after = output.plan, self.output_files()
        shards = {shard.raw: self.content(plan, shard) for shard in plan.shards}
        paths = {raw: plan.layout.shard("raw", raw) for raw in shards}
        made = [shards[raw] for raw, path in paths.items() if before.get(path) != after[path]]
        assert self.shards.isdisjoint(made)

        everything = frozenset().union(*shards.values())
        valid = [shard for shard in self.last if shard <= everything]
        assert sum(map(len, made)) <= len(everything) - sum(map(len, valid))
        assert not (made and everything in self.finished)
        self.last = list(shards.values())
        self.shards.update(self.last)
        self.finished.add(everything)
        return output

    def content(self, plan, shard):
        """All that decides a shard's raw features, by this test's own account."""
        options = plan.settings.features.num_mel_bins, plan.settings.keep_raw
        listing = read_listing(plan.layout.listing(shard.group.listing))
        names = (f"{entry.utterance.id}.flac" for entry in listing)
        return frozenset((name, self.audio.get(name), options) for name in names)

    def forget(self, keep):
        self.last, self.shards, self.finished = keep, set(keep), set()

    def output_files(self):
        return {p: p.stat().st_mtime_ns for p in self.output.rglob("*") if p.is_file()}

    def config(self):
        options, path = self.options, self.corpus
        if self.listed:
            rows = (f"{file[:-5]},{file},{file[-6]}\n" for file in sorted(self.rows))
            text, path = "".join(["id,path,speaker\n", *rows]), self.corpus / "table.csv"
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
        mode = options["mode"] if self.listed or options["mode"] != "speaker" else "global"
        return {
            "name": self.name,
            "corpus": {options["split"]: {"path": path, "min_duration": options["min_duration"]}},
            "features": {"num_mel_bins": options["bins"]},
            "cmvn": {"mode": mode},
            "keep_raw": options["keep_raw"],
            "shard_hours": options["shard_seconds"] / 3600,
            "max_rejected": 1,
            "validation": {"samples": 1},
        }


def described(output, copy, split):
    """The cuts, without where their features lie."""
    elsewhere = {"storage_path": None, "storage_key": None}
    cuts = output.cuts(copy, split)
    return {name: cut | {"features": cut["features"] | elsewhere} for name, cut in cuts.items()}


TestAnyHistory = seed(int(os.environ.get("MELMILL_SEED", 0)))(History).TestCase
TestAnyHistory.settings = settings(
    max_examples=HISTORIES or 4,
    stateful_step_count=25 if HISTORIES else 12,
    phases=[Phase.generate],  # shrinking would take minutes
    suppress_health_check=list(HealthCheck),
)
