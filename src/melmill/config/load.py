"""From what a user wrote to `Settings`: defaults, shorthands and the cross-checks."""

import os
import re
from collections.abc import Mapping
from typing import Any

import yaml

from melmill import bundled
from melmill.audio.containers.remote import is_url
from melmill.base import Json
from melmill.base.files import expanded
from melmill.config.kaldi_options import in_our_terms, with_option_file
from melmill.config.schema import checked
from melmill.config.settings import TICK_POWER, Settings, Source
from melmill.config.storage import check_options, checked_url
from melmill.config.subsets import in_order, subset
from melmill.errors import ConfigError, require
from melmill.features.types import TOOLKITS, feature_type
from melmill.options import CmvnOptions, DeltaOptions

_LOCATION_KEYS = ("path", "recordings", "supervisions")
MAX_DELTA_REACH = 200


def load_settings(config: Mapping[str, Any]) -> Settings:
    """Raises ConfigError, naming the key, for anything that cannot be honoured."""
    given = dict(config)
    if "corpus" in given:
        given["corpus"] = _spelled_out(given["corpus"])
    if isinstance(mode := given.get("cmvn"), str):  # or `none` would pass for an empty section
        raise ConfigError(f"Config key 'cmvn' is a section. Write cmvn: {{mode: {mode}}}.")
    for section in ("features", "cmvn"):
        if isinstance(given.get(section), dict):
            given[section] = in_our_terms(section, given[section])
    given = checked(given)
    for section in ("features", "cmvn"):
        given[section] = with_option_file(section, given.get(section) or {})
    merged = yaml.safe_load(bundled.DEFAULT_CONFIG.read_text())
    for key, value in given.items():
        merged[key] = merged[key] | (value or {}) if isinstance(merged[key], dict) else value
    corpus = {
        split: _source(split, source, merged["channel"])
        for split, source in (merged.pop("corpus") or {}).items()
    }
    require(not is_url(merged["output"]), "The output cannot be a URL. Choose a folder.")
    cmvn = merged.pop("cmvn")
    stats_from, stats = cmvn.pop("stats_from"), cmvn.pop("stats")
    if len(corpus) == 1 and "stats_from" not in given["cmvn"]:
        stats_from = list(corpus)
    if given["features"].get("preset") in TOOLKITS and "mode" not in given["cmvn"]:
        cmvn["mode"] = "none"
    use_speakers = cmvn.pop("use_speakers")
    del merged["channel"], merged["features"]  # a preset brings its own type and rate
    settings = Settings(
        corpus=corpus,
        output=os.path.normpath(expanded(merged.pop("output"))),
        features=feature_type(**given["features"]),
        cmvn=CmvnOptions(**cmvn),
        stats_from=stats_from,
        stats=stats and _absolute(stats),
        use_speakers=use_speakers,
        deltas=DeltaOptions(**merged.pop("deltas")),
        validation_samples=merged.pop("validation")["samples"],
        subsets={name: subset(name, own) for name, own in merged.pop("subsets").items()},
        **merged.pop("storage"),
        **merged,
    )
    if settings.features.IS_FIXED:  # even a default's value would be ignored
        settings.features.refuse_foreign(given["features"].keys() - {"preset", "sample_rate"})
    _check_combinations(settings)
    _check_splits(settings)
    return settings


def _absolute(path: str) -> str:
    return os.path.normpath(expanded(path).absolute())


def _place(path: str) -> str:
    path = path.removeprefix("file://")
    return checked_url(path) if is_url(path) else _absolute(path)


def _one_or_several(paths: str | list[str]) -> str | list[str]:
    if isinstance(paths, str):
        return _place(paths)
    return list(map(_place, paths)) if len(paths) > 1 else _place(paths[0])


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
    location = {key: _one_or_several(source[key]) for key in _LOCATION_KEYS if key in source}
    require(
        list(location) in (["path"], ["recordings"], ["recordings", "supervisions"]),
        f"corpus.{split} needs either 'path', or 'recordings' with optional 'supervisions'.",
    )
    require(
        (source.get("min_duration") or 0) <= (source.get("max_duration") or float("inf")),
        f"corpus.{split}: min_duration is above max_duration, which leaves nothing.",
    )
    rest: Json = {"channel": channel} | {k: v for k, v in source.items() if k not in _LOCATION_KEYS}
    for key in "root", "exclude":
        if isinstance(rest.get(key), str):
            rest[key] = _place(rest[key])
    if "speaker_pattern" in rest:
        _check_pattern(f"corpus.{split}.speaker_pattern", rest["speaker_pattern"])
    return Source(location, speeds=[float(s) for s in rest.pop("speeds", [1])], **rest)


def _check_pattern(key: str, pattern: str) -> None:
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise ConfigError(f"{key} is no regular expression: {error}. Correct it.") from None
    require(groups > 0, f"{key} has no group. Put brackets round the speaker, as in '^(.+?)/'.")


def _check_combinations(settings: Settings) -> None:
    check_options(settings.storage_options)
    settings.features.mel_bank()  # refuses empty filters
    settings.cmvn.check_dim(settings.features.dim)
    mode, reach = settings.cmvn.mode, settings.deltas.order * settings.deltas.window
    require(
        reach <= MAX_DELTA_REACH,
        f"deltas.order times deltas.window is {reach} frames, and the limit is "
        f"{MAX_DELTA_REACH}. Lower either; Kaldi's recipes use 2 and 2.",
    )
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
    require(
        not settings.is_compact or settings.features.use_log_fbank,
        "lilcom rounds all values to the same steps, which ruins filter energies without the "
        "logarithm. Use storage.compression: none.",
    )
    require(
        not settings.is_compact or settings.dtype == "float32",
        "lilcom has its own rounding, and gives float32 back. Remove storage.dtype.",
    )
    require(
        settings.is_compact or settings.tick_power == TICK_POWER,
        "storage.tick_power has no meaning without compression. Add storage.compression: lilcom.",
    )


def _check_splits(settings: Settings) -> None:
    for split, source in settings.corpus.items():
        require(
            source.window is None
            or source.window * settings.features.sample_rate >= settings.features.window,
            f"corpus.{split}.window is {source.window} seconds, less than a frame. Lengthen it.",
        )
    parts, manifests = [*settings.corpus, *settings.subsets], settings.manifests
    for name in (name for name in manifests if manifests.count(name) > 1):
        key = "shuffled" if name in settings.shuffled else "subsets"
        raise ConfigError(f"{key}.{name} has the name of a split or subset. Give it another.")
    named = {f"shuffled.{name}": (own, parts) for name, own in settings.shuffled.items()}
    named |= {f"subsets.{n}.from": ([own.source], manifests) for n, own in settings.subsets.items()}
    if settings.stats is None:
        named["cmvn.stats_from"] = settings.stats_from, manifests
    for key, (splits, known) in named.items():
        by_default = ", as it does by default" * (key == "cmvn.stats_from" and splits == ["train"])
        for split in splits:
            require(
                split in known or not settings.corpus,
                f"{key} names the split '{split}'{by_default}, but the corpus has "
                f"{', '.join(known)}. Set {key} to some of those.",
            )
    in_order(settings.subsets, settings.shuffled)  # refuses a circle
