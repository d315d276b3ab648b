"""Growth, kills, changes and damage, where the audio lies in containers."""

import gzip
import io
import os
import random
import tarfile
import zipfile
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from melmill.audio.containers import gunzip, libz, pieces
from melmill.audio.containers.stored import Stored
from melmill.corpus.containers import archive, files, scanning
from melmill.errors import CorpusError, MelmillError
from tests.containers import packing
from tests.containers.packing import (
    RAW,
    assert_as_unpacked,
    beside,
    by_text,
    hugging_face,
    rejections,
    tar,
    zipped,
)
from tests.corpus.listing import read, refusal
from tests.harness import mill

SMALL = RAW | {"shard_hours": 0.0003}
LENIENT = RAW | {"max_rejected": 0.9}


def test_a_new_container_redoes_no_shard_and_is_the_only_one_read(
    tmp_path, samples, unpacked, monkeypatch
):
    (corpus := tmp_path / "corpus").mkdir()
    tar(corpus / "b.tar", beside(samples[2:]))
    before = mill(tmp_path / "out", corpus=corpus, **RAW).plan.shards
    tar(corpus / "a.tar", beside(samples[:2]))
    scanned, scan = [], archive.scan_tar
    monkeypatch.setattr(archive, "scan_tar", lambda f, *a: scanned.append(f.path) or scan(f, *a))
    output = mill(tmp_path / "out", corpus=corpus, **RAW)
    assert (output.ran.count("extract"), scanned) == (1, [f"{corpus}/a.tar"])
    assert {shard.raw for shard in before} < {shard.raw for shard in output.plan.shards}
    assert_as_unpacked(output, unpacked)


def test_a_rerun_asks_for_the_container_and_not_for_each_member(tmp_path, samples, monkeypatch):
    corpus = tar(tmp_path / "a.tar", {f"{n}.flac": samples[0].audio for n in range(50)})
    mill(tmp_path / "out", corpus=corpus, **RAW)
    asked, stat = Counter(), os.stat
    monkeypatch.setattr(os, "stat", lambda p, **k: asked.update([os.fsdecode(p)]) or stat(p, **k))
    assert mill(tmp_path / "out", corpus=corpus, **RAW).ran == []
    assert 0 < sum(count for path, count in asked.items() if "a.tar" in path) <= 3


def test_changed_audio_is_noticed_and_a_touch_is_not(tmp_path, samples, unpacked):
    corpus = tar(tmp_path / "a.tar", beside(samples))
    mill(tmp_path / "out", corpus=corpus, **SMALL)
    os.utime(corpus, (1, 1))
    assert "extract" not in mill(tmp_path / "out", corpus=corpus, **SMALL).ran
    tar(corpus, beside([samples[0]._replace(audio=samples[1].audio), *samples[1:]]))
    output = mill(tmp_path / "out", corpus=corpus, **SMALL)
    assert output.ran.count("extract") == 1 < len(output.plan.shards)
    assert_as_unpacked(output, unpacked | {samples[0].text: unpacked[samples[1].text]})


def test_a_kill_and_a_lost_cache_change_no_byte(tmp_path, samples, remembered):
    corpus = packing.librispeech(tmp_path, samples)
    whole = mill(tmp_path / "whole", corpus=corpus, **SMALL)
    mill(tmp_path / "killed", corpus=corpus, jobs=2, **SMALL)
    for file in remembered.iterdir():
        file.unlink()
    assert mill(tmp_path / "killed", corpus=corpus, threads=3, **SMALL).digests() == whole.digests()


def test_only_a_compressed_tar_needs_the_cache(tmp_path, samples, unpacked, remembered):
    remembered.write_text("a file stands in its way")
    corpus = tar(tmp_path / "a.tar", beside(samples))
    assert_as_unpacked(mill(tmp_path / "out", corpus=corpus, **RAW), unpacked)
    with pytest.raises(CorpusError, match=r"a\.tar\.gz needs a cache.*Set XDG_CACHE_HOME"):
        mill(tmp_path / "other", corpus=tar(tmp_path / "a.tar.gz", beside(samples)), **RAW)


