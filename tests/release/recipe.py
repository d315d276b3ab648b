"""What the release was given to make the files in `data/`."""

import hashlib
import shutil
from pathlib import Path

import llvmlite.binding
import soundfile
import torch

DATA = Path(__file__).with_name("data")
DEMO = Path(__file__).parents[2] / "demo" / "audio"
HOME = Path("/srv/melmill")
"""Where the outputs and their audio lay."""

RECORDINGS = ["train/austen-0880.wav", "train/cards-001.flac", "train/cards-003.flac"]
CONFIGS = {
    "usual": {},
    "compact": {"storage": {"dtype": "float16"}, "keep_raw": False, "deltas": {"order": 2}},
    "whisper": {"features": {"type": "whisper"}, "cmvn": {"mode": "none"}},
}
FBANK = {"preset": "kaldi", "num_mel_bins": 40, "seed": 7, "window_type": "hamming"}
CMVN = {"cmn_window": 50, "speaker_frames": 40, "global_frames": 20, "norm_vars": True}
EXTRACTOR = {"num_mel_bins": 24, "frame_shift": 12.5}


def copy_audio(folder, recordings=RECORDINGS):
    """With the transcripts. Returns `folder`."""
    folder.mkdir(exist_ok=True)
    for recording in recordings:
        shutil.copy(DEMO / recording, folder)
        shutil.copy((DEMO / recording).with_suffix(".txt"), folder)
    return folder


def speech():
    """One second at 16 kHz."""
    return torch.from_numpy(soundfile.read(DEMO / RECORDINGS[0], 16000, dtype="float32")[0])


def processor_kind():
    """Another kind may round otherwise."""
    kind = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    return hashlib.sha256(repr(kind).encode()).hexdigest()[:16]
