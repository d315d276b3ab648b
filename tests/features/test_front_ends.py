"""The options beyond Kaldi's, on each backend, against the float64 reference."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from melmill.errors import ConfigError
from melmill.features.backends import reference
from melmill.features.backends.reference import tolerance
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.features.streaming import FeatureStream, StackedStream
from melmill.features.types import TOOLKITS, feature_type
from tests.features.checks import (
    UNUSUAL,
    arrays,
    assert_same_bits,
    assert_within,
    batch,
    difficult_signals,
)

preset = feature_type
OPTIONS = {name: preset(name) for name in TOOLKITS} | UNUSUAL
OPTIONS |= {
    f"fft-{size}": preset("vits", n_fft=size, win_length=size, hop_length=size // 2 + 1)
    for size in (8, 16, 32, 64, 256, 2048)
}
OPTIONS |= {
    "wide": preset("nemo", "spectrogram"),
    "fft-600": preset("nemo", n_fft=600, use_power=False, magnitude_epsilon=1e-9),
    "cepstra": preset(
        type="mfcc", mel_scale="htk", framing="same", stack_frames=2, use_energy=True
    ),
}
EMULATED = ["hifigan", "funasr", "wide", *UNUSUAL]
"""Each costs seconds to compile. Between them, they take every branch of the kernels."""


def on_each_backend(names, emulated=EMULATED):
    cases = [("cpu", name) for name in names]
    cases += [("emulated", name) for name in names if name in emulated]
    cases += [pytest.param("gpu", name, marks=pytest.mark.gpu) for name in names]
    return pytest.mark.parametrize(("backend", "name"), cases, indirect=["backend"])


@on_each_backend(OPTIONS)
def test_lengths_from_no_sample_up(fresh_frontend, backend, speech, name):
    options, frontend = OPTIONS[name], fresh_frontend
    window, hop = options.window, options.frame_hop
    edges = (hop, window // 2, window, window + options.hop, 33 * hop, 258 * hop + window)
    lengths = [0, 1, 2, *(edge + by for edge in edges for by in (-1, 0, 1))]
    signals = [speech[9000:][:n] for n in lengths]
    results = arrays(frontend.features(batch(frontend, signals), options))
    for signal, result in zip(signals, results, strict=True):
        assert len(result) == options.num_frames(len(signal))
        assert_within(result, *tolerance.features_with_allowance(signal, options))
    assert ("torch" in frontend.backends.values()) == (backend == "cpu" or name == "fft-600")


@pytest.mark.parametrize(
    "backend", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize("name", [*TOOLKITS, *UNUSUAL])
@pytest.mark.parametrize("source", [16000, 8000])
def test_difficult_signals_stay_within_the_allowance(frontend, rng, name, source):
    originals = [signal.astype(np.float32) for signal in difficult_signals(rng).values()]
    resampled = frontend.resample(batch(frontend, originals), source, 16000)
    results = arrays(frontend.features(resampled, OPTIONS[name]))
    for original, result in zip(originals, results, strict=True):
        exact = reference.resample(original, source, 16000)
        allowed = tolerance.features_with_allowance(exact, OPTIONS[name], original=original)
        assert_within(result, *allowed)


@on_each_backend([*TOOLKITS, *UNUSUAL])
def test_bits_depend_on_neither_neighbours_nor_padding(frontend, backend, speech, name):
    options, data = OPTIONS[name], torch.from_numpy(speech).to(frontend.device)
    starts, lengths = np.array([30001, 5, 777, 30500]), np.array([12000, 633, 0, 6001])
    overlapping = Ragged(data, starts, lengths)
    together = arrays(frontend.features(overlapping, options))
    padded = frontend.features(
        Ragged.padded(data, starts, 13000, frontend.upload(lengths)), options
    )
    for item, room, expected in zip(overlapping, arrays(padded), together, strict=True):
        alone = item if backend == "emulated" and name != "stacked" else item / 32768
        assert_same_bits(arrays(frontend.features(Ragged.join([alone]), options))[0], expected)
        assert_same_bits(room[: len(expected)], expected)
        assert not room[len(expected) :].any()


@on_each_backend([*TOOLKITS, "stacked", "cepstra"], emulated=["stacked"])
def test_chunks_give_the_bits_of_one_piece(frontend, speech, rng, name):
    options = OPTIONS[name].unnormalized
    signal = torch.from_numpy(speech[5000:]).to(frontend.device)
    first_end = options.frame_start(0) + options.window
    for sizes in ([first_end - 1, 1, 1, 1, 0, 40], *rng.integers(0, [9, 900, 9000], (2, 3))):
        ends = np.cumsum([0, *sizes, *sizes])
        stream = (StackedStream if options.stack_frames > 1 else FeatureStream)(frontend, options)
        pieces = [stream.push(signal[a:b]) for a, b in pairwise(ends)]
        assert (
            len(stream._held) <= 2 * options.window + 2 * options.stack_frames * options.frame_hop
        )
        result = torch.cat([*pieces, stream.finish()]).cpu().numpy()
        whole = frontend.features(Ragged.join([signal[: ends[-1]]]), options)
        assert_same_bits(options.finish(result, result.max(initial=-np.inf)), arrays(whole)[0])


@on_each_backend(["nemo", "w2v-bert", "wide"], emulated=[])
def test_many_utterances_are_normalized_at_once_as_each_is_alone(frontend, speech, rng, name):
    """On a GPU, whichever block ends last has to see what all the others have stored."""
    data, options = torch.from_numpy(speech).to(frontend.device), OPTIONS[name]
    few = Ragged(data, rng.integers(0, 9000, 5), rng.integers(400, len(speech) - 9000, 5))
    alone = [frontend.features(few.select([at]), options).data for at in range(len(few))]
    which = rng.integers(0, len(few), 3000 if data.is_cuda else 9)
    together = frontend.features(few.select(which), options).data
    assert torch.equal(together, torch.cat([alone[at] for at in which]))


@on_each_backend(["nemo", "w2v-bert"], emulated=["w2v-bert"])
def test_the_frames_that_are_normalized_are_those_of_a_stream(frontend, speech, name):
    """A long recording is streamed, and normalized afterwards."""
    options, audio = OPTIONS[name].unstacked, batch(frontend, [speech[9000:40000]])
    (frames,), (found,) = (
        arrays(frontend.features(audio, o)) for o in (options.framewise, options)
    )
    assert_within(found, reference.audio.normalized(frames.astype(float), options), 1e-6)


@on_each_backend(["nemo", "w2v-bert", "stacked"])
def test_silence_normalizes_to_zero(frontend, name):
    assert not frontend.features(
        batch(frontend, [np.zeros(9000, np.int16)]), OPTIONS[name]
    ).data.any()


@on_each_backend(["speechbrain", "nemo", *UNUSUAL])
def test_an_empty_batch(frontend, name):
    nothing = Ragged.packed(torch.empty(0, dtype=torch.int16, device=frontend.device), [])
    assert frontend.features(nothing, OPTIONS[name]).data.shape == (0, OPTIONS[name].dim)


@pytest.mark.parametrize("name", TOOLKITS)
def test_the_allowance_refuses_audio_that_is_one_sample_late(speech, name):
    frontend, signal = Frontend(), speech[9000:25001]
    late = arrays(frontend.features(batch(frontend, [signal[1:]]), OPTIONS[name]))[0]
    with pytest.raises(AssertionError, match="values are off"):
        assert_within(late, *tolerance.features_with_allowance(signal[:-1], OPTIONS[name]))


@pytest.mark.parametrize("name", ["nemo", "w2v-bert"])
def test_the_start_of_a_long_utterance_is_checked_without_its_statistics(speech, name):
    options = OPTIONS[name]
    whole = reference.features(speech, options)
    start = tolerance.features_with_allowance(speech[:30000], options.unnormalized)

    def check(found):
        values, allowance = (part[: len(found)] for part in start)
        assert_within(
            found, *tolerance.scaled_to_fit(values, allowance, found, len(whole), options)
        )

    check(whole[:80])
    for wrong in (whole[1:81], -whole[:80], reference.features(speech[1:], options)[:80]):
        with pytest.raises(AssertionError, match="values are off"):
            check(wrong)


def test_an_option_takes_the_place_of_what_it_contradicts_in_the_preset():
    assert preset("hifigan", frame_length=25, frame_shift=10).window == 551
    assert preset("nemo", win_length=400).window == 400
    assert preset("hifigan", use_power=True).magnitude_epsilon == 0
    assert preset("speechbrain", use_log_fbank=False).dynamic_range == 0
    assert (preset("vits").dim, preset("vits", "fbank").dim) == (513, 80)
    assert preset("torchaudio", "spectrogram").dim == 201


def test_only_log_energies_have_a_type_that_lhotse_mixes():
    mixed = [name for name in TOOLKITS if not preset(name).lhotse_type.startswith("melmill-")]
    assert mixed == ["espnet"]
    assert preset("espnet", log_unit="log10").lhotse_type == "melmill-fbank"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"win_length": 400, "frame_length": 20}, "do not go together"),
        ({"hop_length": 160, "frame_shift": 20}, "do not go together"),
        ({"n_fft": 512, "round_to_power_of_two": False}, "do not go together"),
        ({"preset": "hifigan", "snip_edges": True}, "Set framing: kaldi or snip_edges: False"),
        ({"preset": "vocos", "vtln_warp": 1.1}, "do not go together"),
        ({"preset": "speechbrain", "normalize_utterance": True}, "do not go together"),
        ({"preset": "kaldi", "pad_mode": "zeros"}, "no meaning with snip_edges"),
        ({"preset": "vocos", "preemphasize_signal": True}, "no meaning without preemph"),
        ({"magnitude_epsilon": 1e-9}, "no meaning with use_power"),
        ({"preset": "librosa", "log_floor": 1e-5}, "no meaning without use_log_fbank"),
        ({"variance_offset": 1e-7}, "no meaning without normalize_utterance"),
        ({"stack_centered": True}, "no meaning without stack_frames"),
        ({"n_fft": 256}, "Raise n_fft"),
        ({"n_fft": 513}, "would be odd"),
        ({"win_length": 1}, "at least 2 samples"),
        ({"preset": "hifigan", "hop_length": 1025}, "a hop of at most"),
        ({"preset": "hifigan", "sample_rate": 8000}, "within 0 to 4000"),
        ({"normalize_filters": True}, "not normalized"),
        ({"preset": "nemo", "use_energy": True}, "no frame is raw"),
        ({"log_floor": 0}, "no logarithm"),
        ({"preset": "vits", "magnitude_epsilon": 1e-40}, "too small"),
        ({"preset": "nemo", "deviation_offset": 0}, "divided by 0"),
        ({"stack_shift": 2}, "skip frames"),
        ({"preset": "vits", "stack_frames": 8}, "4,104 columns"),
        ({"preset": "vits", "num_mel_bins": 40}, "applies to fbank"),
        ({"preset": "vits", "n_fft": 8192}, "at most 4096"),
        ({"preset": "librosa", "type": "mfcc"}, "no preset"),
        ({"type": "mfcc", "log_unit": "db"}, "applies to fbank"),
        ({"type": "whisper", "n_fft": 512}, "Remove n_fft"),
        ({"preset": "torchaudio", "allow_empty_filters": False}, "4 cover no bin"),
    ],
    ids=str,
)
def test_what_makes_no_sense_is_refused(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        preset(**settings).mel_bank()


@pytest.mark.parametrize("name", ["vocos", "vits"])
def test_only_kaldis_filters_are_warped(name):
    with pytest.raises(ConfigError, match="Remove the warp factors"):
        OPTIONS[name].mel_bank(1.1)