def test_a_compressed_tar_is_not_inflated_again_for_each_shard(tmp_path, samples, monkeypatch):
    header, rng = samples[2].audio[:44], random.Random(0)
    noises = {f"{n:03}.wav": header + rng.randbytes(len(samples[2].audio) - 44) for n in range(200)}
    corpus = tar(tmp_path / "a.tar.gz", noises)
    monkeypatch.setattr(gunzip, "SPACING", 1 << 14)
    written, inflate = [], libz.Inflater.inflate

    def noting(self, *arguments, **keywords):
        inflate(self, *arguments, **keywords)
        written.append(self.written)

    monkeypatch.setattr(libz.Inflater, "inflate", noting)
    output = mill(tmp_path / "out", corpus=corpus, jobs=3, shard_hours=0.0075, **RAW)
    assert output.ran == ["extract"] * len(output.plan.shards)
    assert sum(written) <= 2.1 * len(gzip.decompress(corpus.read_bytes()))

    written.clear()
    output = mill(output.root, corpus=corpus, jobs=4, shard_hours=0.0075, **RAW)
    assert (output.ran.count("validate"), written) == (3, [])


@pytest.mark.parametrize("cut", [{"window": 0.3}, {"min_duration": 0.5, "max_duration": 0.8}])
def test_lengths_cost_no_further_pass(tmp_path, samples, loose, monkeypatch, cut):
    unpacked = mill(tmp_path / "loose_out", corpus={"path": loose} | cut, **RAW)
    corpus = {"path": tar(tmp_path / "a.tar.gz", beside(samples))} | cut
    with monkeypatch.context() as patch:
        patch.setattr(gunzip, "_inflate", None)
        mill(tmp_path / "out", jobs=0, corpus=corpus, **RAW)
    found = mill(tmp_path / "out", corpus=corpus, **RAW).features()
    assert 0 < len(found) != len(samples)
    np.testing.assert_equal(found, unpacked.features())


