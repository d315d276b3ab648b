"""What Lhotse's cuts mean on the way in, and what Lhotse can do with ours."""

import json
import shutil

import lhotse
import numpy as np
import pytest
import soundfile
import torch
import torchaudio
from lhotse import CutSet, MonoCut, Recording, SupervisionSegment
from lhotse.dataset import CutMix, GlobalMVN, K2SpeechRecognitionDataset
from lhotse.features.whisper_fbank import log_mel_spectrogram

from melmill.errors import CorpusError, MelmillError
from melmill.features.backends.reference.tolerance import features_with_allowance
from melmill.features.types import feature_type
from tests.features.checks import assert_within
from tests.harness import Output, mill
from tests.recipes.material import assert_features_of, assert_same_cut, load

NO_CMVN = {"mode": "none"}
TRANSFORMS = {
    "plain": lambda cut: cut,
    "slow": lambda cut: cut.perturb_speed(0.9),
    "all but the same speed": lambda cut: cut.perturb_speed(1.00002),
    "quiet": lambda cut: cut.perturb_volume(0.3),
    "loud": lambda cut: cut.perturb_volume(8),
    "telephone": lambda cut: cut.resample(8000),
    "all": lambda cut: cut.perturb_speed(1.1).perturb_volume(2).resample(24000),
}


def segment(path, start=0.0, duration=None):
    recording = Recording.from_file(path)
    duration = duration or recording.duration
    said = SupervisionSegment("s", recording.id, 0, duration, text="é", custom={"age": 7})
    return MonoCut("a", start, duration, 0, [said], recording=recording, custom={"k": [1]})


@pytest.fixture(scope="module")
def transformed(test_audio, librispeech, tmp_path_factory):
    """Whole and in part, at 16, 44.1 and 8 kHz, through every transform."""
    speech = test_audio / "speech"
    files = [librispeech[0], speech / "vctk/p360_001_mic1.flac", speech / "fsdd/6_jackson_0.wav"]
    cuts = CutSet.from_cuts(
        transform(segment(file, *span)).with_id(f"{file.stem} {span} {name}")
        for file in files
        for span in ((), (0.2503, 0.50125))
        for name, transform in TRANSFORMS.items()
    )
    cuts.to_file(path := tmp_path_factory.mktemp("transformed") / "cuts.jsonl")
    return cuts, path


def test_transforms_give_the_features_of_load_audio(transformed, tmp_path):
    cuts, path = transformed
    output = mill(tmp_path, corpus={"path": path, "speeds": [1, 1.1]}, cmvn=NO_CMVN)
    ours = load(output.manifest())
    cuts = cuts.resample(16000)
    errors = []
    for theirs in cuts + cuts.perturb_speed(1.1):
        mine = ours[theirs.id]
        assert_same_cut(mine, theirs)
        assert mine.custom == theirs.custom
        expected = lhotse.Fbank().extract(theirs.load_audio(), 16000)
        errors.append((np.abs(mine.load_features() - expected).max(), theirs.id))
    # Lhotse rounds its resampler's phase to float32, which shows in the weakest bins.
    assert max(errors)[0] < 0.05, sorted(errors)[-8:]
    assert np.median([error for error, _ in errors]) < 2e-3


def test_snipped_cuts_are_valid_and_begin_with_their_audio(transformed, tmp_path):
    cuts, path = transformed
    output = mill(tmp_path, corpus=path, features={"snip_edges": True})
    ours = load(output.manifest("normalized"))
    assert len(K2SpeechRecognitionDataset()[ours]["inputs"]) == len(cuts)
    for theirs in cuts.resample(16000):
        mine = ours[theirs.id]
        assert mine.num_frames == 1 + (theirs.num_samples - 400) // 160
        heard = mine.load_audio()[:, :-32]  # before the resampler notices the end
        assert_within(heard, theirs.load_audio()[:, : heard.shape[1]], 1e-6)


