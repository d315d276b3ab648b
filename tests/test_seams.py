"""A feature type, a location and an export of this file's own, each registered in one line."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import melmill
from melmill import cli
from melmill.audio import LOCATIONS, Location
from melmill.base import write_bytes
from melmill.corpus.containers import files
from melmill.features import filters
from melmill.features.types import TYPES
from melmill.features.types.fbank import FbankType
from melmill.store.exports import EXPORTS
from melmill.store.exports.export import Export
from melmill.store.keys import stored_at
from melmill.store.listing import read_listing
from tests.harness import ROOT, mill, snakemake


class DoubledType(FbankType):
    """Every filter weighs twice as much, which adds log 2 to every value above the floor."""

    def filters(self, hertz, warp):
        return 2 * filters.kaldi_bank(self, hertz, warp)

    @property
    def lhotse_type(self):
        return "doubled-fbank"


class Gzipped(Location):
    def open(self):
        with gzip.open(self.text) as packed, tempfile.TemporaryFile() as plain:
            shutil.copyfileobj(packed, plain)
            return os.dup(plain.fileno())

    def files(self):
        return [self.text]

    def lhotse_opens(self):
        return False


def write_arrays(shard, listing, file, threads):
    offsets = {}
    for row in shard.stored_rows():
        offsets[row] = str(file.tell())
        np.save(file, shard[row][:])
    return offsets


def array_at(file, offset):
    file.seek(int(offset))
    return np.load(file)


def table_path(layout):
    return layout.export("numpy") / "raw.tsv"


def table(plan, home):
    lines = []
    for shard in plan.shards:
        path, keys = stored_at(plan, home, shard.raw, "numpy")
        entries = read_listing(plan.layout.listing(shard.group.listing))
        lines += [f"{entry.utterance.id}\t{path}\t{keys[entry.row]}\n" for entry in entries]
    return "".join(lines).encode()


def table_disagreements(plan, home, threads):
    if table_path(plan.layout).read_bytes() != table(plan, home):
        yield "the table does not list the archives"


NUMPY = Export(
    "numpy",
    suffix="npys",
    bytes_per_value=4,
    threads=1,
    write_archive=write_arrays,
    holds=lambda file, key, values: np.array_equal(array_at(file, key), values[:]),
    files=lambda layout, settings: [table_path(layout)],
    write_files=lambda plan, threads: write_bytes(
        table_path(plan.layout), table(plan, plan.layout.resolved())
    ),
    disagreements=table_disagreements,
)


@pytest.fixture(scope="module")
def corpus(demo):
    return demo / "audio/dev"


@pytest.fixture(scope="module")
def usual(tmp_path_factory, corpus):
    return mill(tmp_path_factory.mktemp("usual"), corpus=corpus).features()


def verify(output):
    return cli.main(["verify", str(output.root)])


def test_a_new_feature_type(tmp_path, corpus, usual, monkeypatch):
    monkeypatch.setitem(TYPES, "doubled", DoubledType)
    output = mill(tmp_path, corpus=corpus, features={"type": "doubled"})
    assert (output.ran[-1], verify(output)) == ("verdict", 0)
    assert {cut["features"]["type"] for cut in output.cuts().values()} == {"doubled-fbank"}
    reader = melmill.Reader(output.root, copy="raw")
    assert len(reader) == len(usual)
    for name, values in usual.items():
        unfloored = values > -15
        gain = reader.features(name)[unfloored] - values[unfloored]
        assert (gain.min(), gain.max()) == pytest.approx((np.log(2), np.log(2)), abs=1e-5)


def test_a_new_location(tmp_path, corpus, usual, monkeypatch):
    monkeypatch.setitem(LOCATIONS, "gzip", Gzipped)
    monkeypatch.setattr(files, "File", Gzipped)  # the corpus reader's part
    packed = shutil.copytree(corpus, tmp_path / "packed")
    for path in [*packed.glob("*.flac"), *packed.glob("*.wav")]:
        path.write_bytes(gzip.compress(path.read_bytes()))
    output = mill(tmp_path / "out", corpus=packed)
    assert (output.ran[-1], verify(output)) == ("verdict", 0)
    np.testing.assert_equal(output.features(), usual)
    assert mill(output.root, corpus=packed).ran == []

    other = (corpus / "cards-004.flac").read_bytes()
    (packed / "austen-0930.flac").write_bytes(gzip.compress(other))
    changed = mill(output.root, corpus=packed).features()
    np.testing.assert_equal(changed, usual | {"austen-0930": usual["cards-004"]})


def test_a_new_export(tmp_path, corpus, usual, monkeypatch):
    monkeypatch.setitem(EXPORTS, "numpy", NUMPY)
    output = mill(tmp_path, corpus=corpus, export=["numpy"])
    assert (output.ran[-1], verify(output)) == ("verdict", 0)
    found = {}
    for line in table_path(output.plan.layout).read_text().splitlines():
        name, archive, offset = line.split("\t")
        with Path(archive).open("rb") as file:
            found[name] = array_at(file, offset)
    np.testing.assert_equal(found, usual)

    with monkeypatch.context() as patch:
        patch.setitem(EXPORTS, "numpy", NUMPY._replace(holds=lambda *_: False))
        assert verify(output) == 1
    assert mill(tmp_path, corpus=corpus, export=["numpy"]).ran.count("export_npys") == 2

    mill(tmp_path, corpus=corpus)
    assert cli.main(["clean", "--yes", str(tmp_path)]) == 0
    assert not list(filter(Path.is_file, (tmp_path / "export").rglob("*")))


def test_a_new_export_has_its_rules(tmp_path, corpus):
    (snakefile := tmp_path / "Snakefile").write_text(f"""
sys.path.append({str(ROOT)!r})
from tests.test_seams import EXPORTS, NUMPY

EXPORTS["numpy"] = NUMPY

include: {str(ROOT / "Snakefile")!r}
""")
    ran = snakemake(
        tmp_path, {"corpus": corpus, "export": ["numpy"]}, "all", "-n", snakefile=snakefile
    ).ran
    assert (ran.count("export_npys"), ran.count("export_numpy")) == (1, 1)
