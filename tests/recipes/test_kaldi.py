"""A data directory and its conf files through the workflow, against Kaldi's own programs."""

import shutil

import numpy as np
import pytest

from melmill.store import kaldi_matrix
from tests.features.checks import assert_within, log_mel_allowance
from tests.harness import mill

SEGMENTS = "extract-segments scp:data/wav.scp data/segments ark:-"
SHARD_HOURS = 0.0015  # so that each speaker spans the shards


def assert_as_kaldi(ours, theirs, kind):
    assert {k: v.shape for k, v in ours.items()} == {k: v.shape for k, v in theirs.items()}
    ours, theirs = (np.concatenate([found[k] for k in theirs]) for found in (ours, theirs))
    assert_within(ours, theirs, 2 * log_mel_allowance(theirs) if kind == "fbank" else 0.1)
    assert np.quantile(np.abs(ours - theirs), 0.999) <= (1e-3 if kind == "fbank" else 5e-3)


@pytest.mark.parametrize(
    ("conf", "kind"), [("mfcc.conf", "mfcc"), ("mfcc_hires.conf", "mfcc"), ("fbank.conf", "fbank")]
)
def test_features_of_segments(recipe, tmp_path, conf, kind):
    features = {"conf": recipe.folder / conf}
    output = mill(tmp_path, corpus=recipe.data, features=features, cmvn={"mode": "none"})
    theirs = recipe.matrices(f"{SEGMENTS} | compute-{kind}-feats --config={conf} ark:- ark:-")
    assert_as_kaldi(output.features(), theirs, kind)


def test_spk2warp(recipe, tmp_path):
    data = shutil.copytree(recipe.data, tmp_path / "data")
    (data / "spk2warp").write_text("ann 0.88\nbob 1.12\n")
    features = {"conf": recipe.folder / "mfcc.conf"}
    output = mill(tmp_path / "out", corpus=data, features=features, cmvn={"mode": "none"})
    flags = f"--config=mfcc.conf --vtln-map=ark:{data}/spk2warp --utt2spk=ark:data/utt2spk"
    theirs = recipe.matrices(f"{SEGMENTS} | compute-mfcc-feats {flags} ark:- ark:-")
    assert_as_kaldi(output.features(), theirs, "mfcc")


@pytest.fixture(scope="module")
def normalize(recipe, tmp_path_factory):
    """Runs in one output, whose raw features Kaldi reads through the export."""
    folder = tmp_path_factory.mktemp("cmvn")

    def run(**config):
        features = {"conf": recipe.folder / "mfcc.conf"}
        fixed = {"corpus": recipe.data, "shard_hours": SHARD_HOURS, "export": ["kaldi"]}
        return mill(folder, features=features, **fixed, **config)

    return run


@pytest.mark.parametrize(
    ("cmvn", "command"),
    [
        ({"conf": "online_cmvn.conf"}, "apply-cmvn-online --config=online_cmvn.conf {stats}"),
        ({"conf": "short_cmvn.conf"}, "apply-cmvn-online --config=short_cmvn.conf {stats}"),
        ({"use_speakers": True}, "apply-cmvn-online --spk2utt=ark:data/spk2utt {stats}"),
        (
            {"conf": "short_cmvn.conf", "use_speakers": True},
            "apply-cmvn-online --config=short_cmvn.conf --spk2utt=ark:data/spk2utt {stats}",
        ),
        ({"mode": "global", "norm_vars": True}, "apply-cmvn --norm-vars {stats}"),
        (
            {"mode": "speaker", "norm_vars": True},
            "compute-cmvn-stats --spk2utt=ark:data/spk2utt {feats} ark:{own}; "
            "apply-cmvn --norm-vars --utt2spk=ark:data/utt2spk ark:{own}",
        ),
        (
            {"mode": "utterance", "skip_dims": [1]},
            "compute-cmvn-stats {feats} ark:{own}; apply-cmvn --skip-dims=1 ark:{own}",
        ),
        ({"mode": "sliding"}, "apply-cmvn-sliding"),
        ({"mode": "sliding", "conf": "sliding.conf"}, "apply-cmvn-sliding --config=sliding.conf"),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_cmvn(recipe, normalize, tmp_path, cmvn, command):
    output = normalize(
        cmvn=cmvn | ({"conf": recipe.folder / cmvn["conf"]} if "conf" in cmvn else {})
    )
    assert len(output.plan.shards) > 2
    command = f"{command} {{feats}} ark:-".format(
        feats=f"scp:{output.root}/export/kaldi/raw/train/feats.scp",
        stats=output.root / "cmvn" / "global_cmvn.stats",
        own=tmp_path / "cmvn.ark",
    )
    ours, theirs = output.features("normalized"), recipe.matrices(command)
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert_within(ours[name], theirs[name], 2e-5)


@pytest.mark.parametrize(("order", "window"), [(2, 2), (3, 1)])
def test_deltas_follow_cmvn(recipe, normalize, order, window):
    output = normalize(cmvn={"mode": "speaker"}, deltas={"order": order, "window": window})
    theirs = recipe.matrices(
        "apply-cmvn --utt2spk=ark:utt2spk scp:cmvn.scp scp:feats.scp ark:- | "
        f"add-deltas --delta-order={order} --delta-window={window} ark:- ark:-",
        output.root / "export/kaldi/raw/train",
    )
    for name, ours in output.features("normalized").items():
        assert_within(ours, theirs[name], 2e-5)


def test_deltas_alone(recipe, normalize):
    output = normalize(cmvn={"mode": "utterance", "norm_means": False}, deltas={"order": 2})
    folder = output.root / "export/kaldi/raw/train"
    theirs = recipe.matrices("add-deltas scp:feats.scp ark:-", folder)
    for name, ours in output.features("normalized").items():
        assert_within(ours, theirs[name], 2e-5)


def test_global_statistics_are_kaldis_and_kaldis_can_be_given(recipe, normalize, tmp_path):
    output = normalize(cmvn={"mode": "global"})
    stats = kaldi_matrix.read_stats(output.root / "cmvn" / "global_cmvn.stats", 13)
    gathered, theirs = output.features("normalized"), tmp_path / "theirs.stats"
    folder = output.root / "export/kaldi/raw/train"
    recipe.run(f"compute-cmvn-stats --binary=false scp:feats.scp {theirs}", folder)
    np.testing.assert_allclose(stats, kaldi_matrix.read_stats(theirs, 13), rtol=1e-6)
    for name, ours in (
        normalize(cmvn={"mode": "global", "stats": theirs}).features("normalized").items()
    ):
        assert_within(ours, gathered[name], 1e-4)  # Kaldi's text has seven digits