def test_windows_keep_supervisions_as_lhotse_does(librispeech, tmp_path):
    cut = segment(librispeech[-1], 0.5, 4.4)
    spans = [(0, 0.5), (0.7, 0.6), (1.4, 0.604), (2.2, 2.2)]
    cut.supervisions = [
        SupervisionSegment(f"s{at}", cut.recording_id, *span) for at, span in enumerate(spans)
    ]
    CutSet([cut]).to_file(tmp_path / "cuts.jsonl")
    source = {"path": tmp_path / "cuts.jsonl", "window": 1, "speeds": [0.9]}
    ours = load(mill(tmp_path / "out", corpus=source, cmvn=NO_CMVN).manifest())
    windows = cut.cut_into_windows(1).perturb_speed(0.9).to_eager()
    assert list(ours.ids) == list(windows.ids)
    for mine, theirs in zip(ours, windows, strict=True):
        assert_same_cut(mine, theirs)
        assert_features_of(theirs.load_audio(), mine)


def test_filters_are_counted_apart_and_act_before_speed(librispeech, tmp_path):
    samples = soundfile.read(librispeech[-1])[0]
    for seconds in (0.9, 1, 2, 2.1):
        soundfile.write(tmp_path / f"{seconds}.wav", samples[: round(seconds * 16000)], 16000)
    (tmp_path / "broken.wav").write_text("no audio")
    source = {"path": tmp_path, "min_duration": 1, "max_duration": 2, "speeds": [0.9, 1.1]}
    output = mill(tmp_path / ".out", corpus=source, cmvn=NO_CMVN, max_rejected=0.5)
    assert sorted(output.cuts()) == ["1_sp0.9", "1_sp1.1", "2_sp0.9", "2_sp1.1"]
    counts = output.report["splits"]["train"]
    assert (counts["input"], counts["rejected"], counts["filtered"]) == (10, 2, 4)
    assert counts["filtered_by_reason"] == {"min_duration": 2, "max_duration": 2}


def test_a_recording_without_supervisions_is_counted_as_filtered(librispeech, tmp_path):
    silent = segment(librispeech[0]).drop_supervisions().with_id("b")
    CutSet([segment(librispeech[-1]), silent]).to_file(tmp_path / "cuts.jsonl")
    source = {"path": tmp_path / "cuts.jsonl", "per_supervision": True}
    output = mill(tmp_path / "out", corpus=source, cmvn=NO_CMVN)
    assert list(output.cuts()) == ["s"]
    assert output.report["splits"]["train"]["filtered_by_reason"] == {"no_supervision": 1}


def test_a_nemo_duration_crops_unless_it_is_a_rounding(librispeech, tmp_path):
    whole = Recording.from_file(librispeech[-1])
    durations = {"cropped": 1.5, "rounded": whole.duration - 0.3}
    with (tmp_path / "nemo.jsonl").open("w") as file:
        for name, duration in durations.items():
            shutil.copy(librispeech[-1], tmp_path / f"{name}.flac")
            print(json.dumps({"audio_filepath": f"{name}.flac", "duration": duration}), file=file)
    cuts = load(mill(tmp_path / "out", corpus=tmp_path / "nemo.jsonl", cmvn=NO_CMVN).manifest())
    assert [cut.num_samples for cut in cuts] == [24000, whole.num_samples]


def test_a_shuffled_manifest_follows_its_seed_and_refuses_an_id_twice(demo, tmp_path):
    corpus = {"train": demo / "audio/train", "dev": demo / "audio/dev", "again": demo / "audio/dev"}
    config = {"corpus": corpus, "cmvn": NO_CMVN, "shuffled": {"all": ["train", "dev"]}}
    first = list(mill(tmp_path, **config).cuts("raw", "all"))
    reseeded = mill(tmp_path, **config, shuffle_seed=1)
    assert "extract" not in reseeded.ran
    assert list(reseeded.cuts("raw", "all")) != first
    assert list(mill(tmp_path, **config).cuts("raw", "all")) == first
    with pytest.raises(CorpusError, match=r"'dev' and 'again', which have 3 ids in common, such"):
        mill(tmp_path, **config | {"shuffled": {"all": list(corpus)}})


