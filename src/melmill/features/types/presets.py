"""Each toolkit's front end, as the options in which it differs from Lhotse's fbank."""

from typing import Any

Preset = dict[str, Any]

KALDI: Preset = {"sample_scale": 32768.0, "dither": 1.0, "snip_edges": True, "num_mel_bins": 23}
KALDI |= {"high_freq": 0.0, "energy_floor": 0.0}

_STFT: Preset = {"framing": "center", "pad_mode": "reflect", "low_freq": 0, "high_freq": 0}
_STFT |= {"window_type": "hanning", "periodic_window": True}
_STFT |= {"remove_dc_offset": False, "preemphasis_coefficient": 0}
_SLANEY: Preset = {"mel_scale": "slaney", "normalize_filters": True}
_LINEAR: Preset = {"use_log_fbank": False, "num_mel_bins": 128, "allow_empty_filters": True}

_TTS: Preset = _STFT | {"n_fft": 1024, "win_length": 1024, "hop_length": 256}
_TTS |= {"use_power": False, "log_floor": 1e-5}
_GAN: Preset = _TTS | _SLANEY | {"sample_rate": 22050, "framing": "same", "magnitude_epsilon": 1e-9}
_F5: Preset = _TTS | {"sample_rate": 24000, "mel_scale": "htk", "num_mel_bins": 100}

_NEMO: Preset = _STFT | _SLANEY | {"frame_length": 20, "periodic_window": False, "num_mel_bins": 64}
_NEMO |= {"preemphasis_coefficient": 0.97, "preemphasize_signal": True}
_NEMO |= {"log_floor": 0, "log_offset": 2.0**-24, "normalize_utterance": True}

_ESPNET: Preset = _STFT | _SLANEY | {"n_fft": 512, "win_length": 512, "hop_length": 128}
_ESPNET |= {"log_floor": 1e-10}

_SPEECHBRAIN: Preset = _STFT | {"n_fft": 400, "window_type": "hamming", "pad_mode": "zeros"}
_SPEECHBRAIN |= {"mel_scale": "speechbrain", "num_mel_bins": 40}
_SPEECHBRAIN |= {"log_unit": "db", "log_floor": 1e-10, "dynamic_range": 80}

_TORCHAUDIO: Preset = _STFT | _LINEAR | {"n_fft": 400, "win_length": 400, "hop_length": 200}
_TORCHAUDIO |= {"mel_scale": "htk"}

_LIBROSA: Preset = _STFT | _SLANEY | _LINEAR | {"sample_rate": 22050, "pad_mode": "zeros"}
_LIBROSA |= {"n_fft": 2048, "win_length": 2048, "hop_length": 512}

_KALDI_80: Preset = KALDI | {"dither": 0, "num_mel_bins": 80}
_W2V_BERT: Preset = _KALDI_80 | {"stack_frames": 2, "stack_shift": 2, "normalize_utterance": True}
_W2V_BERT |= {"variance_offset": 1e-7, "deviation_offset": 0}

_FUNASR: Preset = _KALDI_80 | {"window_type": "hamming"}
_FUNASR |= {"stack_frames": 7, "stack_shift": 6, "stack_centered": True}

TOOLKITS: dict[str, Preset] = {
    "hifigan": _GAN | {"high_freq": 8000},
    "bigvgan": _GAN | {"sample_rate": 24000, "num_mel_bins": 100},
    "vits": _GAN | {"magnitude_epsilon": 1e-6},
    "vocos": _F5 | {"log_floor": 1e-7},
    "f5": _F5,
    "nemo": _NEMO | {"framing": "center_drop_last", "pad_mode": "zeros"},
    "nemo-2.4": _NEMO,
    "espnet": _ESPNET,
    "speechbrain": _SPEECHBRAIN,
    "torchaudio": _TORCHAUDIO,
    "librosa": _LIBROSA,
    "w2v-bert": _W2V_BERT,
    "funasr": _FUNASR,
}
"""Their models take the features as they are, so by default no CMVN follows."""

USUAL_TYPES = {"vits": "spectrogram"}
"""Where that is not fbank."""
