"""Decoding on the CPU: any audio file, or a command's output, as samples on one scale."""

from melmill.audio.decoder import AudioInfo
from melmill.audio.estimate import estimate_seconds
from melmill.audio.formats import AUDIO_SUFFIXES
from melmill.audio.recording import Recording, flac_info, open_audio, probe
from melmill.audio.source import audio_files

__all__ = [
    "AUDIO_SUFFIXES",
    "AudioInfo",
    "Recording",
    "audio_files",
    "estimate_seconds",
    "flac_info",
    "open_audio",
    "probe",
]
