"""The feature types, each described in a file of its own."""

from typing import Any

from melmill.errors import require
from melmill.features.types.base import FeatureType
from melmill.features.types.fbank import FbankType
from melmill.features.types.mfcc import MfccType
from melmill.features.types.presets import TOOLKITS, USUAL_TYPES, Preset
from melmill.features.types.spectrogram import SpectrogramType
from melmill.features.types.whisper import WhisperType
from melmill.options import FeatureOptions

TYPES: dict[str, type[FeatureType]] = {
    "fbank": FbankType,
    "mfcc": MfccType,
    "spectrogram": SpectrogramType,
    "whisper": WhisperType,
}


def feature_type(preset: str = "lhotse", type: str | None = None, **options: Any) -> FeatureType:
    """With the preset's defaults and sample scale, overlaid with `options`."""
    type = USUAL_TYPES.get(str(preset), "fbank") if type is None else type
    require(type in TYPES, f"type is '{type}'; choose from: {', '.join(TYPES)}.")
    presets = TYPES[type].PRESETS
    require(
        isinstance(preset, str) and preset in presets,
        f"There is no preset '{preset}' for features of type '{type}'. "
        f"Choose from: {', '.join(presets)}.",
    )
    return TYPES[type](type=type, **_overlaid(presets[preset], options))


def _overlaid(preset: Preset, options: Preset) -> Preset:
    """Without what the options replace in the preset, or leave with no effect."""
    spent = set(FeatureOptions(**preset | options).idle())
    for rivals in ({"frame_length", "win_length"}, {"frame_shift", "hop_length"}):
        if any(map(options.get, rivals)):
            spent |= rivals
    return {name: value for name, value in preset.items() if name not in spent} | options
