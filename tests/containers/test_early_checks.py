"""Extraction checks the audio that would be costly to get again."""

import pytest

from melmill.audio.containers import members, pieces
from melmill.cli import main
from melmill.errors import MelmillError
from melmill.pipeline import extractor, sampling
from melmill.store import spot_check
from tests.containers.packing import RAW, beside, hugging_face, tar
from tests.harness import mill


@pytest.fixture(params=["a.tar.gz", "a.parquet"])
def corpus(request, tmp_path, samples):
    if request.param == "a.parquet":
        hugging_face(samples).to_parquet(tmp_path / request.param)
        return tmp_path / request.param
    return tar(tmp_path / request.param, beside(samples))


def checked(output):
    (found,) = (c["found"] for c in output.report["checks"] if c["name"] == "reference")
    return found


def test_validation_reads_only_the_samples_that_extraction_has_not(tmp_path, corpus, monkeypatch):
    config, opened = RAW | {"corpus": corpus}, []
    assert mill(tmp_path / "out", jobs=1, **config).ran == ["extract"]

    def noting(audio, open_recording=spot_check.open_recording):
        opened.append(audio)
        return open_recording(audio)

    monkeypatch.setattr(spot_check, "open_recording", noting)
    assert (checked(mill(tmp_path / "out", **config)), opened) == ("0 of 2 matrices failed", [])
    more = mill(tmp_path / "out", **config | {"validation": {"samples": 5}})
    assert (checked(more), len(opened)) == ("0 of 5 matrices failed", 3)


@pytest.mark.parametrize("spoil", [lambda audio: audio // 2, lambda audio: audio[:-800]])
def test_what_fails_in_extraction_fails_the_run(tmp_path, corpus, monkeypatch, spoil):
    def spoiled(*arguments):
        sample = spot_check.read_sample(*arguments)
        return sample._replace(audio=spoil(sample.audio))

    monkeypatch.setattr(sampling, "read_sample", spoiled)
    with pytest.raises(MelmillError, match="reference: 2 of 2"):
        mill(tmp_path / "out", corpus=corpus, **RAW)


def test_large_members_are_not_held_together(tmp_path, samples, monkeypatch):
    monkeypatch.setattr("melmill.pipeline.members._LARGEST_AHEAD", 99)
    monkeypatch.setattr(extractor, "load_whole_files", lambda listed, *_: ([], len(listed)))
    alive, load = [], members._in_memory

    def noting(member):
        alive.append(sum(make is noting for make, _ in pieces._alive.copy()))
        return load(member)

    monkeypatch.setattr(members, "_in_memory", noting)
    corpus = tar(tmp_path / "a.tar.gz", beside(samples))
    mill(tmp_path / "out", jobs=1, corpus=corpus, validation={"samples": 99})
    assert alive == [1] * len(samples)


def test_a_damaged_receipt_is_named_and_mended(tmp_path, corpus):
    plan = mill(tmp_path / "out", corpus=corpus, **RAW).plan
    plan.layout.receipt("extract", plan.shards[0].raw).write_bytes(b"")
    config = RAW | {"corpus": corpus, "validation": {"samples": 3}}
    with pytest.raises(MelmillError, match=r"json is damaged\. Run `melmill verify`"):
        mill(tmp_path / "out", **config)
    assert main(["verify", str(tmp_path / "out")]) == 1
    assert checked(mill(tmp_path / "out", **config)) == "0 of 3 matrices failed"
