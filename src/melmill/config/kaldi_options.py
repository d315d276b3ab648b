"""Options as Kaldi spells them, in the config or in a file such as mfcc.conf."""

import logging
from pathlib import Path

from melmill.base import Json
from melmill.base.files import expanded
from melmill.config.schema import as_boolean, checked
from melmill.corpus import read_option_file
from melmill.errors import ConfigError, CorpusError, require

_NAMES = {"sample_frequency": "sample_rate", "norm_mean": "norm_means"}
_FIXED: dict[tuple[str, str], tuple[object, str]] = {
    ("features", "allow_downsample"): (True, "Audio at another rate is always resampled."),
    ("features", "allow_upsample"): (True, "Audio at another rate is always resampled."),
    ("features", "subtract_mean"): (False, "Use the CMVN mode 'utterance' instead."),
    ("features", "debug_mel"): (False, "Remove it."),
    ("features", "output_format"): ("kaldi", "melmill writes no HTK files."),
    ("features", "channel"): (-1, "Use the config's own `channel`."),
    ("features", "min_duration"): (0, "Use min_duration on a split of `corpus`."),
    ("features", "vtln_map"): ("", "Put spk2warp or utt2warp in the data directory."),
    ("features", "utt2spk"): ("", "Speakers come from the corpus."),
    ("cmvn", "utt2spk"): ("", "Use the mode 'speaker'."),
    ("cmvn", "spk2utt"): ("", "Set cmvn.use_speakers."),
    ("cmvn", "reverse"): (False, "melmill cannot undo CMVN."),
}
"""Kaldi's options that have one possible value here, and the cure for any other."""

log = logging.getLogger(__name__)


def in_our_terms(section: str, options: Json) -> Json:
    ours: Json = {}
    for key, value in options.items():
        name = _NAMES.get(key, key)
        require(name not in ours, f"{name} is given twice, once under Kaldi's name. Remove one.")
        if (section, name) in _FIXED:
            only, cure = _FIXED[section, name]
            given = as_boolean(value) if isinstance(only, bool) else value
            require(str(given) in (f"{only}", f"{only}.0"), f"{name} cannot be {value}. {cure}")
        else:
            ours[name] = _columns(value) if name == "skip_dims" else value
    return ours


def with_option_file(section: str, options: Json) -> Json:
    """The options of the file under `conf`, overlaid with the section's own."""
    if (conf := options.pop("conf", None)) is None:
        return options
    try:
        written = read_option_file(expanded(conf))
    except CorpusError as error:
        raise ConfigError(f"{section}.conf: {error}") from None
    try:
        require("conf" not in written, "--conf names another file. Merge the two.")
        from_file = checked({section: in_our_terms(section, written)})[section]
        if section == "features":
            kind = _feature_type(Path(conf).name.lower(), from_file, options.get("type"))
            from_file = {"preset": "kaldi", "type": kind} | from_file
    except ConfigError as error:
        raise ConfigError(f"{conf}: {error}") from None
    for key in options:
        if from_file.get(key, options[key]) != options[key]:
            says = f"{section}.{key}: {options[key]} overrides {from_file[key]}"
            log.warning("%s, which comes with %s. Remove the key to follow the file.", says, conf)
    return from_file | options


def _columns(value: object) -> object:
    require(
        not isinstance(value, int) or value < 60,
        f"skip_dims is {value}, which may be what YAML makes of a colon (1:2 is 62). "
        "Write a list, such as [1, 2].",
    )
    return [column for column in value.split(":") if column] if isinstance(value, str) else value


def _feature_type(file_name: str, options: Json, given: str | None) -> str:
    """Kaldi's files do not say which program they are for, but their names do."""
    named = [kind for kind in ("fbank", "mfcc") if kind in file_name]
    if len(named) == 1:
        return named[0]
    if options.keys() & {"type", "num_ceps", "cepstral_lifter"}:
        return "mfcc"
    if not given:
        raise ConfigError(
            "its name does not tell whether it is for fbank or mfcc. Set features.type."
        )
    return given
