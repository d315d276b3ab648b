import pytest

from melmill.errors import ConfigError
from melmill.features.types import feature_type
from melmill.options import CmvnOptions

preset = feature_type


@pytest.mark.parametrize(
    ("rate", "sizes"),
    [(8000, (200, 80, 256)), (22050, (551, 220, 1024)), (44100, (1102, 441, 2048))],
)
def test_sizes_are_truncated_as_in_kaldi(rate, sizes):
    options = preset(sample_rate=rate)
    assert (options.window, options.hop, options.fft_size) == sizes


@pytest.mark.parametrize(
    ("make", "settings", "complaint"),
    [
        (preset, {"preset": "kaldi", "type": "whisper"}, "no preset"),
        (preset, {"frame_length": 0.025}, "milliseconds, not seconds"),
        (preset, {"sample_rate": 22050, "round_to_power_of_two": False}, "would be odd"),
        (preset, {"num_ceps": 20}, "applies to mfcc"),
        (preset, {"type": "mfcc", "num_ceps": 24}, "from 1 to num_mel_bins"),
        (preset, {"type": "whisper", "dither": 1}, "Remove dither"),
        (preset, {"high_freq": 9000}, "within 0 to 8000"),
        (CmvnOptions, {"center": True}, "no meaning in CMVN mode 'online'"),
        (CmvnOptions, {"norm_means": False, "norm_vars": True}, "needs norm_means"),
    ],
)
def test_what_cannot_be_honoured_is_refused(make, settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make(**settings)
