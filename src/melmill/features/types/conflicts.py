"""The combinations of options that make no sense, or that would leave one without effect."""

from melmill.errors import ConfigError, require
from melmill.options import FeatureOptions, changed

_LEAST_NORMAL = 1e-37
"""Float32 loses precision below about this."""

_EXCLUSIVE = [
    ("win_length", "frame_length"),
    ("hop_length", "frame_shift"),
    ("n_fft", "round_to_power_of_two"),
    ("framing", "snip_edges"),
    *(("mel_scale", name) for name in ("vtln_warp", "vtln_low", "vtln_high")),
    *(("dynamic_range", name) for name in ("normalize_utterance", "stack_frames", "use_energy")),
]
"""Of each pair, one has to keep its default."""


def refuse_conflicts(options: FeatureOptions) -> None:
    for name, reason in options.idle().items():
        raise ConfigError(f"{name} has no meaning {reason}. Remove it.")
    given = set(changed(options))
    for pair in filter(given.issuperset, _EXCLUSIVE):
        values = " and ".join(f"{name}: {getattr(options, name)}" for name in pair)
        cures = " or ".join(f"{name}: {getattr(FeatureOptions, name)}" for name in pair)
        raise ConfigError(f"{values} do not go together. Set {cures}.")
    require(
        not (options.normalize_filters and options.mel_scale == "kaldi"),
        "Kaldi's filters are not normalized. Change mel_scale, or set normalize_filters: false.",
    )
    require(
        not (options.preemphasize_signal and options.use_energy and options.raw_energy),
        "With preemphasize_signal no frame is raw. Set raw_energy: false.",
    )
    require(
        max(options.log_floor, options.log_offset) >= _LEAST_NORMAL,
        f"Silence would have no logarithm. Raise log_floor or log_offset to {_LEAST_NORMAL:g}.",
    )
    require(
        not 0 < options.magnitude_epsilon < _LEAST_NORMAL,
        f"magnitude_epsilon is too small for float32. Choose 0, or at least {_LEAST_NORMAL:g}.",
    )
    require(
        options.variance_offset + options.deviation_offset >= _LEAST_NORMAL,
        "A constant column would be divided by 0. Raise variance_offset or deviation_offset.",
    )
    require(
        options.stack_shift <= options.stack_frames,
        f"stack_shift is {options.stack_shift} and stack_frames {options.stack_frames}, which "
        "would skip frames. Lower the first, or raise the second.",
    )
