"""Picks a decoder by a file's content. Its name, and what is installed, play no part."""

from melmill.audio.decoder import Decoder, Unsupported, truncated
from melmill.audio.headers import after_id3, check_ogg, check_sphere
from melmill.audio.mp3 import count_mp3_samples
from melmill.audio.sndfile import SndfileDecoder
from melmill.audio.source import Source
from melmill.audio.wav import PcmDecoder, is_wav, read_wav_header
from melmill.errors import Rejected

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".aif", ".aifc", ".aiff", ".au", ".caf", ".sph", ".nist"}
    | {".flac", ".ape", ".shn", ".wv", ".mp2", ".mp3", ".oga", ".ogg", ".opus", ".amr", ".wma"}
    | {".aac", ".m4a", ".m4b", ".mp4", ".mka", ".mkv", ".webm"}
)
"""What counts as audio in a folder, in lower case. A manifest may name any file."""
LESSER_SUFFIXES = frozenset(
    {".3g2", ".3ga", ".3gp", ".3gpp", ".ac3", ".mpga", ".spx", ".weba"}
    | {".avr", ".ircam", ".mat4", ".mat5", ".mpc2k", ".paf", ".pvf", ".sds", ".svx", ".voc"}
    | {".wavex", ".wve"}
)
"""These count too, but give way to a file of the same name with one of the above."""
UNREAD_SUFFIXES = frozenset(
    {".pcm", ".raw", ".gsm", ".ul", ".ulaw", ".al", ".alaw", ".vox", ".g722", ".g729", ".sln"}
    | {".silk", ".snd", ".sd2", ".wv1", ".wv2", ".dss", ".avi", ".flv", ".m4v", ".mov", ".mpg"}
    | {".wmv", ".htk", ".xi"}
)
"""What may well be audio, but has no header, or may as well be something else."""

_LFS_POINTER = b"version https://git-lfs"


def is_audio_name(name: str) -> bool:
    suffix = name[name.rfind(".") :].lower()
    return suffix in AUDIO_SUFFIXES or suffix in LESSER_SUFFIXES


def open_decoder(source: Source) -> Decoder:
    if source.head.startswith(_LFS_POINTER):
        raise Rejected("unreadable", f"{source.name} is a Git LFS pointer; run `git lfs pull`")
    try:
        return _open_common(source)
    except Unsupported as refusal:
        return _open_ffmpeg(source, str(refusal))


def _open_common(source: Source) -> Decoder:
    if is_wav(source.head):
        header = read_wav_header(source)
        if header.codec:
            return PcmDecoder(source, header)
    elif source.head.startswith(b"NIST_1A"):
        check_sphere(source)
    elif (start := after_id3(source)) > source.size:
        raise truncated(source.name, "it ends within its ID3 tag")
    elif source.read(start, 4) == b"OggS":
        check_ogg(source, start)
    elif source.read(start, 1) == b"\xff":
        return SndfileDecoder(source, count_mp3_samples(source, start))
    decoder = SndfileDecoder(source)
    if decoder.codec.startswith(("mp3", "mpeg")):  # inside WAV, or after padding
        decoder.close()
        raise Unsupported("it is MPEG audio whose length libsndfile can only guess")
    return decoder


def _open_ffmpeg(source: Source, why: str) -> Decoder:
    try:
        from melmill.audio.ffmpeg import FfmpegDecoder
    except ModuleNotFoundError as error:
        if error.name != "av":
            raise
        raise Rejected(
            "unreadable",
            f"{source.name} needs PyAV, which is not installed ({why}); run `pip install av`",
        ) from None
    try:
        return FfmpegDecoder(source)
    except Unsupported as refusal:
        raise Rejected(
            "unreadable",
            f"{source.name} cannot be decoded ({why}; {refusal}); convert it to WAV or FLAC",
        ) from None
