"""A tensor, a list or a padded batch: each item gets what the frontend gives it alone."""

import pickle
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

import melmill
from melmill import Fbank, Mfcc, OnlineCmvn, Resample, WhisperLogMel
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.dither import dither_key
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.features.types import FeatureType, feature_type
from melmill.library import batch
from melmill.options import CmvnOptions
from tests.emulator import Emulator

preset = feature_type
STATS = np.array([[30.0, -20, 10, 0, 5, 10], [200, 90, 50, 10, 40, 0]])

# Each public object, and the same on the frontend's unpadded batches.
AUDIO_STEPS = {
    "resample": (Resample(44100, 16000), lambda f, x: f.resample(x, 44100, 16000)),
    "fbank": (Fbank(), lambda f, x: f.features(x, preset())),
    "whisper": (WhisperLogMel(), lambda f, x: f.features(x, preset(type="whisper"))),
    "mfcc": (
        Mfcc("kaldi", sample_rate=8000),
        lambda f, x: f.features(x, preset("kaldi", "mfcc", sample_rate=8000), dither_key(0, "")),
    ),
}
FRAME_STEPS = {
    "cmvn": (
        OnlineCmvn(STATS, norm_vars=True),
        lambda f, x: f.normalize(x, CmvnOptions(norm_vars=True), STATS),
    ),
    "unchanged": (OnlineCmvn(STATS, norm_means=False), lambda f, x: x),
}


def assert_batch(result, expected):
    assert type(result) is melmill.Batch
    assert result.lengths.dtype == torch.int64
    assert result.values.device == result.lengths.device == expected[0].device
    assert result.lengths.tolist() == [len(item) for item in expected]
    for values, item in zip(result.values, expected, strict=True):
        assert torch.equal(values[: len(item)], item)
        assert not values[len(item) :].any()


def check_every_form(step, items, padding, extra):
    public, twin = step
    expected = [twin(batch.frontend_on(item.device), Ragged.join([item])).data for item in items]
    lengths = [len(item) for item in items]
    wider = items[0].new_zeros((max(lengths) + extra, *items[0].shape[1:]))
    padded = pad_sequence([*items, wider], batch_first=True, padding_value=padding)[:-1]
    assert_batch(public(items), expected)
    assert_batch(public(items[0]), expected[:1])
    assert_batch(public(items[0].expand(2, *items[0].shape)), expected[:1] * 2)
    on_device = torch.tensor(lengths, dtype=torch.int32, device=padded.device)
    assert_batch(public(padded, on_device), expected)
    assert_batch(public(melmill.Batch(padded, on_device)), expected)


@pytest.mark.parametrize("step", AUDIO_STEPS.values(), ids=AUDIO_STEPS)
@settings(max_examples=6)
@given(
    sizes=st.lists(st.integers(0, 500) | st.integers(0, 7000), min_size=1, max_size=3),
    extra=st.integers(0, 200),
)
@example(sizes=[5300, 0, 1, 159, 400, 5200], extra=9000)
def test_audio(device, speech, step, sizes, extra):
    items = [speech[9000 + 99 * at :][:size].to(device) for at, size in enumerate(sizes)]
    check_every_form(step, items, 32767, extra)


@pytest.mark.parametrize("step", FRAME_STEPS.values(), ids=FRAME_STEPS)
@pytest.mark.parametrize("sizes", [[0], [1, 1100, 0, 257]])
def test_frames(device, step, sizes):
    generator = torch.Generator().manual_seed(0)
    items = [torch.randn(size, 5, generator=generator).to(device) for size in sizes]
    check_every_form(step, items, torch.nan, 1000)
    stats = step[0].stats(pad_sequence(items, batch_first=True, padding_value=torch.nan), sizes)
    assert torch.equal(stats, batch.frontend_on(device).moments(Ragged.join(items)))


