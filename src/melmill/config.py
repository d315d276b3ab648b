"""From what a user wrote to `Settings`: defaults, Kaldi's option files, and the cross-checks."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from melmill import bundled, filters
from melmill.corpus import read_option_file
from melmill.errors import ConfigError
from melmill.options import CmvnOptions, DeltaOptions, FeatureOptions, require
from melmill.records import Json
from melmill.schema import checked
from melmill.settings import Settings, Source

_LOCATION_KEYS = ("path", "recordings", "supervisions")
_KALDI_NAMES = {"sample_frequency": "sample_rate", "norm_mean": "norm_means"}
_KALDI_FIXED = {
    "allow_downsample": (True, "Audio at another rate is always resampled."),
    "allow_upsample": (True, "Audio at another rate is always resampled."),
    "subtract_mean": (False, "Use the CMVN mode 'utterance' instead."),
}


def load_settings(config: Mapping[str, Any]) -> Settings:
    """Raises ConfigError, naming the key, for anything that cannot be honoured."""
    given = dict(config)
    if "corpus" in given:
        given["corpus"] = _spelled_out(given["corpus"])
    for section in ("features", "cmvn"):
        if isinstance(given.get(section), dict):
            given[section] = _in_our_terms(given[section])
    given = checked(given)
    for section in ("features", "cmvn"):
        given[section] = _with_option_file(section, given.get(section) or {})

    merged = yaml.safe_load(bundled.DEFAULT_CONFIG.read_text())
    for key, value in given.items():
        merged[key] = merged[key] | (value or {}) if isinstance(merged[key], dict) else value
    corpus = {
        split: _source(split, source, merged["channel"])
        for split, source in (merged.pop("corpus") or {}).items()
    }
    cmvn = merged.pop("cmvn")
    stats_from, stats = cmvn.pop("stats_from"), cmvn.pop("stats")
    if len(corpus) == 1 and "stats_from" not in given["cmvn"]:
        stats_from = list(corpus)
    use_speakers = cmvn.pop("use_speakers")
    del merged["channel"]
    settings = Settings(
        corpus=corpus,
        output=os.path.normpath(Path(merged.pop("output")).expanduser()),
        features=FeatureOptions.from_preset(**merged.pop("features")),
        cmvn=CmvnOptions(**cmvn),
        stats_from=stats_from,
        stats=stats and _absolute(stats),
        use_speakers=use_speakers,
        deltas=DeltaOptions(**merged.pop("deltas")),
        dtype=merged.pop("storage")["dtype"],
        validation_samples=merged.pop("validation")["samples"],
        **merged,
    )
    _cross_check(settings)
    return settings


def _absolute(path: str) -> str:
    return os.path.normpath(Path(path).expanduser().absolute())


def _spelled_out(corpus: Any) -> Any:
    """The corpus as split -> mapping, whichever shorthand it was written in."""
    if corpus is None:
        return None
    if not isinstance(corpus, dict) or corpus.keys() & _LOCATION_KEYS:
        corpus = {"train": corpus}
    return {
        split: source if isinstance(source, dict) else {"path": source}
        for split, source in corpus.items()
    }


def _source(split: str, source: Json, channel: int) -> Source:
    location = {key: _absolute(source[key]) for key in _LOCATION_KEYS if key in source}
    require(
        list(location) in (["path"], ["recordings"], ["recordings", "supervisions"]),
        f"corpus.{split} needs either 'path', or 'recordings' with optional 'supervisions'.",
    )
    require(
        (source.get("min_duration") or 0) <= (source.get("max_duration") or float("inf")),
        f"corpus.{split}: min_duration is above max_duration, which leaves nothing.",
    )
    rest: Json = {"channel": channel} | {k: v for k, v in source.items() if k not in _LOCATION_KEYS}
    return Source(location, speeds=[float(s) for s in rest.pop("speeds", [1])], **rest)


def _in_our_terms(options: Json) -> Json:
    """Kaldi's spellings, and those of its options that melmill has only one value for."""
    ours: Json = {}
    for key, value in options.items():
        name = _KALDI_NAMES.get(key, key)
        require(name not in ours, f"{name} is given twice, once under Kaldi's name. Remove one.")
        if name in _KALDI_FIXED:
            only, why = _KALDI_FIXED[name]
            require(str(value).lower() == str(only).lower(), f"{name} cannot be {value}. {why}")
        elif name == "skip_dims" and isinstance(value, str):
            ours[name] = [dim for dim in value.split(":") if dim]
        else:
            ours[name] = value
    return ours


def _with_option_file(section: str, options: Json) -> Json:
    """The options of the Kaldi file under `conf`, overlaid with the section's own."""
    conf = options.pop("conf", None)
    if conf is None:
        return options
    try:
        from_file = checked({section: _in_our_terms(read_option_file(_absolute(conf)))})[section]
    except ConfigError as error:
        raise ConfigError(f"{conf}: {error}") from None
    if section == "features":
        is_mfcc = "mfcc" in Path(conf).name.lower() or "num_ceps" in from_file
        from_file = {"preset": "kaldi", "type": "mfcc" if is_mfcc else "fbank"} | from_file
    return from_file | options


def _cross_check(settings: Settings) -> None:
    filters.check(settings.features)
    settings.cmvn.check_dim(settings.features.dim)
    mode = settings.cmvn.mode
    require(
        not set("{}") & set(settings.output),
        f"The output '{settings.output}' has braces, which Snakemake reads as wildcards. "
        "Choose another path.",
    )
    require(
        not settings.use_speakers or mode in ("online", "speaker"),
        f"cmvn.use_speakers has no meaning in mode '{mode}'. Remove it, or use mode 'online'.",
    )
    require(
        settings.stats is None or settings.needs_global_stats,
        f"cmvn.stats has no meaning in mode '{mode}'. Remove it, or use 'online' or 'global'.",
    )
    require(
        settings.normalizes or not settings.deltas.order,
        "Deltas are added to the normalized features, and the CMVN mode is 'none'. "
        "For deltas alone, set cmvn to {mode: utterance, norm_means: false}.",
    )
    require(
        bool(settings.copies),
        "With keep_raw: false and the CMVN mode 'none', nothing would be stored. Change one.",
    )
    require(
        settings.dtype == "float32" or settings.features.use_log_fbank,
        "Filter energies without the logarithm do not fit float16. Use storage.dtype: float32.",
    )
    named = {f"shuffled.{name}": splits for name, splits in settings.shuffled.items()}
    if settings.stats is None:
        named["cmvn.stats_from"] = settings.stats_from
    for key, splits in named.items():
        for split in splits:
            require(
                split in settings.corpus or not settings.corpus,
                f"{key} names the split '{split}', but the corpus has "
                f"{', '.join(settings.corpus)}. Set {key} to some of those.",
            )
    for name in settings.shuffled.keys() & settings.corpus.keys():
        raise ConfigError(f"shuffled.{name} has the name of a split. Give it another.")
