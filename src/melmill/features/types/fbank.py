"""Kaldi's compute-fbank-feats, and the mel spectrograms of other toolkits."""

from melmill.features.types.base import FeatureType
from melmill.features.types.presets import KALDI, TOOLKITS


class FbankType(FeatureType):
    PRESETS = {"lhotse": {}, "kaldi": KALDI} | TOOLKITS
    MOST_DROP = 31  # 81 real recordings reach 23, and upsampled copies start at 33
    FOREIGN = {"num_ceps": "mfcc", "cepstral_lifter": "mfcc"}

    @property
    def lhotse_type(self) -> str:
        """Lhotse mixes by adding exponentials, which have to be the energies themselves."""
        if not self.use_log_fbank:
            return "melmill-linear-fbank"
        is_altered = self.log10 or self.log_offset or self.dynamic_range or self.framewise != self
        mixes = self.is_classic or (self.use_power and not is_altered)
        return "kaldi-fbank" if mixes else "melmill-fbank"
