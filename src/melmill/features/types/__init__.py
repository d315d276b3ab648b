"""The feature types, each described in a file of its own."""

from typing import Any

from melmill.errors import require
from melmill.features.types.base import FeatureType
from melmill.features.types.fbank import FbankType
from melmill.features.types.mfcc import MfccType
from melmill.features.types.whisper import WhisperType

TYPES: dict[str, type[FeatureType]] = {"fbank": FbankType, "mfcc": MfccType, "whisper": WhisperType}


def feature_type(preset: str = "lhotse", type: str = "fbank", **options: Any) -> FeatureType:
    """With the preset's defaults and sample scale, overlaid with `options`."""
    require(type in TYPES, f"type is '{type}'; choose from: {', '.join(TYPES)}.")
    presets = TYPES[type].PRESETS
    require(
        isinstance(preset, str) and preset in presets,
        f"There is no preset '{preset}' for features of type '{type}'. Use {' or '.join(presets)}.",
    )
    return TYPES[type](type=type, **presets[preset] | options)