def test_each_item_has_its_own_warp_and_dither(device, speech):
    audio, ids, warps = speech[9000:11000].to(device), ["a", "a", "b"], [0.9, 1.1, 0.9]
    values, _ = Mfcc("kaldi", sample_rate=8000)(
        [audio] * 3, ids=ids, warps=torch.tensor(warps, dtype=torch.float64)
    )
    for item, name, warp in zip(values, ids, warps, strict=True):
        alone = Mfcc("kaldi", sample_rate=8000, vtln_warp=warp)(audio, ids=[name])
        assert torch.equal(item, alone.values[0])
    assert not torch.equal(values[0], values[1])
    assert not torch.equal(values[0], values[2])


def test_autocast_changes_nothing(device, speech):
    audio = speech[:3000].to(device)
    for public, _ in AUDIO_STEPS.values():
        expected = public(audio).values
        with torch.autocast(device.type):
            assert torch.equal(public(audio).values, expected)


def test_a_batch_may_be_empty(device):
    for public, _ in AUDIO_STEPS.values():
        values, lengths = public(torch.zeros(0, 800, dtype=torch.int16, device=device), [])
        assert len(values) == len(lengths) == 0


def test_lengths_that_the_host_cannot_check_are_clamped(speech):
    frontend, audio = Frontend("cpu", Emulator()), speech[9000:12000]
    wild, tame = (
        frontend.features(
            Ragged.padded(audio, np.arange(3) * 1000, 1000, torch.tensor(n)), preset()
        )
        for n in ([2**40, -5, 1001], [1000, 0, 1000])
    )
    assert wild.used.tolist() == [6, 0, 6]
    assert torch.equal(wild.data, tame.data)


def chain(audio, lengths):
    """Every class in a row, as a training step would use them."""
    resampled = Resample(48000, 16000)(audio, lengths)
    features = Fbank("kaldi", num_mel_bins=5)(*resampled, ids=["a", "b"], warps=[0.9, 1])
    cmvn = OnlineCmvn(STATS, dtype=torch.float16)
    normalized = cmvn(*features, speaker_stats=cmvn.stats(*features))
    others = [Mfcc()(*resampled), WhisperLogMel()(*resampled), Fbank()(list(audio))]
    streamed = cmvn.stream(device=audio.device).push(
        Fbank(num_mel_bins=5).stream(device=audio.device).push(audio[0])
    )
    return [*normalized, *(tensor for result in others for tensor in result), streamed]


def test_the_host_reads_nothing_from_the_device(monkeypatch):
    """Tensors on the meta device have no values, so any attempt to read one raises."""

    class Nowhere(Launcher):
        device, max_shared_bytes = torch.device("meta"), Emulator.max_shared_bytes

        def launch(self, *_):
            pass

        def send(self, array):
            return torch.tensor(array).to("meta")

    monkeypatch.setattr(batch, "_frontend", lambda _: Frontend("meta", Nowhere()))
    values, lengths, *_ = chain(torch.empty(2, 48000).to("meta"), torch.tensor([9, 9]).to("meta"))
    assert (values.shape, lengths.shape, lengths.device.type) == ((2, 98, 5), (2,), "meta")


@pytest.mark.gpu
@pytest.mark.parametrize("lengths_on", ["cuda", "cpu"])
def test_nothing_waits_for_the_gpu(speech, lengths_on):
    audio = speech[:96000].reshape(2, -1).cuda()
    lengths = torch.tensor([48000, 20001], device=lengths_on)
    expected = chain(audio, lengths)
    torch.cuda.synchronize()

    torch.cuda._sleep(2 * 10**9)
    still_asleep = torch.cuda.current_stream().record_event()
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = chain(audio, lengths)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not still_asleep.query()
    assert all(torch.equal(a, b) for a, b in zip(results, expected, strict=True))
    assert results[1].tolist() == [98, 40]


