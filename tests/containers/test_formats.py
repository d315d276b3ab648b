"""Each way of shipping a corpus gives the features of its files unpacked."""

import lhotse
import numpy as np
import pyarrow.parquet
import pytest

from melmill.audio import Cell, Lost, Member
from melmill.errors import CorpusError
from melmill.pipeline import loader
from tests.containers import packing
from tests.containers.packing import RAW, assert_as_unpacked, beside, by_text, tar
from tests.corpus.listing import json_lines, read, refusal
from tests.emulator import driver
from tests.harness import mill

FORMATS = "webdataset wenet nemo reaching_in librispeech common_voice ark fairseq"
FORMATS += " parquet parquet_of_paths arrow"
LHOTSE_LOADS = {"webdataset", "wenet", "nemo", "reaching_in", "parquet_of_paths"}


@pytest.mark.parametrize("name", FORMATS.split())
def test_a_corpus_is_read_in_place(tmp_path, samples, unpacked, name):
    (folder := tmp_path / "corpus").mkdir()
    corpus = getattr(packing, name)(folder, samples)
    before = set(folder.rglob("*"))
    output = mill(tmp_path / "out", corpus=corpus, shard_hours=0.0004, **RAW)
    assert_as_unpacked(output, unpacked)
    assert len(output.plan.shards) > 1
    assert set(folder.rglob("*")) == before
    assert mill(output.root, corpus=corpus, shard_hours=0.0004, **RAW).ran == []
    for cut in lhotse.load_manifest(output.manifest()):
        assert cut.has_recording == (name in LHOTSE_LOADS)
        if cut.has_recording:
            assert cut.load_audio().shape == (1, cut.num_samples)
            assert cut.recording.sources[0].type == "file"


def test_shar(tmp_path, loose, unpacked):
    cuts = lhotse.load_manifest(mill(tmp_path / "loose", corpus=loose, **RAW).manifest())
    cuts = lhotse.CutSet([cut.drop_features() for cut in cuts if cut.id != "u4"])  # the MP3
    (shar := tmp_path / "shar").mkdir()
    cuts.to_shar(shar, {"recording": "flac"}, shard_size=3)
    expected = {text: values for text, values in unpacked.items() if "4" not in text}
    for number, corpus in enumerate([shar, f"{shar}/cuts.*.jsonl.gz"]):
        output = mill(tmp_path / str(number), corpus=corpus, **RAW)
        assert_as_unpacked(output, expected)
        assert list(output.cuts()) == [cut.id for cut in cuts]
    (shar / "recording.000001.tar").unlink()
    assert [type(u.audio) for u in read(shar)] == [Member] * 3 + [Lost] * 2


def test_a_tar_that_is_spelled_out_has_to_exist_beside_a_manifest(tmp_path, samples):
    assert "audio_2.tar does not exist" in refusal(
        packing.nemo(tmp_path, samples).replace("..1", "..2")
    )


def test_columns_name_any_label_of_a_sample(tmp_path, samples):
    members = {"a.flac": samples[0].audio, "a.cls": b"7", "a.meta.json": b"{}", "a.said.txt": b"hi"}
    [u] = read(tar(tmp_path / "a.tar", members), columns={"speaker": "cls", "text": "said.txt"})
    assert (u.id, u.speaker, u.supervisions[0]["text"]) == ("a", "7", "hi")


def test_only_hidden_members_are_left_out(tmp_path, samples):
    names = ["../a.flac", "__b.flac", "__meta__/c.flac", "x/._d.flac"]
    corpus = tar(tmp_path / "a.tar", dict.fromkeys(names, samples[0].audio))
    assert [u.id for u in read(corpus)] == ["../a", "__b"]


def test_a_zips_names_are_those_that_unpacking_gives(tmp_path, samples):
    corpus = packing.zipped(tmp_path / "a.zip", {"@@.flac": samples[0].audio})
    corpus.write_bytes(corpus.read_bytes().replace(b"@@.flac", "é.flac".encode()))
    assert [u.id for u in read(corpus)] == ["é"]


def test_a_row_without_audio_is_rejected(tmp_path, samples):
    audio = [{"bytes": samples[0].audio, "path": "a.flac"}, None]
    pyarrow.parquet.write_table(pyarrow.table({"audio": audio}), tmp_path / "a.parquet")
    assert [type(u.audio) for u in read(tmp_path / "a.parquet")] == [Cell, Lost]


@pytest.mark.parametrize("kind", ["binary", "large_binary", "binary_view"])
def test_any_kind_of_binary_column(tmp_path, samples, unpacked, kind):
    audio = pyarrow.array([s.audio for s in samples], kind)
    table = pyarrow.table({"audio": audio, "text": [s.text for s in samples]})
    pyarrow.parquet.write_table(table, corpus := tmp_path / "a.parquet", 4)
    assert_as_unpacked(mill(tmp_path / "out", corpus=corpus, **RAW), unpacked)


def test_a_flattened_audio_column_is_found(tmp_path, samples):
    table = packing.hugging_face(samples).data.table.flatten()
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert [type(u.audio) for u in read(tmp_path / "a.parquet")] == [Cell] * 6


@pytest.mark.parametrize("source", ["", "/*/0.parquet", "/{de,en}/*.parquet", "/**/0.parquet"])
def test_rows_without_names_go_by_their_file_s_folder_too(tmp_path, samples, source):
    for language in ("de", "en"):
        (tmp_path / language).mkdir()
        table = pyarrow.table({"audio": [samples[0].audio]})
        pyarrow.parquet.write_table(table, tmp_path / language / "0.parquet")
    assert [u.id for u in read(f"{tmp_path}{source}")] == ["de/0-0", "en/0-0"]
    assert [u.id for u in read(tmp_path / "en/0.parquet")] == ["0-0"]


