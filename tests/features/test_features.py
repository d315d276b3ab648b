"""Samples to features, against the float64 reference."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from melmill.errors import ConfigError
from melmill.features.backends import reference
from melmill.features.backends.reference.tolerance import features_with_allowance
from melmill.features.ragged import Ragged
from melmill.features.types import feature_type
from tests.features.checks import (
    arrays,
    assert_same_bits,
    assert_within,
    batch,
    difficult_signals,
    log_mel_allowance,
)

preset = feature_type
OPTIONS = {
    "lhotse": preset(),
    "kaldi-mfcc-dithered": preset("kaldi", "mfcc"),
    "whisper": preset(type="whisper"),
    "whisper-128": preset(type="whisper", num_mel_bins=128),
    "8000-linear": preset("kaldi", sample_rate=8000, use_log_fbank=False, use_power=False),
    "22050-dithered": preset(sample_rate=22050, dither=1e-3, use_energy=True, raw_energy=False),
    "44100": preset(sample_rate=44100, sample_scale=1000),
    "fft-480": preset(frame_length=30, round_to_power_of_two=False, dither=1e-4),
}
every_kind = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


@every_kind
def test_lengths_from_no_sample_up(frontend, speech, options):
    window, hop = options.window, options.hop
    edges = (
        hop // 2,
        hop,
        window // 2,
        window,
        window + hop,
        32 * hop + hop // 2,
        512 * hop + window,
    )
    lengths = [0, 1, 2, *(edge + by for edge in edges for by in (-1, 0, 1))]
    signals = [np.resize(speech[9000:], n) for n in lengths]
    keys = np.arange(len(signals), dtype=np.uint64) * np.uint64(2**64 // len(signals))
    results = arrays(frontend.features(batch(frontend, signals), options, keys))
    for signal, key, result in zip(signals, keys.tolist(), results, strict=True):
        assert len(result) == options.num_frames(len(signal))
        assert_within(result, *features_with_allowance(signal, options, key))


@every_kind
@pytest.mark.parametrize("source", [None, 8000, 48000])
def test_difficult_signals_stay_within_the_allowance(frontend, rng, options, source):
    originals = [signal.astype(np.float32) for signal in difficult_signals(rng).values()]
    rates = (source or 16000, 16000)
    results = arrays(
        frontend.features(frontend.resample(batch(frontend, originals), *rates), options)
    )
    for original, result in zip(originals, results, strict=True):
        exact = reference.resample(original, *rates)
        assert_within(result, *features_with_allowance(exact, options, original=original))


@pytest.mark.parametrize("scale", [1, 32768])
def test_real_speech_keeps_the_bound_that_kaldi_keeps(frontend, corpus, scale):
    options = preset(sample_scale=scale)
    results = arrays(frontend.features(batch(frontend, corpus), options))
    for signal, result in zip(corpus, results, strict=True):
        expected = reference.features(signal, options)
        assert_within(result, expected, log_mel_allowance(expected))


def test_digital_silence_is_exactly_the_floor(frontend):
    signals = [np.zeros(800, np.int16), np.full(800, -1234, np.int16)]
    result = frontend.features(batch(frontend, signals), preset(sample_scale=32768))
    assert set(result.data.flatten().tolist()) == {float(np.float32(np.log(2.0**-23)))}


def test_a_nan_reaches_its_own_frames_only(frontend, speech):
    signal = speech[:8000] / np.float32(32768)
    signal[4000] = np.nan
    result = arrays(frontend.features(batch(frontend, [signal]), preset()))[0]
    assert np.flatnonzero(np.isnan(result).any(axis=1)).tolist() == [24, 25]


def test_each_item_has_its_own_warp(frontend, speech):
    warps, signal = np.array([1.1, 0.9, 1.0, 1.1]), speech[8000:12000]
    options = preset(vtln_warp=0.8)
    results = arrays(frontend.features(batch(frontend, [signal] * 4), options, warps=warps))
    for warp, result in zip(warps, results, strict=True):
        assert_within(result, *features_with_allowance(signal, preset(vtln_warp=warp)))
    with pytest.raises(ConfigError, match="VTLN factor"):
        frontend.features(batch(frontend, [signal]), options, warps=[-1.0])


@every_kind
def test_bits_depend_on_neither_batch_nor_sample_type(frontend, speech, options):
    data = torch.from_numpy(speech).to(frontend.device)
    overlapping = Ragged(data, np.array([30001, 5, 777, 30500]), np.array([23000, 333, 0, 6001]))
    keys = np.array([5, 2**63 + 1, 0, 9], np.uint64)
    together = arrays(frontend.features(overlapping, options, keys))
    for item, key, expected in zip(overlapping, keys, together, strict=True):
        alone = frontend.features(Ragged.join([item / 32768]), options, [key])
        assert_same_bits(arrays(alone)[0], expected)


@every_kind
def test_bits_do_not_depend_on_threads(fresh_frontend, backend, speech, options):
    frontend, before = fresh_frontend, torch.get_num_threads()
    audio = batch(frontend, [speech if backend == "cpu" else speech[:9000]])

    def compute(_=None):
        features = frontend.features(frontend.resample(audio, 44100, 48000), options)
        return features.data.cpu().numpy(), frontend.moments(features).cpu().numpy()

    try:
        torch.set_num_threads(1)
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(compute, range(3)))
        for threads in (2, 7):
            torch.set_num_threads(threads)
            results.append(compute())
    finally:
        torch.set_num_threads(before)
    for result in results[1:]:
        assert_same_bits(result[0], results[0][0])
        assert_same_bits(result[1], results[0][1])


def test_reduced_precision_elsewhere_in_the_process_changes_nothing(frontend, speech):
    options, signal = OPTIONS["fft-480"], speech[8000:20000]
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(frontend.device.type, torch.bfloat16):
            result = arrays(frontend.features(batch(frontend, [signal]), options))[0]
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_within(result, *features_with_allowance(signal, options))


@every_kind
def test_a_fallback_is_recorded_and_logged_once(fresh_frontend, backend, speech, options, caplog):
    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            fresh_frontend.features(batch(fresh_frontend, [speech[:2000]]), options)
    falls_back = backend != "cpu" and options.fft_size == 480
    used = "torch" if falls_back or backend == "cpu" else "cuda-kernel"
    assert fresh_frontend.backends == {"features": used}
    assert ["not 480" in message for message in caplog.messages] == [True] * falls_back


@every_kind
def test_an_empty_batch(frontend, options):
    nothing = Ragged.packed(torch.empty(0, device=frontend.device), [])
    features = frontend.features(frontend.resample(nothing, 44100, 16000), options)
    assert features.data.shape == (0, options.dim)
    assert frontend.moments(features).shape == (0, 2, options.dim + 1)


@pytest.mark.parametrize(
    ("data", "length", "complaint"),
    [
        (torch.zeros(500, dtype=torch.float64), 500, "float64"),
        (torch.zeros(500, 2), 500, "2-D"),
        (torch.zeros(500), 501, "outside"),
    ],
)
def test_a_malformed_batch_is_refused(frontend, data, length, complaint):
    with pytest.raises(ValueError, match=complaint):
        frontend.features(Ragged.packed(data.to(frontend.device), [length]), preset())
