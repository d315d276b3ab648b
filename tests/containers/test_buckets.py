"""Corpora in object storage, from a server that the test starts."""

import io
import itertools
import re
import shutil
import threading
from unittest.mock import Mock

import fsspec
import numpy as np
import pyarrow
import pytest
import s3fs
import soundfile

from melmill.audio.containers import cache, gunzip, remote, skimming, stored
from melmill.config.load import load_settings
from melmill.config.storage import open_storage
from melmill.corpus import Reading, read_blocks, shipped
from melmill.corpus.containers import arrow_source, files, tables
from melmill.corpus.containers import bucket as buckets
from melmill.errors import ConfigError, CorpusError, MelmillError
from melmill.workflow.planning import split_table
from melmill.workflow.planning.planner import Planner
from melmill.workflow.planning.tabulating import tabulate
from tests.containers import packing
from tests.containers.packing import RAW, assert_as_unpacked, beside, rejections, tar
from tests.containers.server import ENVIRONMENT, Bucket, served
from tests.corpus.listing import json_lines
from tests.harness import mill, snakemake

_VARYING = "DATE|INVOCATION|ACCEPT"


@pytest.fixture
def bucket(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(remote, "_PAUSES", (0.01,) * 4)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    with served(bucket := Bucket()) as options:
        bucket.config = RAW | {"storage_options": options}
        yield bucket


def upload(bucket, folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        bucket.put(f"data/{path.relative_to(folder)}", path.read_bytes())
    return f"s3://{bucket.name}/data"


@pytest.mark.parametrize(
    "name", ["nemo", "reaching_in", "librispeech", "common_voice", "parquet", "arrow"]
)
def test_a_container_in_a_bucket(tmp_path, bucket, samples, unpacked, name):
    (folder := tmp_path / "corpus").mkdir()
    corpus = str(getattr(packing, name)(folder, samples)).replace(
        str(folder), upload(bucket, folder)
    )
    output = mill(tmp_path / "out", corpus=corpus, **bucket.config)
    assert_as_unpacked(output, unpacked)
    assert not any("recording" in cut for cut in output.cuts().values())
    bucket.requests.clear()
    assert mill(output.root, corpus=corpus, **bucket.config).ran == []
    assert 0 < len(bucket.requests) <= 8


def noises(count):
    """Of 45 kB each."""
    samples = []
    for number in range(count):
        noise = np.random.default_rng(number).integers(-9000, 9000, 24_000, np.int16)
        soundfile.write(audio := io.BytesIO(), noise, 16000, format="FLAC")
        samples.append(packing.Sample(f"n{number}", "flac", audio.getvalue(), f"{number}"))
    return samples


@pytest.mark.parametrize("name", ["reaching_in", "librispeech", "common_voice"])
def test_planning_asks_for_an_archive_ahead_and_once(tmp_path, bucket, monkeypatch, name):
    monkeypatch.setattr(stored, "_BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(gunzip, "_CHUNK_BYTES", 1 << 14)
    monkeypatch.setattr(skimming, "_delay", lambda _: 99)
    (folder := tmp_path / "corpus").mkdir()
    corpus = str(getattr(packing, name)(folder, noises(60)))
    corpus = corpus.replace(str(folder), upload(bucket, folder))
    later_is_asked = threading.Event()

    def download(url, version, begin, end, fetch=remote.download):
        """The tenth block comes only once the eleventh has been asked for."""
        if begin == 10 << 16:
            later_is_asked.set()
        assert begin != 9 << 16 or later_is_asked.wait(5)
        return fetch(url, version, begin, end)

    monkeypatch.setattr(remote, "download", download)
    mill(tmp_path / "out", jobs=0, corpus=corpus, **bucket.config)
    size = sum(path.stat().st_size for path in folder.iterdir())
    assert later_is_asked.is_set()
    assert sum(map(len, bucket.ranges)) < 1.1 * size


@pytest.mark.parametrize("pack", [packing.tar, packing.zipped])
def test_planning_can_do_with_the_headers_and_labels(tmp_path, bucket, monkeypatch, pack):
    monkeypatch.setattr(stored, "_BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(skimming, "_delay", lambda _: 0)
    file = pack(tmp_path / ("a.tar" if pack is tar else "a.zip"), beside(noises(60)))
    corpus = bucket.put(file.name, file.read_bytes())
    mill(tmp_path / "out", jobs=0, corpus=corpus, **bucket.config)
    assert sum(map(len, bucket.ranges)) < 0.3 * file.stat().st_size
    local = packing.by_text(mill(tmp_path / "local", corpus=file, **RAW))
    assert_as_unpacked(mill(tmp_path / "out", corpus=corpus, **bucket.config), local)


def test_validation_downloads_nothing(tmp_path, bucket, loose):
    config = {"corpus": upload(bucket, loose), **bucket.config}
    mill(tmp_path / "out", jobs=1, **config)
    bucket.ranges.clear()
    assert (mill(tmp_path / "out", jobs=2, **config).ran[-1], bucket.ranges) == ("validate", [])


@pytest.fixture(params=["bucket", "local"])
def arrow_table(request, tmp_path, bucket):
    def read(content):
        (file := tmp_path / "a.arrow").write_bytes(content)
        path = bucket.put(file.name, content) if request.param == "bucket" else str(file)
        open_storage(load_settings({"corpus": path, **bucket.config}))
        return tables.read_table(files.stored(path), None)

    return read


def as_arrow(samples, new=pyarrow.ipc.new_stream, **options):
    table, file = packing.hugging_face(samples).data.table, io.BytesIO()
    with new(file, table.schema, options=pyarrow.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, 5)
    return file.getvalue()


@pytest.mark.parametrize("new", [pyarrow.ipc.new_stream, pyarrow.ipc.new_file])
def test_an_arrow_file_is_read_a_batch_at_a_time(arrow_table, monkeypatch, new):
    content, reads = as_arrow(rows := noises(100), new), []

    def read(self, size, real=arrow_source.ArrowSource.read):
        reads.append(size)
        return real(self, size)

    monkeypatch.setattr(arrow_source.ArrowSource, "read", read)
    spots = arrow_table(content).spots.values()
    assert [content[offset:][:size] for offset, size, *_ in spots] == [row.audio for row in rows]
    assert max(reads) < len(content) / 10


@pytest.mark.parametrize(("share", "rows"), [(0, 0), (1e-5, 0), (0.6, 5)])
def test_a_truncated_arrow_file_gives_its_whole_batches(arrow_table, share, rows):
    content = as_arrow(noises(10), pyarrow.ipc.new_file)
    table = arrow_table(content[: round(share * len(content)) + 2])
    assert (len(table.rows), "a.arrow is damaged" in str(table.fault)) == (rows, True)


@pytest.mark.parametrize("new", [pyarrow.ipc.new_stream, pyarrow.ipc.new_file])
@pytest.mark.parametrize(
    ("damage", "rows", "words"),
    [
        (lambda before, after: before + after, 15, "None"),
        (lambda before, after: before, 10, "is cut short"),
        (lambda before, after: before + bytes(8) + after[8:], 10, "no sound header"),
        (lambda before, after: before[:-9999] + bytes(9999 + len(after)), 5, "is damaged"),
    ],
    ids=["none", "an end between batches", "zeros for a header", "an unfinished download"],
)
def test_an_arrow_file_does_not_end_early_unnoticed(arrow_table, new, damage, rows, words):
    content = as_arrow(samples := noises(15), new)
    *_, last = pyarrow.ipc.MessageReader.open_stream(content.removeprefix(b"ARROW1\0\0"))
    edge = content.index(last.metadata.to_pybytes()) - 8
    table = arrow_table(damage(content[:edge], content[edge:]))
    assert [row["text"] for row in table.rows.values()] == [row.text for row in samples[:rows]]
    assert words in str(table.fault)


@pytest.mark.parametrize("first", [0, 5])
def test_a_damaged_offset_in_an_arrow_file_costs_its_batch(arrow_table, monkeypatch, first):
    monkeypatch.setattr(arrow_source, "_LEAST_HOLLOW", 1 << 16)
    content = as_arrow(rows := noises(15))
    offsets = np.cumsum([0, *(len(rows.pop(first).audio) for _ in range(5))], dtype="<i4")
    at = content.index(offsets.tobytes()) + 11
    table = arrow_table(content[:at] + b"\x81" + content[at + 1 :])
    assert [row["text"] for row in table.rows.values()] == [row.text for row in rows]
    assert list(table.rows) == [*range(first), *range(first + 5, 15)]
    assert "a.arrow is damaged" in str(table.fault)


def test_a_damaged_column_name_in_an_arrow_file_is_damage(arrow_table):
    table = arrow_table(as_arrow(noises(1)).replace(b"text\0", b"t\xe9xt\0"))
    assert "a.arrow is damaged" in str(table.fault)


@pytest.mark.parametrize("block_bytes", [50_000, 100_000, 190_000, 700_000])
def test_an_arrow_file_is_downloaded_once(tmp_path, bucket, monkeypatch, block_bytes):
    monkeypatch.setattr(stored, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(skimming, "_delay", lambda _: 99)
    monkeypatch.setattr(arrow_source, "_LEAST_HOLLOW", 1 << 16)
    corpus = bucket.put("a.arrow", content := as_arrow(noises(60)))
    mill(tmp_path / "out", jobs=0, corpus=corpus, **bucket.config)
    assert sum(map(len, bucket.ranges)) == len(content)


def test_planning_can_do_with_an_arrow_file_s_headers_and_labels(tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(stored, "_BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(skimming, "_delay", lambda _: 0)
    monkeypatch.setattr(arrow_source, "_LEAST_HOLLOW", 1 << 16)
    corpus = bucket.put("a.arrow", content := as_arrow(noises(60)))
    mill(tmp_path / "out", jobs=0, corpus=corpus, **bucket.config)
    assert sum(map(len, bucket.ranges)) < 0.35 * len(content)


@pytest.mark.parametrize("labels", [pyarrow.string(), pyarrow.dictionary("int32", "string")])
@pytest.mark.parametrize("kind", [pyarrow.binary(), pyarrow.large_binary()])
def test_skipping_an_arrow_file_s_audio_loses_nothing(arrow_table, monkeypatch, labels, kind):
    monkeypatch.setattr(arrow_source, "_LEAST_HOLLOW", 1 << 12)
    cells = [{"bytes": row.audio, "path": row.name} for row in noises(20)]
    cells[7], cells[8]["bytes"], cells[10:15] = None, None, [None] * 5
    texts = [f"{number} " * 999 for number in range(20)]
    audio, file = pyarrow.struct({"bytes": kind, "path": "string"}), io.BytesIO()
    schema = pyarrow.schema({"text": labels, "audio": audio, "speaker": "string"})
    with pyarrow.ipc.new_stream(file, schema) as writer:
        for some in (slice(first, first + 5) for first in range(0, 20, 5)):
            writer.write(pyarrow.record_batch([texts[some], cells[some], texts[some]], schema))
    table = arrow_table(content := file.getvalue())
    assert [(row["text"], row["speaker"]) for row in table.rows.values()] == [(t, t) for t in texts]
    found = [spot and (content[spot[0] :][: spot[1]], spot[2]) for spot in table.spots.values()]
    assert found == [cell and cell["bytes"] and (cell["bytes"], "24000/16000") for cell in cells]


def test_what_skipping_cannot_read_is_read_whole(arrow_table, monkeypatch):
    """Here even a batch's description is taken for a body."""
    whole = arrow_table(content := as_arrow(noises(15)))
    monkeypatch.setattr(arrow_source, "_LEAST_HOLLOW", 99)
    shutil.rmtree(cache.folder())
    assert arrow_table(content)[1:] == whole[1:]


def test_a_label_that_damage_has_moved_into_the_audio_costs_its_batch(arrow_table, monkeypatch):
    monkeypatch.setattr(arrow_source, "_LEAST_HOLLOW", 1 << 16)
    messages = list(pyarrow.ipc.MessageReader.open_stream(content := as_arrow(noises(10))))
    batch = pyarrow.ipc.read_record_batch(messages[2], pyarrow.ipc.read_schema(messages[0]))
    offsets = batch["text"].buffers()[1]
    described = np.array([offsets.address - messages[2].body.address, offsets.size]).tobytes()
    before, _, after = content.rpartition(described)
    table = arrow_table(before + np.array([30_000, offsets.size]).tobytes() + after)
    assert (len(table.rows), "a.arrow is damaged" in str(table.fault)) == (5, True)


def test_an_arrow_file_s_mark_may_be_padded_further(arrow_table):
    content = as_arrow(noises(5), pyarrow.ipc.new_file)
    assert len(arrow_table(content[:8] + bytes(56) + content[8:]).rows) == 5


@pytest.mark.parametrize("new", [pyarrow.ipc.new_stream, pyarrow.ipc.new_file])
@pytest.mark.parametrize("is_legacy", [False, True])
def test_zeros_in_an_arrow_file_s_last_column_are_no_damage(arrow_table, new, is_legacy):
    table, file = pyarrow.table({"audio": [b"x"] * 20, "z": [0] * 20}), io.BytesIO()
    options = pyarrow.ipc.IpcWriteOptions(use_legacy_format=is_legacy)
    with new(file, table.schema, options=options) as writer:
        writer.write_table(table, 10)
    table = arrow_table(file.getvalue())
    assert (len(table.rows), table.fault) == (20, None)


def test_audio_in_views_is_not_taken_for_paths(arrow_table):
    table, file = pyarrow.table({"audio": pyarrow.array([b"x" * 99], "binary_view")}), io.BytesIO()
    with pyarrow.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(CorpusError, match="in views; write it as Parquet"):
        arrow_table(file.getvalue())


def test_a_schema_with_no_length_before_it_is_not_called_damaged(arrow_table):
    with pytest.raises(CorpusError, match="polars; write it as Parquet"):
        arrow_table(b"ARROW1\0\0\4\0\0\0" + bytes(99))


def test_a_compressed_arrow_file_is_refused(arrow_table):
    with pytest.raises(CorpusError, match=r"a\.arrow is compressed"):
        arrow_table(as_arrow(noises(5), compression="zstd"))


def test_a_lasting_fault_in_an_arrow_file_is_no_damage(tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(stored, "_BLOCK_BYTES", 1 << 16)
    corpus = bucket.put("a.arrow", as_arrow(noises(20)))
    bucket.fault = lambda *_: "throttle" if len(bucket.ranges) > 5 else None
    with pytest.raises(OSError, match=r"a\.arrow could not be read"):
        mill(tmp_path / "out", jobs=0, corpus=corpus, **bucket.config)


def test_a_lasting_fault_at_a_zip_s_end_is_no_damage(tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(stored, "_BLOCK_BYTES", 1 << 16)
    content = packing.zipped(tmp_path / "a.zip", beside(noises(9))).read_bytes()
    corpus, refusals = bucket.put("a.zip", content), iter(["refuse"] * 5)
    is_at_end = lambda: bucket.ranges and len(content) - 1 in bucket.ranges[-1]  # noqa: E731
    bucket.fault = lambda *_: next(refusals, None) if is_at_end() else None
    with pytest.raises(OSError, match=r"a\.zip could not be read"):
        mill(tmp_path / "out", corpus=corpus, **bucket.config)
    assert len(mill(tmp_path / "out", corpus=corpus, **bucket.config).cuts()) == 9


def test_parquet_is_downloaded_about_once(tmp_path, bucket):
    """Planning takes the labels and one row group. Each group here is over a request's size."""
    packing.hugging_face(noises(800)).to_parquet(file := tmp_path / "a.parquet", batch_size=100)
    corpus, size = bucket.put("a.parquet", file.read_bytes()), file.stat().st_size
    mill(tmp_path / "out", jobs=0, corpus=corpus, **bucket.config)
    assert sum(map(len, bucket.ranges)) < 0.2 * size
    bucket.ranges.clear()
    output = mill(tmp_path / "out", jobs=1, corpus=corpus, **bucket.config)
    assert output.ran == ["extract"]
    assert 0.99 * size < sum(map(len, bucket.ranges)) < 1.2 * size
    local = packing.by_text(mill(tmp_path / "local", corpus=file, **RAW))
    assert_as_unpacked(mill(output.root, corpus=corpus, **bucket.config), local)


def test_plain_files_and_their_change(tmp_path, bucket, loose, samples, unpacked):
    corpus = upload(bucket, loose)
    bucket.put("data/", b"")  # as a console marks a folder
    assert_as_unpacked(mill(tmp_path / "out", corpus=corpus, **bucket.config), unpacked)
    bucket.put("data/u0.flac", samples[1].audio)
    changed = unpacked | {samples[0].text: unpacked[samples[1].text]}
    assert_as_unpacked(mill(tmp_path / "out", corpus=corpus, **bucket.config), changed)


def test_more_objects_than_a_page_of_the_listing(tmp_path, bucket, samples):
    for number in range(1010):
        bucket.put(f"data/{number:04}.flac", samples[0].audio)
    corpus = f"s3://{bucket.name}/data"
    plan = mill(tmp_path / "all", corpus=corpus, jobs=0, **bucket.config).plan
    assert sum(shard.group.utterances for shard in plan.shards) == 1010
    assert len(bucket.requests) < 10
    last = mill(tmp_path / "last", corpus={"path": corpus, "fraction": 0.1}, **bucket.config)
    assert max(last.cuts()) > "1000"


@pytest.mark.parametrize("name", ["", "/a.tsv"])
def test_more_workers_ask_no_more_of_the_bucket(
    tmp_path, bucket, loose, samples, monkeypatch, name
):
    monkeypatch.setattr(split_table, "_BLOCK_SIZE", 2)
    corpus = upload(bucket, loose) + name
    if name:
        bucket.put(f"data{name}", "\n".join(["path", *(s.name for s in samples)]).encode())
    config = {"corpus": corpus, "output": str(tmp_path / "out"), **bucket.config}
    outcomes = []
    for workers in (1, 2):
        bucket.requests.clear()
        inventory = Planner(load_settings(config), workers).plan.inventory
        outcomes.append((inventory, sorted(bucket.requests)))
    assert outcomes[0] == outcomes[1]


def test_the_workers_read_through_the_tars_and_each_once(tmp_path, bucket, samples, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # the workers are no forks
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "melmill/containers")
    monkeypatch.setattr(remote, "download", here := Mock(wraps=remote.download))
    for sample in samples[:4]:
        content = tar(tmp_path / "a.tar", beside([sample])).read_bytes()
        bucket.put(f"data/{sample.name}.tar", content)
    corpus = f"s3://{bucket.name}/data"
    settings = load_settings({"corpus": corpus, "output": str(tmp_path / "out"), **bucket.config})
    spread = Planner(settings, 2).plan.inventory
    assert (len(bucket.ranges), here.call_count) == (4, 0)
    shutil.rmtree(cache.folder())
    assert (Planner(settings, 1).plan.inventory, here.call_count) == (spread, 4)


def test_a_worker_is_told_what_the_listing_said_of_its_tars(tmp_path, bucket, samples):
    content = tar(tmp_path / "a.tar", beside(samples)).read_bytes()
    urls = [bucket.put(f"data/{number}.tar", content) for number in range(3)]
    config = {"corpus": f"s3://{bucket.name}/data", "output": str(tmp_path), **bucket.config}
    open_storage(load_settings(config))
    buckets.names_in(config["corpus"])
    handful = [(url, files.stored(url)) for url in urls]
    files.forget()
    bucket.requests.clear()
    assert [file.path for file in shipped._at_once(files.stored, handful)] == urls
    assert not bucket.requests


@pytest.mark.parametrize("name", ["webdataset", "parquet"])
def test_a_block_is_told_what_the_listing_said_of_its_container(tmp_path, bucket, samples, name):
    (folder := tmp_path / "corpus").mkdir()
    getattr(packing, name)(folder, samples)
    corpus = upload(bucket, folder)
    settings = load_settings({"corpus": corpus, **bucket.config})
    open_storage(settings)
    blocks = list(read_blocks({"path": corpus}, Reading(lambda _: None, False)))
    files.forget()
    bucket.requests.clear()
    listed = sum(tabulate(settings.corpus["train"], block).listed for block in blocks)
    assert (listed, bucket.requests) == (6, [])


@pytest.mark.parametrize(("cores", "at_once"), [(1, 8), (16, 8), (128, 4), (999, 1)])
def test_a_core_takes_several_objects_but_leaves_some_to_the_others(monkeypatch, cores, at_once):
    monkeypatch.setattr(files, "stored", lambda url: stored.Stored(url, 1, ""))
    reading = Mock(cores=cores, map=lambda _, handfuls: ([len(own)] for own in handfuls))
    urls = [f"s3://corpus/{number}.tar" for number in range(512)]
    assert set(shipped.looked_through(urls, reading)) == {at_once}


def test_a_folder_is_summed_up_once_and_not_for_each_block(tmp_path, bucket, loose, monkeypatch):
    monkeypatch.setattr(split_table, "_BLOCK_SIZE", 2)
    monkeypatch.setattr(buckets, "digest", digest := Mock(wraps=buckets.digest))
    mill(tmp_path / "out", jobs=0, corpus=upload(bucket, loose), **bucket.config)
    assert [len(call.args[0]) for call in digest.call_args_list].count(12) == 1


def test_the_containers_that_braces_name_are_asked_for_together(tmp_path, bucket, samples):
    for number in range(30):
        members = {f"{number}.flac": samples[0].audio}
        bucket.put(f"{number}.tar", tar(tmp_path / "a.tar", members).read_bytes())
    last_is_asked, overlaps = threading.Event(), []

    def hold_up(_, path):
        if path.endswith("/29.tar"):
            last_is_asked.set()
        if path.endswith("/12.tar"):
            overlaps.append(last_is_asked.wait(5))

    bucket.fault, bucket.delay = hold_up, 0.01
    mill(tmp_path / "out", jobs=0, corpus=f"s3://{bucket.name}/{{0..29}}.tar", **bucket.config)
    assert overlaps[0]


def test_one_listing_answers_for_the_tars_of_a_nemo_set(tmp_path, bucket, samples):
    rows = [{"audio_filepath": f"{n}.flac", "text": "a", "shard_id": n} for n in range(20)]
    bucket.put("set/tarred_audio_manifest.json", json_lines(*rows).encode())
    for number in range(20):
        members = {f"{number}.flac": samples[0].audio}
        bucket.put(f"set/audio_{number}.tar", tar(tmp_path / "a.tar", members).read_bytes())
    corpus = f"s3://{bucket.name}/set/audio_{{0..19}}.tar"
    mill(tmp_path / "out", jobs=0, corpus=corpus, **bucket.config)
    assert [method for method, _ in bucket.requests].count("HEAD") < 10


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"anon": True},
        {"key": "c", "secret": "d", "token": "e"},
        {"username": "c", "password": "d", "client_kwargs": None},
        {"config_kwargs": {"connector_args": {"keepalive_timeout": 5}}},
        {"profile": "other"},
        {"requester_pays": True},
        {"s3_additional_kwargs": {"ExpectedBucketOwner": "123456789012", "ACL": "private"}},
        {"client_kwargs": {"region_name": "eu-west-2"}, "config_kwargs": {"user_agent": "mill"}},
    ],
)
@pytest.mark.parametrize("of_fsspec", [False, True])
def test_a_download_is_asked_for_as_s3fs_would(tmp_path, bucket, monkeypatch, more, of_fsspec):
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.config["storage_options"]["endpoint_url"] + "/no")
    remote._made.cache_clear()
    (keys := tmp_path / "keys").write_text("[other]\naws_access_key_id=a\naws_secret_access_key=b")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(keys))
    url = bucket.put("é +%20#.flac", bytes(range(100)), public=True)
    options = bucket.config["storage_options"] | more
    monkeypatch.setitem(fsspec.config.conf, "s3", options if of_fsspec else {})
    remote.allow([url], {} if of_fsspec else options)
    size, version = remote.ask(url)
    found, asked = [], []
    for download in (
        lambda: remote.download(url, version, 7, size),
        lambda: s3fs.S3FileSystem(**options).cat_file(url, start=7, end=size),
    ):
        found.append(download())
        headers = {name: text for name, text in bucket.latest.items() if name.startswith("HTTP_")}
        headers["HTTP_AUTHORIZATION"] = headers.get("HTTP_AUTHORIZATION", "").partition(",")[0]
        headers["HTTP_USER_AGENT"] = headers["HTTP_USER_AGENT"].startswith("mill")
        asked.append({n: text for n, text in headers.items() if not re.search(_VARYING, n)})
    assert found == [bytes(range(7, 100))] * 2
    assert asked[0] == asked[1]


def test_passing_faults_are_retried(tmp_path, bucket, samples, unpacked):
    corpus = bucket.put("a.tar", tar(tmp_path / "a.tar", beside(samples)).read_bytes())
    faults = itertools.cycle(["throttle", "drop", "refuse", None, None])
    bucket.fault = lambda *_: next(faults)
    output = mill(tmp_path / "out", corpus=corpus, **bucket.config)
    assert_as_unpacked(output, unpacked)


@pytest.mark.parametrize("fault", ["throttle", "drop", "refuse"])
def test_a_lasting_fault_fails_the_job_and_rejects_nothing(
    tmp_path, bucket, loose, unpacked, fault
):
    config = {"corpus": upload(bucket, loose), "max_rejected": 1, **bucket.config}
    bucket.fault = lambda _, path: fault if path.endswith("u3.flac") else None
    with pytest.raises((MelmillError, OSError), match=r"u3\.flac could not be read") as raised:
        mill(tmp_path / "out", **config)
    assert "dummy" not in str(raised.value)
    bucket.fault = lambda *_: None
    assert_as_unpacked(output := mill(tmp_path / "out", **config), unpacked)
    assert not rejections(output)


@pytest.mark.parametrize("asked", ["listing", "download"])
def test_a_key_from_a_file_is_not_repeated(tmp_path, bucket, monkeypatch, asked):
    lines = ["[default]"]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
        lines.append(f"{name}={ENVIRONMENT[name]}")
    (tmp_path / "keys").write_text("\n".join(lines))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    remote.allow([url := bucket.put("a", b"a")], bucket.config["storage_options"])
    bucket.fault = lambda *_: "refuse"
    with pytest.raises(OSError, match="AccessDenied") as raised:
        remote.objects_under(url) if asked == "listing" else remote.download(url, "", 0, 1)
    assert "dummy" not in str(raised.value)


def test_a_listing_cannot_lead_elsewhere(tmp_path, bucket):
    for url in (
        f"s3://{bucket.name}/other/a.flac",
        f"{bucket.config['storage_options']['endpoint_url']}/a.flac",
    ):
        corpus = bucket.put("data/a.jsonl", json_lines({"path": url}).encode())
        with pytest.raises(CorpusError, match="under no URL that the config names"):
            mill(tmp_path / "out", corpus=corpus, **bucket.config)
    assert not [path for _, path in bucket.requests if "a.flac" in path]


@pytest.mark.parametrize(
    "config",
    [
        {"corpus": "s3://me:hunter2@bucket/a.tar"},
        {"corpus": "s3://bucket/a.tar?signature=hunter2"},
        {"storage_options": {"client_kwargs": {"aws_secret_access_key": "hunter2"}}},
    ],
)
def test_keys_in_the_config_are_refused_and_not_repeated(config):
    with pytest.raises(ConfigError, match="Keys belong in the environment") as raised:
        load_settings(config)
    assert "hunter2" not in str(raised.value)


def test_the_workflow_leaves_no_key_anywhere(tmp_path, bucket, samples, unpacked):
    (shards := tmp_path / "shards").mkdir()
    source = packing.webdataset(shards, samples)
    source["path"] = source["path"].replace(str(shards), upload(bucket, shards))
    output = snakemake(tmp_path, {"corpus": source, **bucket.config})
    assert_as_unpacked(output, unpacked)
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"dummy-" in content for content in [output.said.encode(), *written])