@pytest.mark.parametrize("bins", [80, 128])
def test_whisper(librispeech, tmp_path, bins):
    # WhisperFbank calls this function with librosa's filters, which torchaudio also builds.
    bank = torchaudio.functional.melscale_fbanks(201, 0, 8000, bins, 16000, "slaney", "slaney").T
    spans = [(), (0.1, 1.0049), (0.1, 1.005)]  # the last ends in Lhotse's row of zeros
    cuts = [segment(librispeech[at], *span).with_id(f"{at}") for at, span in enumerate(spans)]
    CutSet(cuts).to_file(tmp_path / "cuts.jsonl")
    features = {"type": "whisper", "num_mel_bins": bins}
    output = mill(tmp_path / "out", corpus=tmp_path / "cuts.jsonl", features=features, cmvn=NO_CMVN)
    for cut, ours in zip(cuts, load(output.manifest()), strict=True):
        audio = cut.load_audio()[0]
        theirs = log_mel_spectrogram(audio, bank, bins, window=torch.hann_window(400)).numpy()
        allowance = features_with_allowance(audio, feature_type(**features))[1]
        assert_within(ours.load_features(), theirs, 2 * allowance)
        assert ours.features_type == lhotse.WhisperFbank.name


@pytest.fixture(scope="module")
def output(demo, tmp_path_factory):
    noise = tmp_path_factory.mktemp("noise")
    shutil.copy(demo / "audio/dev/cards-005.wav", noise)
    corpus = {"train": demo / "audio/train", "noise": {"path": noise, "window": 1}}
    cmvn = {"mode": "global", "norm_vars": True}
    return mill(tmp_path_factory.mktemp("output"), corpus=corpus, cmvn=cmvn)


def test_float16_is_float32_rounded(demo, output, tmp_path):
    half = mill(tmp_path, corpus=demo / "audio/train", storage={"dtype": "float16"})
    exact = output.features()
    for cut in load(half.manifest()):
        assert np.array_equal(cut.load_features(), exact[cut.id].astype(np.float16))
    batch = K2SpeechRecognitionDataset()[load(half.manifest("normalized"))]
    assert batch["inputs"].isfinite().all()


def test_global_mvn_from_our_file_gives_our_normalized_features(output):
    normalize = GlobalMVN.from_file(output.root / "cmvn" / "global_mvn.pt")
    normalized = output.features("normalized")
    for name, raw in output.features().items():
        assert_within(normalized[name], normalize(torch.from_numpy(raw)).numpy(), 2e-5)


def test_cutmix_works_on_raw_features_and_is_refused_on_normalized(output):
    def batch(copy):
        mixer = CutMix(load(output.manifest(copy, "noise")), p=1, seed=0)
        return K2SpeechRecognitionDataset(cut_transforms=[mixer])[load(output.manifest(copy))]

    mixed = batch("raw")
    assert mixed["inputs"].isfinite().all()
    texts = [cut["supervisions"][0]["text"] for cut in output.cuts().values()]
    assert sorted(mixed["supervisions"]["text"]) == sorted(texts)  # none from the noise
    with pytest.raises(Exception, match="melmill-normalized-fbank"):
        batch("normalized")


def test_statistics_of_no_frames_leave_the_verdict_to_the_report(tmp_path):
    (tmp_path / "broken.wav").write_text("no audio")
    with pytest.raises(MelmillError, match="Verdict: fail"):
        mill(tmp_path / ".out", corpus=tmp_path, export=["kaldi", "lilcom"], max_rejected=1)
    assert Output(tmp_path / ".out").plan.receipt("publish_stats").exists()


def test_own_statistics_freeze_with_constant_bins_and_tell_of_other_options(tmp_path, said):
    soundfile.write(tmp_path / "silence.wav", np.zeros(8000), 16000)
    config = {"output": tmp_path / ".out", "corpus": tmp_path}
    before = mill(**config).digests()
    config["cmvn"] = {"stats": tmp_path / ".out" / "cmvn" / "global_cmvn.stats"}
    frozen = mill(**config)
    assert "normalize" not in frozen.ran
    assert frozen.digests() == before

    with pytest.raises(MelmillError, match=r"sample_scale was 1\.0 and is 32768\.0"):
        mill(**config, features={"sample_scale": 32768})
    mill(**config, features={"dither": 1e-5})
    assert "dither was 0.0 and is 1e-05" in said.text