def test_a_zip_s_directory_that_points_outside_it_is_damage(tmp_path, samples):
    content = bytearray((corpus := zipped(tmp_path / "a.zip", beside(samples))).read_bytes())
    content[-4] = 0xFF
    corpus.write_bytes(content)
    with pytest.raises(MelmillError, match="6 rejected"):
        mill(tmp_path / "out", corpus=corpus, **RAW)
    assert (tmp_path / "out/report/rejected.tsv").read_text().count("a.zip is damaged") == 6


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=True), st.integers(1, 3))
def test_any_stretch_of_a_gzip_file_is_what_gzip_gives(tmp_path, monkeypatch, rng, streams):
    monkeypatch.setattr(gunzip, "SPACING", 1 << 14)
    parts = [bytes(rng.choices(range(rng.choice([4, 256])), k=150_000)) for _ in range(streams)]
    path = tmp_path / f"{rng.random()}.gz"
    path.write_bytes(b"".join(gzip.compress(part, rng.randrange(10)) for part in parts))
    content, inflated = b"".join(parts), gunzip.Gunzipped(Stored.local(str(path), path.stat()))
    for _ in range(10):
        begin, end = sorted(rng.sample(range(len(content) + 1), 2))
        assert inflated.read(begin, end - begin) == content[begin:end]


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_a_truncated_container_gives_what_is_whole(tmp_path, samples, unpacked, name):
    corpus = (zipped if name == "a.zip" else tar)(tmp_path / name, beside(samples))
    os.truncate(corpus, corpus.stat().st_size * 2 // 5)
    output = mill(tmp_path / "out", corpus=corpus, **LENIENT)
    found = by_text(output)
    assert 1 < len(found) < len(samples)
    np.testing.assert_equal(found, {text: unpacked[text] for text in found})
    assert {row["reason"] for row in rejections(output).values()} == {"truncated"}
    assert all(name in row["detail"] for row in rejections(output).values())
    assert output.report["verdict"] == "warn"


def test_a_damaged_header_costs_its_member(tmp_path, samples, unpacked):
    corpus = tar(tmp_path / "a.tar", beside(samples))
    with tarfile.open(corpus) as opened:
        offset = opened.getmember("u1.flac").offset
    with corpus.open("r+b") as file:
        file.seek(offset + 124)
        file.write(b"junk")
    output = mill(tmp_path / "out", corpus=corpus, **LENIENT)
    np.testing.assert_equal(by_text(output), {t: v for t, v in unpacked.items() if "1" not in t})
    [row] = rejections(output).values()
    assert (row["reason"], "a.tar is damaged" in row["detail"]) == ("unreadable", True)


@pytest.mark.parametrize(("last", "left"), [("u2.txt", 5), ("u3.flac", 4)])
def test_a_stretch_of_zeros_is_damage(tmp_path, samples, last, left):
    corpus = tar(tmp_path / "a.tar", beside(samples))
    with tarfile.open(corpus) as opened:
        first, last = opened.getmember("u2.txt"), opened.getmember(last)
    begin = first.offset_data if first is last else first.offset
    with corpus.open("r+b") as file:
        file.seek(begin)
        file.write(bytes(last.offset_data + last.size - begin))
    output = mill(tmp_path / "out", corpus=corpus, **LENIENT)
    [row] = rejections(output).values()
    assert (len(output.cuts()), "is damaged" in row["detail"]) == (left, True)


def test_joined_tars_are_sound(tmp_path, samples):
    parts = [tar(tmp_path / f"{n}.tar", beside(samples[n::2])).read_bytes() for n in range(2)]
    (corpus := tmp_path / "a.tar").write_bytes(b"".join(parts))
    output = mill(tmp_path / "out", corpus=corpus, **RAW)
    assert (len(output.cuts()), rejections(output)) == (6, {})


def test_a_zips_member_has_to_match_its_crc(tmp_path, samples):
    corpus = zipped(tmp_path / "a.zip", beside(samples), 0)
    content = bytearray(corpus.read_bytes())
    content[content.index(samples[2].audio) + 999] ^= 1
    corpus.write_bytes(content)
    [(name, row)] = rejections(mill(tmp_path / "out", corpus=corpus, **LENIENT)).items()
    assert (name, "CRC" in row["detail"]) == ("u2", True)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(("is_piped", "is_wide"), [(True, False), (False, True), (True, True)])
def test_any_kind_of_truncated_zip_gives_what_is_whole(
    tmp_path, samples, unpacked, monkeypatch, method, is_piped, is_wide
):
    monkeypatch.setattr("melmill.corpus.containers.zip._CHUNK_BYTES", 50)
    file = io.BytesIO()
    target = SimpleNamespace(write=file.write, flush=file.flush) if is_piped else file
    with zipfile.ZipFile(target, "w", method) as packed:
        for name, content in beside(samples).items():
            with packed.open(name, "w", force_zip64=is_wide) as member:
                member.write(content)
    end = packed.getinfo(samples[3].name).header_offset + 999
    (corpus := tmp_path / "a.zip").write_bytes(file.getvalue()[:end])
    output = mill(tmp_path / "out", corpus=corpus, **LENIENT)
    np.testing.assert_equal(by_text(output), dict(list(unpacked.items())[:3]))


def test_a_header_without_a_name_ends_a_truncated_zip(tmp_path, samples):
    content = zipped(tmp_path / "a.zip", {s.name: s.audio for s in samples}, 0).read_bytes()
    sizes = content.index(samples[1].name.encode()) - 4  # of the name, and of the extra field
    swapped = content[sizes + 2 : sizes + 4] + content[sizes : sizes + 2]
    (tmp_path / "a.zip").write_bytes(content[:sizes] + swapped + content[sizes + 4 : -99])
    assert list(archive.Archive(files.stored(f"{tmp_path}/a.zip")).members) == [samples[0].name]


def test_a_listing_that_truncation_has_cost_is_not_called_a_wrong_path(tmp_path, samples):
    corpus = tar(tmp_path / "a.tar", beside(samples) | {"train.tsv": b"path\tsentence\n"})
    os.truncate(corpus, 9999)
    assert "a.tar is cut short" in refusal(f"{corpus}/train.tsv")


def test_a_split_that_is_one_damaged_container_says_so(tmp_path, samples):
    os.truncate(corpus := tar(tmp_path / "a.tar", beside(samples)), 20_000)
    plan = mill(tmp_path / "out", corpus=corpus, jobs=0, **LENIENT).plan
    assert "what is left of a container" in plan.inventory.accounts["train"]["summary"]


@pytest.mark.parametrize("is_list", [False, True])
def test_a_truncated_parquet_file_does_not_cost_the_others(tmp_path, samples, is_list):
    corpus = packing.parquet(tmp_path, samples)
    if is_list:
        corpus = {"path": [corpus.replace("*", f"train-{n}") for n in range(2)]}
    os.truncate(tmp_path / "train-1.parquet", 1000)
    output = mill(tmp_path / "out", corpus=corpus, **LENIENT)
    [row] = rejections(output).values()
    assert (len(output.cuts()), "train-1.parquet is damaged" in row["detail"]) == (5, True)


def test_a_member_past_the_limit_is_not_inflated(tmp_path, samples, monkeypatch):
    corpus = zipped(tmp_path / "a.zip", {"huge.wav": bytes(10**6), "a.flac": samples[0].audio})
    monkeypatch.setattr(scanning, "MAX_MEMBER_BYTES", 10**5)
    [(name, row)] = rejections(mill(tmp_path / "out", corpus=corpus, **LENIENT)).items()
    assert (name, row["reason"], "1,000,000 bytes" in row["detail"]) == (
        "huge",
        "beyond_limits",
        True,
    )


def test_a_batch_of_scattered_members_holds_few_pieces(tmp_path, samples, monkeypatch):
    """As those of a small split are, in an archive that mixes its splits."""
    header, rng = samples[2].audio[:44], random.Random(0)
    noises = {f"{n:03}.wav": header + rng.randbytes(len(samples[2].audio) - 44) for n in range(400)}
    corpus = {"path": tar(tmp_path / "a.tar.gz", noises), "fraction": 0.25}
    monkeypatch.setattr(gunzip, "_spacing", lambda _: 1 << 14)
    whole = mill(tmp_path / "whole", corpus=corpus, **RAW)
    monkeypatch.setattr("melmill.pipeline.members._LARGEST_AHEAD", 1 << 15)
    alive, inflate = [], gunzip._inflate

    def noting(*arguments):
        alive.append(sum(make is noting for make, _ in pieces._alive.copy()))
        return inflate(*arguments)

    monkeypatch.setattr(gunzip, "_inflate", noting)
    assert mill(tmp_path / "parts", corpus=corpus, **RAW).digests() == whole.digests()
    assert max(alive) < len(alive) / 3


def test_a_column_that_damage_has_renamed_costs_its_row_group(tmp_path, samples, unpacked):
    hugging_face(samples).to_parquet(file := tmp_path / "a.parquet", batch_size=3)
    head, name, tail = file.read_bytes().rpartition(b"\x05audio\x05bytes")
    file.write_bytes(head + name.replace(b"bytes", b"bites") + tail)
    output = mill(tmp_path / "out", corpus=file, **LENIENT)
    np.testing.assert_equal(by_text(output), dict(list(unpacked.items())[:3]))
    assert {row["reason"] for row in rejections(output).values()} == {"unreadable"}


def test_rows_keep_their_numbers_after_a_damaged_row_group(tmp_path, samples):
    table = pyarrow.table(
        {"audio": [s.audio for s in samples], "text": [*"ab", "the third", *"def"]}
    )
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    pyarrow.parquet.write_table(table, file := tmp_path / "x.parquet", 2, **options)
    file.write_bytes(file.read_bytes().replace(b"the third", b"the fifth"))
    *sound, _ = read(file)
    texts = {u.id: u.supervisions[0]["text"] for u in sound}
    assert texts == {"x-0": "a", "x-1": "b", "x-4": "e", "x-5": "f"}
