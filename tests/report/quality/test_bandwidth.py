import numpy as np
import pytest
import soundfile

from melmill.features.backends import reference
from melmill.features.types import feature_type
from melmill.report.quality.bandwidth import Bandwidth
from melmill.report.quality.measures import of_features
from melmill.store.index import AUDIO

KINDS = [
    {},
    {"preset": "kaldi"},
    {"preset": "kaldi", "type": "mfcc"},
    {"type": "mfcc", "htk_compat": True, "use_energy": True, "num_mel_bins": 40, "num_ceps": 40},
    {"type": "whisper", "num_mel_bins": 128},
    {"use_power": False, "use_energy": True},
    {"use_log_fbank": False},
    {"preemphasis_coefficient": 0},
]


def drop(samples, options, source_rate, speed=1.0, warp=None, transforms=()):
    stored = (samples * 32768).round() / 32768
    played = reference.resample(stored, round(1000 * dict(transforms).get("speed", speed)), 1000)
    moments = reference.moments(reference.features(played, options, warp=warp))
    audio = np.zeros(1, AUDIO)
    audio["source_rate"], audio["samples"] = source_rate, len(played)
    audio["levels"]["highest"] = 32767
    listed = {"speed": [speed], "warp": [warp], "transforms": [transforms]}
    return of_features(moments[None], audio, listed, options)["drop_db"][0]


def through(rate, samples, own_rate):
    return reference.resample(reference.resample(samples, own_rate, rate), rate, own_rate)


@pytest.mark.parametrize("name", ["train/austen-0880.wav", "dev/cards-005.wav"])
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_trip_through_8_khz_shows_in_any_features(demo, kind, name):
    options = feature_type(**kind)
    speech, rate = soundfile.read(demo / "audio" / name)
    narrow = through(8000, speech, rate)
    assert drop(speech, options, rate) < options.MOST_DROP < drop(narrow, options, rate)
    assert np.isnan(drop(narrow, options, 8000))


@pytest.mark.parametrize(
    "change",
    [
        *({"speed": speed} for speed in (0.5, 0.9, 1.1)),
        *({"warp": warp} for warp in (0.85, 1.2)),
        {"transforms": [("speed", 0.9)]},
    ],
    ids=str,
)
def test_speed_and_vtln_neither_make_a_cliff_nor_hide_one(demo, change):
    speech, rate = soundfile.read(demo / "audio" / "train" / "austen-0870.flac")  # the dullest
    clean, narrow = (
        drop(samples, feature_type(), rate, **change)
        for samples in (speech, through(8000, speech, rate))
    )
    assert clean < feature_type().MOST_DROP < narrow


def test_a_trip_through_16_khz_shows_at_a_higher_rate(test_audio):
    speech, rate = soundfile.read(test_audio / "speech" / "vctk" / "p360_001_mic1.flac")
    options, wide = feature_type(sample_rate=24000), reference.resample(speech, rate, 24000)
    assert (
        drop(wide, options, rate)
        < options.MOST_DROP
        < drop(through(16000, wide, 24000), options, rate)
    )


def test_features_that_end_at_4_khz_cannot_tell():
    assert not Bandwidth(feature_type(sample_rate=8000, num_mel_bins=40)).can_tell
