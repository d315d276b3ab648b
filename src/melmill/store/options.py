"""Options as they enter names and stored files, where a new one must change nothing by itself."""

from dataclasses import fields

from melmill.base import Json
from melmill.options import CmvnOptions, DeltaOptions, FeatureOptions

# Those of format version 1. Never add to them: every user would have to extract again.
_ALWAYS_STORED = {
    FeatureOptions: """
        type sample_rate sample_scale frame_length frame_shift snip_edges dither seed
        remove_dc_offset preemphasis_coefficient window_type blackman_coeff round_to_power_of_two
        num_mel_bins low_freq high_freq vtln_warp vtln_low vtln_high use_energy raw_energy
        energy_floor htk_compat use_power use_log_fbank num_ceps cepstral_lifter
    """,
    CmvnOptions: """
        mode cmn_window speaker_frames global_frames min_cmn_window center norm_means norm_vars
        skip_dims
    """,
    DeltaOptions: "order window",
}


def stored_options(options: FeatureOptions | CmvnOptions | DeltaOptions) -> Json:
    """A later option is left out while it has its default."""
    always = next(v for kind, v in _ALWAYS_STORED.items() if isinstance(options, kind)).split()
    values = ((field, getattr(options, field.name)) for field in fields(options))
    return {f.name: value for f, value in values if f.name in always or value != f.default}


def later_defaults() -> Json:
    """What stored feature options mean by leaving one out."""
    always = _ALWAYS_STORED[FeatureOptions].split()
    return {f.name: f.default for f in fields(FeatureOptions) if f.name not in always}
