"""Toolkits' listings, each as what it adds to the usual names of columns."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from melmill.base import Json


class Layout(NamedTuple):
    name: str
    signature: str = ""
    """The columns that it must have, as they are spelled."""
    columns: tuple[tuple[str, str], ...] = ()
    """Each a meaning and a name, for meanings that no usual name has. The first found wins."""
    unused: tuple[str, ...] = ()
    """Usual names that mean something else here."""
    time_unit: str | None = None
    audio: str = ""
    """Makes a path of the audio column."""
    folder: str = ""
    """One more place for relative paths, from the listing's folder."""
    span: tuple[str, re.Pattern[str]] | None = None
    """A column whose cells may hold bounds in samples. The pattern's groups name their meaning."""
    reads_to_end: bool = False
    """Whether a span of no length, or one that is far too long, stands for all that is left."""
    crops: bool = True
    """See `Utterance.crop`. It never holds in a table."""
    shows: Callable[[Json], bool] | None = None
    """What the first row must show, where the names leave it open."""


def _bounds_are_samples(row: Json) -> bool:
    """Some recipes count seconds, and then the duration is what lies between the bounds."""
    try:
        start, stop, duration = (float(row[name]) for name in ("start", "stop", "duration"))
    except (KeyError, ValueError):
        return False
    return start.is_integer() and stop.is_integer() and abs(stop - start - duration) > 1


_SLICE = re.compile(r"(?P<audio>.+(?<!\.zip)):(?P<start>\d+):(?P<duration>\d+)")
_OPTIONS = re.compile(
    r"(?:.*?\b(?:start:(?P<start>\d+)|stop:(?P<end>\d+)|frames:(?P<duration>\d+)))+.*"
)
_SPEECHBRAIN = Layout("SpeechBrain", reads_to_end=True, crops=False)
_IN_SAMPLES = _SPEECHBRAIN._replace(time_unit="samples", unused=("duration",))
_WAV = ("audio", "wav.file"), ("audio", "wav.files"), ("start", "wav.start"), ("end", "wav.stop")
_HUGGING_FACE = Layout("Hugging Face", "file_name")

LJSPEECH = Layout("LJSpeech", "id text normalized_text", (("audio", "id"),), audio="wavs/{}.wav")
WAV2VEC = Layout("fairseq wav2vec", "path n_frames", span=("path", _SLICE))
MUST_C = Layout("MuST-C", "wav offset duration speaker_id", folder="../wav")

TABLES = (
    _IN_SAMPLES._replace(signature="ID duration wav start stop", shows=_bounds_are_samples),
    _SPEECHBRAIN._replace(signature="ID duration wav wav_opts", span=("wav_opts", _OPTIONS)),
    Layout("SpeechBrain", "ID duration wav"),
    Layout(
        "fairseq speech-to-text",
        "id audio n_frames",
        (("text", "src_text"), ("text", "tgt_text")),
        span=("audio", _SLICE),
    ),
    Layout("Common Voice", "client_id path sentence"),
    Layout("Coqui", "audio_file text", (("speaker", "speaker_name"),)),
    _HUGGING_FACE,
    Layout("a table"),
)
_NEMO = Layout("NeMo", "audio_filepath", (("text_file", "text_filepath"),), reads_to_end=True)
_FUNASR = Layout("FunASR", "key source target", (("audio", "source"), ("text", "target")))
OBJECTS = (
    _NEMO,
    _NEMO._replace(signature="audio_filename"),
    _FUNASR,
    _FUNASR._replace(signature="source source_len target"),
    Layout("WeNet", "key wav txt"),
    MUST_C,
    Layout("Hugging Face", "audio.path", (("audio", "audio.path"),)),
    _HUGGING_FACE,
    Layout("JSON objects"),
)
KEYED = (
    _IN_SAMPLES._replace(signature="wav.file", columns=_WAV),
    _IN_SAMPLES._replace(signature="wav.files", columns=_WAV),
    _SPEECHBRAIN._replace(columns=(("audio", "files"),)),
)
"""Of one JSON object, whose keys are the ids."""


def recognise(layouts: Sequence[Layout], names: Sequence[str], first: Sequence[str] = ()) -> Layout:
    """The last of `layouts` has no signature."""
    row = dict(zip(names, first, strict=False))
    return next(
        layout
        for layout in layouts
        if set(layout.signature.split()) <= set(names) and (not layout.shows or layout.shows(row))
    )
