"""Subsets: what they hold, and that all of an output knows of them."""

import gzip
import shutil
from collections import Counter
from dataclasses import replace

import lhotse
import numpy as np
import pandas
import pytest
import yaml

import melmill
from melmill import cli
from melmill.config.load import load_settings
from melmill.config.subsets import Subset
from melmill.errors import ConfigError
from melmill.features.backends import reference
from melmill.report import remedies
from melmill.report.subsets import check, choose
from melmill.store import kaldi_matrix, manifests
from melmill.store.verify import problems
from melmill.workflow.planning.naming import make_plan
from tests.harness import mill
from tests.report.corpora import HOSTILE_IDS, PLANTED
from tests.report.reading import read_table

DROPPED = {name for fault in ("clipping", "silent", "duplicate", "leak") for name in PLANTED[fault]}


@pytest.fixture
def again(with_subsets, tmp_path):
    """Runs on a copy, with some keys changed."""
    root = shutil.copytree(with_subsets.root, tmp_path / "out")
    return lambda **changed: mill(root, **with_subsets.config | changed)


def test_each_holds_what_the_table_says(with_subsets):
    table = read_table(with_subsets.root / "report/utterances.tsv.gz")
    clean = table[(table.split == "train") & ~table.id.isin(DROPPED)]
    short = clean[(clean.seconds < 3) & (clean.text != "some words")]
    assert 0 < len(short) < len(clean) == (table.split == "train").sum() - 5
    for copy in ("raw", "normalized"):
        whole = with_subsets.cuts(copy)
        for name, rows in {"clean": clean, "short": short}.items():
            assert list(with_subsets.cuts(copy, name).values()) == [whole[id] for id in rows.id]
    assert set(with_subsets.cuts(split="all")) == {*clean.id, *with_subsets.cuts(split="dev")}
    facts = with_subsets.report["subsets"]["clean"]
    assert facts["left_out"] == {"clipping": 2, "silent": 1, "duplicate": 1, "leak": 1}
    assert (facts["utterances"], facts["hours"]) == pytest.approx(
        (len(clean), clean.seconds.sum() / 3600)
    )


def test_no_audio_is_extracted_again_and_the_output_is_sound(with_subsets):
    assert "extract" not in with_subsets.ran
    assert not list(problems(with_subsets.plan, 1))


def test_a_draw_just_reaches_its_hours(with_subsets):
    drawn = with_subsets.cuts(split="drawn")
    seconds = [cut["duration"] for cut in drawn.values()]
    assert sum(seconds) - max(seconds) < 20 <= sum(seconds)
    assert drawn.keys() < with_subsets.cuts(split="all").keys()


def test_a_draw_goes_by_id_and_seed_and_a_larger_one_holds_it():
    table = pandas.DataFrame({"id": [f"u{n}" for n in range(1000)], "seconds": 36.0})

    def drawn(table, **how):
        return set(table.id[choose("s", Subset("train", **how), table, np.ones(1000, bool))[0]])

    one = drawn(table, hours=1)
    assert len(one) == 100
    assert one == drawn(table[::-1].reset_index(), hours=1)
    assert one < drawn(table, hours=2)
    assert 0 < len(one & drawn(table, hours=1, seed=1)) < 25


def test_the_statistics_are_of_the_subset_alone(with_subsets):
    expected = sum(map(reference.moments, with_subsets.features(split="clean").values()))
    found = kaldi_matrix.read(with_subsets.root / "cmvn/global_cmvn.stats")
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_exports_have_them(with_subsets):
    expected, exports = with_subsets.features(split="clean"), with_subsets.root / "export"
    cuts = lhotse.load_manifest(exports / "lilcom/raw/corpus_cuts_clean.jsonl.gz")
    assert [cut.id for cut in cuts] == list(expected)
    np.testing.assert_allclose(cuts[-1].load_features(), expected[cuts[-1].id], atol=1 / 63)
    lines = (exports / "kaldi/raw/clean/utt2num_frames").read_text().splitlines()
    assert dict(map(str.split, lines)) == {id: str(len(own)) for id, own in expected.items()}


@pytest.mark.parametrize("name", ["clean", "drawn", "all"])
def test_the_reader_follows_the_manifest(with_subsets, name):
    expected = with_subsets.features("normalized", name)
    reader = melmill.Reader(with_subsets.root, name)
    assert [example.id for example in reader] == list(expected)
    np.testing.assert_equal({id: reader.features(id) for id in expected}, expected)
    assert "silent" not in reader
    assert len(melmill.FeatureDataset(with_subsets.root, name)) == len(expected)


def test_the_order_of_a_union_is_known_across_piles(tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "_PILE_LINES", 7)
    (source := tmp_path / "a.gz").write_bytes(
        gzip.compress(b"".join(b"%d\n" % n for n in range(40)))
    )
    manifests.write_shuffled(tmp_path / "b.gz", [source], 45, seed=3)
    written = list(map(int, manifests.read_lines(tmp_path / "b.gz")))
    assert written == manifests.shuffled_order(40, 45, seed=3)


def test_a_change_redoes_only_what_follows_from_it(with_subsets, again):
    subsets = with_subsets.config["subsets"]
    other_draw = again(subsets=subsets | {"drawn": {"from": "all", "hours": 0.001}}, export=[])
    assert other_draw.ran == ["subsets", "publish_raw", "publish_normalized", "report", "verdict"]
    gone = again(subsets={"clean": subsets["clean"]}, export=[])
    assert not list(gone.root.glob("*/*_cuts_drawn.*"))


