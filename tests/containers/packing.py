"""Packs samples as corpora are shipped, with the real writers where those install."""

import csv
import io
import tarfile
import zipfile
from typing import NamedTuple

import numpy as np

from tests.corpus.listing import json_lines

RAW = {"cmvn": {"mode": "none"}, "validation": {"samples": 2}}


class Sample(NamedTuple):
    key: str
    suffix: str
    audio: bytes
    text: str

    @property
    def name(self):
        return f"{self.key}.{self.suffix}"


def by_text(output):
    features = output.features()
    return {cut["supervisions"][0]["text"]: features[name] for name, cut in output.cuts().items()}


def assert_as_unpacked(output, unpacked):
    np.testing.assert_equal(by_text(output), unpacked)
    assert output.report["verdict"] != "fail"


def rejections(output):
    with (output.root / "report/rejected.tsv").open(newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file, dialect="excel-tab")}


def tar(path, members):
    with tarfile.open(path, "w:gz" if path.suffix in (".gz", ".tgz") else "w") as archive:
        for name, content in members.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def beside(samples, folder=""):
    """Each text before its audio, as WeNet has it."""
    pairs = ([(f"{s.key}.txt", s.text.encode()), (s.name, s.audio)] for s in samples)
    return {folder + name: content for pair in pairs for name, content in pair}


def webdataset(folder, samples):
    from webdataset import ShardWriter

    with ShardWriter(f"{folder}/%03d.tar", maxcount=4, verbose=0) as writer:
        for s in samples:
            labels = {"said": {"words": s.text}, "speaker": "a"}
            writer.write({"__key__": s.key, s.suffix: s.audio, "json": labels})
    return {"path": f"{folder}/{{000..001}}.tar", "columns": {"text": "said.words"}}


def wenet(folder, samples):
    shards = [tar(folder / f"shards_{n}.tar", beside(samples[n::2])) for n in range(2)]
    (folder / "data.list").write_text("".join(f"{shard}\n" for shard in shards))
    return folder / "data.list"


def nemo(folder, samples):
    """The rows keep the extension from before transcoding."""
    for n in range(2):
        tar(folder / f"audio_{n}.tar", {f"_data_{s.name}": s.audio for s in samples[n::2]})
    rows = [
        {"audio_filepath": f"_data_{s.key}.wav", "shard_id": n % 2, "text": s.text, "duration": 9}
        for n, s in enumerate(samples)
    ]
    (folder / "tarred_audio_manifest.json").write_text(json_lines(*rows))
    return f"{folder}/audio__OP_0..1_CL_.tar"


def reaching_in(folder, samples):
    tar(folder / "a.tar", {f"clips/{s.name}": s.audio for s in samples})
    rows = [{"path": f"a.tar/clips/{s.name}", "text": s.text} for s in reversed(samples)]
    (folder / "a.jsonl").write_text(json_lines(*rows))
    return folder / "a.jsonl"


def librispeech(folder, samples):
    chapter = "LibriSpeech/dev/1/2/1-2"
    texts = "".join(f"1-2-{s.key} {s.text}\n" for s in samples).encode()
    members = {f"{chapter}-{s.name}": s.audio for s in samples}
    return tar(folder / "dev.tar.gz", members | {f"{chapter}.trans.txt": texts})


def common_voice(folder, samples):
    rows = "".join(f"a\t{s.name}\t{s.text}\n" for s in samples)
    table = {"cv/en/train.tsv": f"client_id\tpath\tsentence\n{rows}".encode()}
    return zipped(folder / "cv.zip", table | {f"cv/en/clips/{s.name}": s.audio for s in samples})


def hugging_face(samples, place=None):
    """With embedded audio, or with paths into `place`. `cast` would want torchcodec."""
    import datasets
    import pyarrow as pa

    files = [{"bytes": s.audio, "path": s.name} for s in samples]
    if place:
        files = [{"bytes": None, "path": str(place / s.name)} for s in samples]
    features = datasets.Features(audio=datasets.Audio(), text=datasets.Value("string"))
    table = pa.table({"audio": files, "text": [s.text for s in samples]}, features.arrow_schema)
    return datasets.Dataset(table)


def parquet(folder, samples):
    for n, some in enumerate((samples[:5], samples[5:])):
        hugging_face(some).to_parquet(folder / f"train-{n}.parquet", batch_size=2)
    return f"{folder}/*.parquet"


def parquet_of_paths(folder, samples):
    for s in samples:
        (folder / s.name).write_bytes(s.audio)
    hugging_face(samples, folder).to_parquet(folder / "a.parquet")
    return folder / "a.parquet"


def arrow(folder, samples):
    hugging_face(samples).save_to_disk(folder / "saved")
    return folder / "saved"


def ark(folder, samples):
    """WAV as Kaldi stores it, and the others as ESPnet does."""
    content, lines = b"", []
    for s in samples:
        content += f"{s.key} ".encode()
        lines.append(f"{s.key} {folder}/wav.ark:{len(content)}\n")
        content += (b"AUDIO\3" + len(s.audio).to_bytes(3, "little")) * (s.suffix != "wav") + s.audio
    (folder / "wav.ark").write_bytes(content)
    (folder / "wav.scp").write_text("".join(lines))
    (folder / "text").write_text("".join(f"{s.key} {s.text}\n" for s in samples))
    return folder


def fairseq(folder, samples):
    content = zipped(folder / "x.zip", {s.name: s.audio for s in samples}, 0).read_bytes()
    places = (f"x.zip:{content.index(s.audio)}:{len(s.audio)}" for s in samples)
    rows = [f"{s.key}\t{at}\t1\t{s.text}\n" for s, at in zip(samples, places, strict=True)]
    (folder / "train.tsv").write_text("id\taudio\tn_frames\ttgt_text\n" + "".join(rows))
    return folder / "train.tsv"
