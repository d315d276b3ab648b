"""The manifests are written by Lhotse, and Lhotse says what they mean."""

import numpy as np
import pytest
import soundfile
from lhotse import AudioSource, CutSet, MonoCut, Recording, RecordingSet, SupervisionSet
from lhotse import SupervisionSegment as Segment
from lhotse.dataset import K2SpeechRecognitionDataset, OnTheFlyFeatures
from lhotse.features import Fbank
from lhotse.supervision import AlignmentItem
from lhotse.utils import fastcopy

from melmill import audio as decoding
from melmill.audio.lengths import to_samples
from melmill.corpus import one_per_supervision
from tests.corpus.listing import json_lines, read, refusal, save


@pytest.fixture
def mono(demo):
    return Recording.from_file(demo / "audio/train/austen-0870.flac", "r")


@pytest.fixture
def three(tmp_path, mono):
    """Channels 0 and 1 in one file, and channel 2 in another."""
    speech = mono.load_audio()[0]
    soundfile.write(tmp_path / "pair.wav", np.stack([speech[::-1], speech / 2], 1), 16000)
    pair = AudioSource("file", [0, 1], str(tmp_path / "pair.wav"))
    return fastcopy(mono, sources=[pair, fastcopy(mono.sources[0], channels=[2])], channel_ids=None)


def cuts_file(tmp_path, *cuts, name="cuts.jsonl.gz"):
    CutSet.from_cuts(cuts).to_file(tmp_path / name)
    return tmp_path / name


def pair_of_files(tmp_path, recordings, supervisions):
    RecordingSet.from_recordings(recordings).to_file(tmp_path / "r.jsonl.gz")
    SupervisionSet.from_segments(supervisions).to_file(tmp_path / "s.jsonl")
    return {"recordings": tmp_path / "r.jsonl.gz", "supervisions": tmp_path / "s.jsonl"}


def samples(u):
    start = to_samples(u.start, 16000)
    stop = 10**9 if u.duration is None else start + to_samples(u.duration, 16000)
    with decoding.Recording(u.audio) as recording:
        return recording.read(u.channel, start, stop) / 32768


@pytest.mark.parametrize("name", ["c.jsonl", "c.jsonl.gz", "c.json", "c.json.gz", "c.yaml"])
def test_a_cut_keeps_everything(tmp_path, mono, name):
    labels = {"text": "café", "speaker": "007", "language": "no", "gender": "m", "custom": {"a": 1}}
    aligned = {"word": [AlignmentItem("café", 1.5, 0.25)]}
    segment = Segment("s", "r", 0.5, 1.0, alignment=aligned, **labels)
    cut = MonoCut("007", 1.0, 2.5, 0, [segment], recording=mono, custom={"origin": ["x"]})
    if name == "c.yaml":  # Lhotse cannot write alignments as YAML
        segment.alignment = None
    [u] = read(cuts_file(tmp_path, cut, name=name))
    assert (u.id, u.recording_id, u.speaker, u.custom) == ("007", "r", "007", {"origin": ["x"]})
    assert Segment.from_dict(u.supervisions[0] | {"recording_id": "r"}) == segment
    assert np.array_equal(samples(u), cut.load_audio()[0])


@pytest.mark.parametrize("sources", [2, {"a": 1}, [], ["a"]])
def test_a_custom_field_may_look_like_a_recording(tmp_path, mono, sources):
    custom = {"origin": {"sampling_rate": 48000, "sources": sources}}
    CutSet([fastcopy(mono.to_cut(), custom=custom)]).to_file(path := tmp_path / "cuts.jsonl")
    assert [utterance.custom for utterance in read(path)] == [custom]


def test_a_whole_recording_follows_the_decoded_length(tmp_path, mono):
    cut = fastcopy(mono, duration=7.0, num_samples=112_000).to_cut()
    cut.supervisions = [Segment("s", "r", 0, 7.0, text="x")]
    [whole] = read(cuts_file(tmp_path, cut))
    [trimmed] = one_per_supervision(whole)
    assert (whole.duration, whole.declared, trimmed.duration) == (None, 7.0, None)


def test_transforms(tmp_path, mono):
    cut = MonoCut("c", 1.0, 2.0, 0, recording=mono)
    cut = cut.resample(8000).perturb_speed(0.9).perturb_volume(0.5)
    [u] = read(cuts_file(tmp_path, cut))
    assert u.transforms == [("resample", 8000), ("speed", 0.9), ("volume", 0.5)]
    assert (u.id, u.start, u.duration) == (cut.id, cut.start, cut.duration)


@pytest.mark.parametrize("channel", [0, 1, 2])
def test_channels_across_sources(tmp_path, three, channel):
    cut = MonoCut("c", 1.0, 2.0, channel, recording=three)
    [u] = read(cuts_file(tmp_path, cut))
    assert np.array_equal(samples(u), cut.load_audio()[0])
    assert (u.channel if u.channel_id is None else u.channel_id) == channel


