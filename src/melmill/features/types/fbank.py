"""Kaldi's compute-fbank-feats."""

from collections.abc import Iterable

from melmill.errors import ConfigError
from melmill.features.types.base import KALDI_PRESET, FeatureType


class FbankType(FeatureType):
    PRESETS = {"lhotse": {}, "kaldi": KALDI_PRESET}
    MOST_DROP = 31  # 81 real recordings reach 23, and upsampled copies start at 33

    def refuse_foreign(self, names: Iterable[str]) -> None:
        for name in {"num_ceps", "cepstral_lifter"}.intersection(names):
            raise ConfigError(f"{name} applies to mfcc, not fbank. Remove it.")

    @property
    def lhotse_type(self) -> str:
        return "kaldi-fbank" if self.use_log_fbank else "melmill-linear-fbank"