def test_the_statistics_are_named_after_all_that_the_subset_reads(with_subsets):
    plan = with_subsets.plan

    def name(subset, split=None, **changed):
        config = with_subsets.config | {"subsets": {"clean": {"from": "train"} | subset}}
        groups = [replace(g, **changed) if g.split == split else g for g in plan.inventory.groups]
        inventory = replace(plan.inventory, groups=groups)
        return make_plan(load_settings(config), plan.layout, inventory, None).stats

    def follows(**subset):
        changes = {
            "audio": ("train", {"audio": "0"}),
            "dev": ("dev", {"audio": "0"}),
            "text": ("train", {"listing": "0"}),
        }
        return [
            key
            for key, (split, new) in changes.items()
            if name(subset, split, **new) != name(subset)
        ]

    assert follows(drop=["silent"], where="seconds < 9", hours=1) == ["audio"]
    assert follows(drop=["leak"]) == ["audio", "dev"]
    assert follows(drop=["long_text"]) == follows(where="speaker != 'a'") == ["audio", "text"]
    assert follows(where="findings == ''") == ["audio", "dev", "text"]
    variants = {"drop": ["silent"]}, {"drop": ["clipping"]}, {"hours": 1}, {"hours": 1, "seed": 1}
    assert len(set(map(name, variants))) == len(variants)


def test_a_damaged_choice_is_found_and_made_again(with_subsets, again, tmp_path):
    (path := tmp_path / "out/state/subsets.npy").write_bytes(b"damaged")
    with pytest.raises(melmill.MelmillError, match=r"subsets\.npy .* Run `melmill verify`"):
        melmill.Reader(tmp_path / "out", "clean")
    assert cli.main(["verify", str(tmp_path / "out")]) == 1
    assert Counter(again().ran).keys().isdisjoint({"extract", "normalize"})
    assert path.read_bytes() == with_subsets.plan.layout.subsets.read_bytes()


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"subsets": {"clean": {"from": "train", "where": "seconds > 99"}}}, "17 to where"),
        ({"shuffled": {"all": ["clean", "short"]}}, "'clean' and 'short', which have . utterances"),
    ],
)
def test_what_only_the_audio_shows_is_refused_once_it_does(again, changed, message):
    with pytest.raises(ConfigError, match=message):
        again(**changed)


@pytest.mark.parametrize(
    ("subsets", "message"),
    [
        ({"a": {"hours": 1}}, "subsets.a needs `from`"),
        ({"a": {"from": "test"}}, "subsets.a.from names the split 'test'"),
        ({"train": {"from": "train"}}, "subsets.train has the name of a split"),
        ({"a": {"from": "b"}, "b": {"from": "a"}}, "made from themselves: . -> . -> ."),
        ({"a": {"from": "train", "seed": 1}}, "seed has no meaning without `hours`"),
        ({"a": {"from": "train", "drop": "cliping"}}, "'cliping' is no finding.* clipping"),
        ({"a": {"from": "train", "where": "duration < 3"}}, "'duration' is not defined.* seconds,"),
        ({"a": {"from": "train", "where": "seconds <"}}, "subsets.a.where cannot be applied"),
        ({"a": {"from": "train", "where": "seconds"}}, "not true or false"),
        ({"a": {"from": "train", "where": "seconds = 3"}}, "not true or false"),
        ({"a": {"from": "train", "where": "speaker != 19"}}, "speaker is text, so 19 needs"),
        ({"a": {"from": "train", "where": "~id.isin(['a', 7])"}}, "id is text, so 7 needs"),
        ({"a": {"from": "train", "where": "text < 3"}}, "subsets.a.where cannot be applied"),
    ],
)
def test_a_mistake_is_refused_before_any_work(subsets, message):
    with pytest.raises(ConfigError, match=message):
        check(load_settings({"corpus": "audio", "subsets": subsets}))


def test_rejections_and_odd_text_do_not_shift_the_rows(hostile, tmp_path):
    root, corpus = shutil.copytree(hostile.root, tmp_path / "out"), hostile.plan.settings.corpus
    subsets = {"007": {"from": "train", "where": "id in ['007', 'NA'] or speaker == '=1+1'"}}
    config = {"max_rejected": 0.9, "validation": {"samples": 1}, "subsets": subsets}
    output = mill(root, corpus=corpus["train"].location, **config)
    assert list(output.cuts(split="007")) == HOSTILE_IDS[1:4]


@pytest.mark.parametrize(
    ("finding", "config", "expected"),
    [
        ("silent", {}, "{subsets: {train-kept: train, dev-kept: dev}, cmvn: [train-kept]}"),
        ("leak", {}, "{subsets: {train-kept: train}, cmvn: [train-kept]}"),
        (
            "leak",
            {
                "subsets": {"a": {"from": "train"}, "a-kept": {"from": "dev"}},
                "cmvn": {"stats_from": "a"},
            },
            "{subsets: {a-kept2: a}, cmvn: [a-kept2]}",
        ),
    ],
)
def test_a_remedy_builds_on_the_config_that_there_is(finding, config, expected):
    settings = load_settings({"corpus": {"train": "a", "dev": "b"}} | config)
    lines = yaml.safe_load(remedies.dropping(finding, ["train", "dev"], settings))
    sources = {name: own["from"] for name, own in lines["subsets"].items()}
    assert {"subsets": sources, "cmvn": lines["cmvn"]["stats_from"]} == yaml.safe_load(expected)
