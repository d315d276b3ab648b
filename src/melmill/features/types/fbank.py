"""Kaldi's compute-fbank-feats."""

from melmill.features.types.base import KALDI_PRESET, FeatureType


class FbankType(FeatureType):
    PRESETS = {"lhotse": {}, "kaldi": KALDI_PRESET}
    MOST_DROP = 31  # 81 real recordings reach 23, and upsampled copies start at 33
    FOREIGN = {"num_ceps": "mfcc", "cepstral_lifter": "mfcc"}

    @property
    def lhotse_type(self) -> str:
        return "kaldi-fbank" if self.use_log_fbank else "melmill-linear-fbank"
