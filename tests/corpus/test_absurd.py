"""Rows and headers that claim what no recording has."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

from melmill.audio.estimate import estimate_seconds
from melmill.errors import CorpusError
from tests.audio.files import patch, write
from tests.capped import capped
from tests.corpus.listing import json_lines, read, refusal, save
from tests.harness import mill

NOISE = np.random.default_rng(0).integers(-3000, 3000, 48000, np.int16)


def recording(name, duration, **fields):
    sources = [{"type": "file", "channels": [0], "source": "a.wav"}]
    return {"id": name, "sources": sources, "sampling_rate": 16000, "duration": duration} | fields


def spans(start, end):
    """In each format, a sound span and then this one. The first file is the one to blame."""
    times = [("a", 0, 1), ("b", start, end)]
    rows = [{"id": name, "start": a, "duration": b} for name, a, b in times]
    cut = {"type": "MonoCut", "channel": 0, "recording": recording("r", 3)}
    return {
        "csv": {"t.csv": f"path,start,end\na.wav,{start},{end}\n"},
        "nemo": {"t.jsonl": json_lines(*({"audio_filepath": "a.wav"} | row for row in rows))},
        "cuts": {"t.jsonl": json_lines(*(cut | row for row in rows))},
        "kaldi": {"segments": f"a r 0 1\nb r {start} {end}\n", "wav.scp": "r a.wav\n"},
    }


def wholes(duration):
    """The same for the duration of a whole recording."""
    rows = [
        {"audio_filepath": "a.wav", "id": n, "duration": d}
        for n, d in zip("ab", (3, duration), strict=True)
    ]
    return {
        "csv": {"t.csv": f"path,duration\na.wav,{duration}\n"},
        "nemo": {"t.jsonl": json_lines(*rows)},
        "cuts": {"t.jsonl": json_lines(recording("a", 3), recording("b", duration))},
        "kaldi": {"utt2dur": f"a 3\nb {duration}\n", "wav.scp": "b a.wav\na a.wav\n"},
    }


def refused(folder, files):
    write(folder / "a.wav", NOISE)
    blamed = save(folder, files)
    message = refusal(folder if "wav.scp" in files else blamed)
    assert message.startswith(f"{blamed} line 2: ")
    return message


FORMATS = pytest.mark.parametrize("form", ["csv", "nemo", "cuts", "kaldi"])
ABSURD = [
    (1e12, "limit of 200 hours|lasts 3 s"),
    (1e306, "limit of 200 hours|lasts 3 s"),
    (float("inf"), "must be a number"),
    (float("nan"), "must be a number"),
    (48000, r"a.wav lasts 3 s \(48000 samples\); give times in seconds, not in samples"),
    (3000, "lasts 3 s .* or milliseconds"),
]


@FORMATS
@pytest.mark.parametrize(("value", "message"), ABSURD)
def test_an_absurd_end_or_duration_is_refused_by_line(tmp_path, form, value, message):
    if value != value and form == "csv":  # pandas writes an empty cell so
        (utterance,) = read(save(tmp_path, wholes(value)[form]))
        assert utterance.declared is None
        return
    for files in wholes(value)[form], spans(0, value)[form]:
        assert re.search(message, refused(tmp_path, files))


@FORMATS
def test_an_absurd_start_is_refused_by_line(tmp_path, form):
    assert "1e+306 s, beyond the limit of 200 hours" in refused(tmp_path, spans(1e306, 1e306)[form])


@FORMATS
def test_the_limit_holds_where_the_audio_is_missing(tmp_path, form):
    files = wholes(1e12)[form]
    blamed = save(tmp_path, files)
    message = refusal(tmp_path if form == "kaldi" else blamed)
    assert f"{blamed} line 2: " in message
    assert "limit of 200 hours" in message


@pytest.mark.parametrize(("value", "message"), ABSURD)
def test_an_absurd_supervision_is_refused(tmp_path, value, message):
    write(tmp_path / "a.wav", NOISE)
    supervision = {"id": "s", "recording_id": "r", "start": 0, "duration": value}
    files = {"recordings": recording("r", 3), "supervisions": supervision}
    source = {key: save(tmp_path, {key: json_lines(entry)}) for key, entry in files.items()}
    assert re.search(f"line 1: .*supervision.*({message})", refusal(source))


@pytest.mark.parametrize(
    ("name", "arguments", "times"),
    [
        ("Speed", {"factor": 1e-9}, 1),
        ("Speed", {"factor": 4}, 2),
        ("Volume", {"factor": 1e30}, 1),
        ("Resample", {"target_sampling_rate": 1e12}, 1),
    ],
)
def test_an_absurd_transform_is_refused(tmp_path, name, arguments, times):
    transforms = [{"name": name, "kwargs": arguments}] * times
    entries = recording("a", 3), recording("b", 3, transforms=transforms)
    assert f"of {name} comes to" in refused(tmp_path, {"t.jsonl": json_lines(*entries)})


def test_an_absurd_channel_is_refused(tmp_path):
    assert "below 256" in refused(tmp_path, {"t.csv": f"path,channel\na.wav,{'9' * 400}\n"})


def test_long_claims_stand_where_the_audio_bears_them_out(tmp_path):
    write(tmp_path / "silence.flac", np.zeros(4_000_000, np.int16), 1000)
    write(tmp_path / "a.wav", NOISE)
    table = "path,duration\nsilence.flac,4000\nmissing.wav,48000\na.wav,999\n"
    assert [u.declared for u in read(save(tmp_path, {"t.csv": table}))] == [4000, 48000, 999]
    assert estimate_seconds(str(tmp_path / "silence.flac")) == 4000


def run_on_absurdities(folder):
    folder = Path(folder)
    (audio := folder / "audio").mkdir()
    write(audio / "good.wav", NOISE)
    for hours in 199, 1000:
        path = write(audio / f"h{hours}.flac", NOISE)
        packed = int.from_bytes(path.read_bytes()[18:26]) >> 36 << 36 | hours * 3600 * 16000
        patch(path, 18, packed.to_bytes(8))
    patch(write(audio / "byte-rate.wav", NOISE), 28, (1).to_bytes(4, "little"))
    for window, cuts in (None, 2), (1, 6):
        corpus = {"path": audio, "window": window}
        output = mill(folder / f"out-{window}", corpus=corpus, max_rejected=1)
        assert sum(shard.group.seconds for shard in output.plan.shards) == 6
        assert len(output.cuts()) == cuts
        with (output.root / "report/rejected.tsv").open() as file:
            reasons = {row["id"]: row["reason"] for row in csv.DictReader(file, delimiter="\t")}
        assert reasons == {"h199": "truncated", "h1000": "beyond_limits"}

    for end, message in (1e12, "t.csv line 2: the end is 1e"), (7e5, "'b' .* 23,333,334 windows"):
        table = save(folder, {"t.csv": f"id,path,start,end\nb,missing.wav,0,{end}\n"})
        with pytest.raises(CorpusError, match=message):
            mill(folder / "out", corpus={"path": table, "window": 0.03})


def test_a_bad_header_costs_one_utterance_and_no_window_hangs(tmp_path):
    capped(run_on_absurdities, tmp_path)
