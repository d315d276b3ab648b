"""Each toolkit's front end: its own code if that is at hand, or else its definition in torch.stft.

They take a 1-D tensor. The definitions work in its dtype, so they are oracles in float64 too.
"""

from functools import cache, partial

import numpy as np
import torch
import torchaudio
from torch.nn.functional import pad
from transformers import SeamlessM4TFeatureExtractor
from transformers.audio_utils import mel_filter_bank


@cache
def _slaney(rate, size, bins, top):
    return mel_filter_bank(size // 2 + 1, bins, 0, top or rate / 2, rate, "slaney", "slaney")


def slaney(spectrum, rate, bins, top=None):
    size = 2 * (spectrum.shape[1] - 1)
    return spectrum @ torch.tensor(_slaney(rate, size, bins, top), dtype=spectrum.dtype)


def power(x, size, hop, window, **framing):
    spectrum = torch.stft(x, size, hop, len(window), window, return_complex=True, **framing)
    return torch.view_as_real(spectrum).square().sum(dim=2).T


def hann(x, length, periodic=True):
    return torch.hann_window(length, periodic, dtype=x.dtype)


def gan_magnitudes(x, epsilon):
    padded = pad(x[None], (384, 384), "reflect")[0]
    return (power(padded, 1024, 256, hann(x, 1024), center=False) + epsilon).sqrt()


def gan(x, rate, bins, top=None):
    return slaney(gan_magnitudes(x, 1e-9), rate, bins, top).clamp(min=1e-5).log()


def nemo(x, pad_mode, drop_last):
    emphasized = torch.cat([x[:1], x[1:] - 0.97 * x[:-1]])
    spectrum = power(emphasized, 512, 160, hann(x, 320, periodic=False), pad_mode=pad_mode)
    mels = (slaney(spectrum, 16000, 64) + 2**-24).log()[: len(spectrum) - drop_last]
    deviation = mels.std(dim=0) if len(mels) > 1 else 0
    return (mels - mels.mean(dim=0)) / (deviation + 1e-5)


def espnet(x):
    return slaney(power(x, 512, 128, hann(x, 512)), 16000, 80).clamp(min=1e-10).log()


def librosa(x):
    return slaney(power(x, 2048, 512, hann(x, 2048), pad_mode="constant"), 22050, 128)


def speechbrain(x):
    window = torch.hamming_window(400, dtype=x.dtype)
    mels = np.linspace(0, 2595 * np.log10(1 + 8000 / 700), 42)
    points = 700 * (10 ** (mels / 2595) - 1)
    slopes = (np.linspace(0, 8000, 201)[:, None] - points[1:-1]) / np.diff(points)[:-1]
    bank = torch.tensor(1 - np.abs(slopes), dtype=x.dtype).clamp(min=0)
    energies = power(x, 400, 160, window, pad_mode="constant") @ bank
    decibels = 10 * energies.clamp(min=1e-10).log10()
    return decibels.maximum(decibels.max() - 80)


_vocos = torchaudio.transforms.MelSpectrogram(24000, 1024, hop_length=256, n_mels=100, power=1)
_torchaudio = cache(torchaudio.transforms.MelSpectrogram)
_seamless = SeamlessM4TFeatureExtractor()


def funasr(x):
    frames = torchaudio.compliance.kaldi.fbank(
        x[None] * 32768, num_mel_bins=80, window_type="hamming", dither=0, energy_floor=0
    )
    last = len(frames) - 1
    rows = [[min(max(at + by, 0), last) for by in range(-3, 4)] for at in range(0, last + 1, 6)]
    return frames[torch.tensor(rows)].flatten(1)


DEFINITIONS = {
    "hifigan": partial(gan, rate=22050, bins=80, top=8000),
    "bigvgan": partial(gan, rate=24000, bins=100),
    "vits": partial(gan_magnitudes, epsilon=1e-6),
    "nemo": partial(nemo, pad_mode="constant", drop_last=True),
    "nemo-2.4": partial(nemo, pad_mode="reflect", drop_last=False),
    "espnet": espnet,
    "speechbrain": speechbrain,
    "librosa": librosa,
}
TOOLKITS = DEFINITIONS | {
    "vocos": lambda x: _vocos(x).T.clamp(min=1e-7).log(),
    "f5": lambda x: _vocos(x).T.clamp(min=1e-5).log(),
    "torchaudio": lambda x: _torchaudio()(x).T,
    "w2v-bert": lambda x: _seamless(x.numpy(), sampling_rate=16000).input_features[0],
    "funasr": funasr,
}
SHORTEST = dict.fromkeys(["hifigan", "bigvgan", "vits"], 385) | {"vocos": 513, "f5": 513}
SHORTEST |= {"nemo": 160, "nemo-2.4": 257, "espnet": 257, "speechbrain": 1, "librosa": 1}
SHORTEST |= {"torchaudio": 201, "w2v-bert": 560, "funasr": 400}
"""The fewest samples of which each gives a frame that is finite."""