@pytest.mark.gpu
def test_the_gpu_clamps_lengths_and_torch_stands_in_for_a_kernel(speech):
    audio, lengths = speech[:9000].reshape(3, -1).cuda(), torch.tensor([9999, -1, 1700]).cuda()
    for fbank in Fbank(), Fbank(frame_length=30, round_to_power_of_two=False):
        items = audio[0], audio[1, :0], audio[2, :1700]
        assert_batch(fbank(audio, lengths), [fbank(item).values[0] for item in items])


SECOND = torch.zeros(16000)
REFUSED = {
    "Did you mean 'num_mel_bins'": lambda: Fbank(num_mel_bin=40),
    "Unknown key 'num_ceps'": lambda: Fbank(num_ceps=13),
    "snip_edges must be True or False": lambda: Fbank(snip_edges="false"),
    "dither must be a finite number": lambda: Mfcc(dither=None),
    "no preset 'htk'": lambda: Mfcc("htk"),
    "cover no bin": lambda: Fbank(num_mel_bins=400),
    "choose torch.float32": lambda: Fbank(dtype=torch.float64),
    "80 or 128 bins": lambda: WhisperLogMel(num_mel_bins=40),
    "source_rate must be an integer": lambda: Resample(44.1, 16),
    "Cannot resample": lambda: Resample(0, 16000),
    "skip_dims is": lambda: OnlineCmvn(STATS, skip_dims=[5]),
    "counts no frames": lambda: OnlineCmvn(np.zeros((2, 6))),
    "absent.stats cannot be read": lambda: OnlineCmvn("absent.stats"),
    "of 5 columns, not of 80": lambda: OnlineCmvn(STATS)(torch.zeros(9, 80)),
    "features need": lambda: OnlineCmvn(STATS)(torch.zeros(9, 5), speaker_stats=STATS),
    "not str": lambda: OnlineCmvn(STATS)("frames"),
    "without the logarithm": lambda: Fbank("librosa", dtype=torch.float16),
    "A module takes tensors": lambda: Fbank().module()(np.zeros((1, 800), np.float32)),
    "not torch.int32": lambda: Fbank()(np.zeros(800, np.int32)),
    r"looks like \(samples, channels\)": lambda: Fbank()(np.zeros((800, 2))),
    r"shape \(1, 1, 16000\)": lambda: Fbank()(SECOND[None, None]),
    "no gradients": lambda: Fbank()(SECOND.clone().requires_grad_()),
    "list is empty": lambda: Fbank()([]),
    "differ in dtype": lambda: Fbank()([SECOND, SECOND.short()]),
    "its own lengths": lambda: Fbank()([SECOND], [5]),
    r"lengths\[0\] is 16001": lambda: Fbank()(SECOND[None], [16001]),
    "lengths must be 1 integers": lambda: Fbank()(SECOND[None], torch.tensor([0.5])),
    "ids must be a list": lambda: Fbank()(SECOND, ids="a"),
    "warps must be 1": lambda: Fbank()(SECOND, warps=[1, 1]),
    "positive number": lambda: Fbank()(SECOND, warps=[-1]),
    "no VTLN": lambda: WhisperLogMel()(SECOND, warps=[1.1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_misuse_is_refused(message):
    with pytest.raises(melmill.MelmillError, match=message):
        REFUSED[message]()


def test_every_option_is_offered():
    assert {"type", *Fbank().options, *Mfcc().options} == {f.name for f in fields(FeatureType)}


def test_objects_can_be_pickled_after_use(speech):
    for public, _ in AUDIO_STEPS.values():
        expected = public(speech[:900]).values
        assert torch.equal(pickle.loads(pickle.dumps(public))(speech[:900]).values, expected)


def test_the_package_and_the_reader_import_no_heavy_library():
    heavy = "{'torch', 'lhotse', 'pandas', 'h5py'} & sys.modules.keys()"
    code = f"import sys, melmill; assert 'numpy' not in sys.modules; melmill.Reader; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(hasattr(melmill, name) for name in melmill.__all__)
    assert not hasattr(melmill, "Frontend")