@pytest.mark.parametrize(("suffix", "own"), [("tar", "u0"), ("parquet", "0")])
def test_the_cure_for_names_that_recur_in_other_containers(tmp_path, samples, suffix, own):
    (folder := tmp_path / "corpus").mkdir()
    for name in "ab":
        if suffix == "tar":
            tar(folder / f"{name}.tar", beside(samples[:1]))
        else:
            packing.hugging_face(samples[:1]).to_parquet(folder / f"{name}.parquet")
    with pytest.raises(CorpusError, match="id: __place__"):
        mill(tmp_path / "out", corpus=folder, **RAW)
    output = mill(tmp_path / "out", corpus={"path": folder, "columns": {"id": "__place__"}}, **RAW)
    assert list(output.cuts()) == [f"a-{own}", f"b-{own}"]


@pytest.mark.parametrize(
    ("name", "words"), [("metadata.csv", "are not read"), ("b.flac", "1 container(s) were skipped")]
)
def test_what_lies_beside_containers_is_not_passed_over(tmp_path, samples, name, words):
    (folder := tmp_path / "corpus").mkdir()
    tar(folder / "a.tar", beside(samples))
    (folder / name).write_bytes(samples[0].audio)
    plan = mill(tmp_path / "out", corpus=folder, jobs=0, **RAW).plan
    assert words in str(plan.inventory.accounts["train"]["doubts"])


def test_nemos_later_rows_of_a_file(tmp_path, samples):
    tar(tmp_path / "audio_0.tar", {"a.flac": samples[0].audio})
    rows = [
        {"audio_filepath": name, "shard_id": 0, "offset": offset, "duration": 0.1, "text": name}
        for name, offset in (("a.flac", 0), ("a-sub1.flac", 0.1), ("a-sub2.flac", 0.2))
    ]
    (manifest := tmp_path / "tarred_audio_manifest.json").write_text(json_lines(*rows))
    found = [(str(u.audio), u.start) for u in read(manifest)]
    assert found == [(f"{tmp_path}/audio_0.tar/a.flac", start) for start in (0, 0.1, 0.2)]


def test_a_table_within_an_archive_is_a_listing(tmp_path, samples):
    corpus = packing.common_voice(tmp_path, samples)
    texts = [u.supervisions[0]["text"] for u in read(f"{corpus}/cv/en/train.tsv")]
    assert texts == [s.text for s in samples]


@pytest.mark.parametrize("device", ["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_members_are_decoded_on_the_gpu(tmp_path, samples, loose, device, monkeypatch):
    if device == "emulated":
        driver.install(monkeypatch)
    expected = by_text(mill(tmp_path / "loose", corpus=loose, gpu=True, **RAW))
    for name in ("a.tar", "a.tar.gz"):
        output = mill(
            tmp_path / name[2:], corpus=tar(tmp_path / name, beside(samples)), gpu=True, **RAW
        )
        np.testing.assert_equal(by_text(output), expected)
        assert output.report["computed"]["decoded"] == {"gpu": 5, "cpu": 1}


@pytest.mark.parametrize("device", ["cpu", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_cells_at_odd_and_even_places(tmp_path, samples, loose, device, monkeypatch):
    if device == "emulated":
        driver.install(monkeypatch)
    config = RAW | {"gpu": device != "cpu", "max_rejected": 0.5}
    expected = by_text(mill(tmp_path / "loose", corpus=loose, **config))
    one_by_one, real = [], loader.load

    def load(entries, *others):
        entries = list(entries)
        one_by_one.extend(entry.row for entry in entries)
        return real(entries, *others)

    monkeypatch.setattr(loader, "load", load)
    for shift in (1, 2):
        audio, texts = [bytes(shift), *(s.audio for s in samples)], ["", *(s.text for s in samples)]
        corpus = tmp_path / f"{shift}.parquet"
        pyarrow.parquet.write_table(pyarrow.table({"audio": audio, "text": texts}), corpus)
        output = mill(tmp_path / str(shift), corpus=corpus, **config)
        np.testing.assert_equal(by_text(output), expected)
        assert output.report["computed"]["decoded"].get("gpu", 0) == 5 * config["gpu"]
    assert set(one_by_one) == ({0} if config["gpu"] else {0, 5}), "the junk, and the CPU's MP3"


def test_a_members_name_is_never_a_path(tmp_path, samples):
    names = ["../../up.flac", f"{tmp_path}/absolute.flac", "a\n<b>$(x).flac"]
    (folder := tmp_path / "a/b").mkdir(parents=True)
    corpus = tar(folder / "a.tar", dict.fromkeys(names, samples[0].audio))
    output = mill(tmp_path / "out", corpus=corpus, **RAW)
    assert "a\n<b>$(x)" in output.cuts()
    assert not [*tmp_path.rglob("up.flac"), *tmp_path.rglob("absolute.flac")]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.tar.bz2", b"BZh91AY", "make it a .tar"),
        ("a.tar", b"\xfd7zXZ\0", "otherwise than by gzip"),
        ("{0..1}.tar", None, r"0\.tar does not exist"),
        ("*.tar", None, "Nothing matches"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, words):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CorpusError, match=words):
        read(tmp_path / name)


def test_a_label_that_is_no_json_is_named(tmp_path, samples):
    corpus = tar(tmp_path / "a.tar", {"a.flac": samples[0].audio, "a.json": b"{text"})
    assert "a.tar/a.json: not valid JSON" in refusal(corpus)
