"""Against Lhotse's extractors and torchaudio's resampler."""

import lhotse
import numpy as np
import pytest
import torch
import torchaudio
from lhotse.features.whisper_fbank import log_mel_spectrogram

from melmill.features.backends import reference
from melmill.features.backends.reference.tolerance import features_with_allowance
from melmill.features.types import feature_type
from tests.data.kaldi.make import RECORDINGS
from tests.features.checks import arrays, assert_within, batch, log_mel_allowance


def as_floats(signals):
    return [signal / np.float32(32768) for signal in signals]


@pytest.mark.parametrize(
    ("type", "extractor", "bulk"), [("fbank", lhotse.Fbank, 1e-3), ("mfcc", lhotse.Mfcc, 5e-3)]
)
def test_the_preset_is_lhotses_default(frontend, corpus, type, extractor, bulk):
    extract = extractor().extract
    theirs = np.concatenate([extract(signal, 16000) for signal in as_floats(corpus)])
    options = feature_type("lhotse", type)
    ours = frontend.features(batch(frontend, corpus), options).data.cpu().numpy()
    assert_within(ours, theirs, 2 * log_mel_allowance(theirs) if type == "fbank" else 0.1)
    assert np.quantile(np.abs(ours - theirs), 0.999) <= bulk


def test_where_lhotse_departs_from_kaldi(speech):
    """test_against_kaldi.py shows that melmill has Kaldi's values in these cases."""

    def both(signal, rate=16000, lead=0, **options):
        theirs = lhotse.Fbank(lhotse.FbankConfig(sampling_rate=rate, **options))
        ours = reference.features(signal[lead:], feature_type(sample_rate=rate, **options))
        return ours[2:50], theirs.extract(signal, rate)[2:50]

    [signal] = as_floats([speech[8000:40000]])
    assert np.abs(np.subtract(*both(signal, 44100))).max() > 0.05
    ours, theirs = both(signal, 44100, lead=1)
    assert_within(theirs, ours, log_mel_allowance(ours))
    assert np.abs(np.subtract(*both(signal, window_type="blackman"))).max() > 0.05
    energies = [frames[0, 0] for frames in both(0 * signal, use_energy=True)]
    assert energies == pytest.approx(np.log([2.0**-23, 1e-10]))


@pytest.mark.parametrize("bins", [80, 128])
def test_whisper(frontend, speech, bins):
    # WhisperFbank calls this function with librosa's filters, which torchaudio also builds.
    bank = torchaudio.functional.melscale_fbanks(201, 0, 8000, bins, 16000, "slaney", "slaney").T
    signals = [speech[4000 : 4000 + n] for n in (201, 239, 240, 319, 320, 30079, 30080)]
    signals.append(np.concatenate([speech[:9000], np.zeros(3000, np.int16)]))
    options = feature_type(type="whisper", num_mel_bins=bins)
    results = arrays(frontend.features(batch(frontend, signals), options))
    for signal, result in zip(as_floats(signals), results, strict=True):
        theirs = log_mel_spectrogram(signal, bank, bins, window=torch.hann_window(400)).numpy()
        assert_within(result, theirs, 2 * features_with_allowance(signal, options)[1])


@pytest.mark.parametrize("source", [48000, 44100, 22050, 8000, 17600, 14400, 26400])
def test_resampling_is_torchaudios(frontend, speech, source):
    signal = speech[5000:15000]
    theirs = torchaudio.functional.resample(torch.from_numpy(signal / 32768), source, 16000).numpy()
    ours = frontend.resample(batch(frontend, [signal]), source, 16000, [len(theirs)])
    assert_within(arrays(ours)[0], theirs, 2e-7)


@pytest.mark.parametrize("rate", [48000, 44100, 22050, 8000])
def test_a_resampled_recording_has_lhotses_length(frontend, demo, rate):
    recording = lhotse.Recording.from_file(demo / "audio" / RECORDINGS[rate])
    ours = frontend.resample(batch(frontend, list(recording.load_audio())), rate, 16000)
    # Lhotse rounds the filter's phase to float32.
    assert_within(arrays(ours)[0], recording.resample(16000).load_audio()[0], 3e-5)