def test_a_multi_cut_takes_its_supervisions_channel_or_the_configured_one(tmp_path, three):
    stereo = Recording.from_file(tmp_path / "pair.wav", "r").to_cut()
    cuts = [
        fastcopy(stereo, id=f"c{n}", supervisions=[Segment(f"s{n}", "r", 0, 1, channel)])
        for n, channel in enumerate([1, [0, 1]])
    ]
    utterances = read(cuts_file(tmp_path, *cuts, stereo))
    assert [(u.id, u.channel) for u in utterances] == [("c0", 1), ("c1", None), ("r", None)]


def test_one_per_supervision_equals_trimming(tmp_path, mono, three):
    recordings = [fastcopy(three, id="m"), mono, fastcopy(mono, id="quiet")]
    spans = [("r", 3.3, 2, 0), ("m", 0, 7.1, 2), ("r", 0.25, 4, 0), ("m", 1, 2, 1), ("m", 2, 1, 2)]
    segments = [
        Segment(f"s{n}", *span, text=f"t{n}", speaker=f"p{n}") for n, span in enumerate(spans)
    ]
    source = pair_of_files(tmp_path, recordings, segments)
    assert [(u.id, [s["id"] for s in u.supervisions]) for u in read(source)] == [
        ("m-1", ["s3"]),
        ("m-2", ["s1", "s4"]),
        ("r", ["s0", "s2"]),
        ("quiet", []),
    ]
    cuts = CutSet.from_manifests(RecordingSet(recordings), SupervisionSet(segments))
    trimmed = list(cuts.trim_to_supervisions(keep_overlapping=False))
    expected = {cut.supervisions[0].id: cut for cut in trimmed}
    for listed in (source, cuts_file(tmp_path, *cuts)):
        ours = {part.id: part for u in read(listed) for part in one_per_supervision(u)}
        assert ours.keys() == expected.keys()
        for name, cut in expected.items():
            u, [segment] = ours[name], cut.supervisions
            assert np.array_equal(samples(u), cut.load_audio()[0])
            assert (u.recording_id, u.speaker) == (cut.recording_id, segment.speaker)
            assert u.supervisions == [{"id": name, "text": segment.text, "speaker": u.speaker}]


def test_recordings_alone(tmp_path, mono):
    source = pair_of_files(tmp_path, [mono], [])
    [u] = read(source["recordings"])
    assert [u] == read({"recordings": source["recordings"]}) == read(source)
    assert (u.id, u.duration, u.supervisions) == ("r", None, [])


def test_supervisions_need_their_recordings(tmp_path, mono):
    source = pair_of_files(tmp_path, [mono], [Segment("a", "r", 0, 1), Segment("b", "x", 0, 1)])
    assert "s.jsonl line 2: the recording 'x'" in refusal(source)
    assert "{recordings:" in refusal(source["supervisions"])


def test_commands_need_permission(tmp_path, mono):
    piped = fastcopy(mono, sources=[AudioSource("command", [0], f"cat {mono.sources[0].source}")])
    path = cuts_file(tmp_path, piped.to_cut())
    assert "allow_commands" in refusal(path)
    assert np.array_equal(samples(read(path, allow_commands=True)[0]), mono.load_audio()[0])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda cut: cut.pad(duration=10).to_dict(), "MixedCut"),
        (lambda cut: cut.pad(duration=10).tracks[1].cut.to_dict(), "PaddingCut"),
        (lambda cut: cut.perturb_tempo(1.1).to_dict(), "Tempo"),
        (lambda cut: cut.to_dict() | {"recording": None}, "no recording"),
        (lambda cut: cut.to_dict() | {"channel": 3}, "no channel 3"),
        (lambda cut: cut.to_dict() | {"id": 7}, "in quotes"),
        (lambda cut: cut.to_dict() | {"supervisions": [{"id": "s"}]}, "lacks the field 'start'"),
        (
            lambda cut: fastcopy(cut, supervisions=[Segment("s", "r", 0, 1, 1)]).to_dict(),
            "is on channel [1]",
        ),
        *(
            (lambda cut, kind=kind: with_source(cut, kind), f"type '{kind}'")
            for kind in ("memory", "shar")
        ),
    ],
)
def test_what_cannot_be_honoured_is_named(tmp_path, mono, change, words):
    lines = json_lines(mono.to_cut().to_dict(), change(mono.to_cut()))
    message = refusal(save(tmp_path, {"c.jsonl": lines}))
    assert "c.jsonl line 2: " in message
    assert words in message


def with_source(cut, kind):
    entry = cut.to_dict()
    entry["recording"]["sources"][0]["type"] = kind
    return entry


def test_lhotse_can_batch_an_utterance_without_text(tmp_path, mono):
    [u] = read(save(tmp_path, {"m.csv": f"path\n{mono.sources[0].source}\n"}))
    cut = mono.to_cut()
    cut.supervisions = [Segment("s", "r", 0, cut.duration, **u.supervisions[0])]
    dataset = K2SpeechRecognitionDataset(input_strategy=OnTheFlyFeatures(Fbank()))
    assert dataset[CutSet.from_cuts([cut])]["supervisions"]["text"] == [""]
