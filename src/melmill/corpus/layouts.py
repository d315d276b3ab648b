"""Toolkits' listings, each as what it adds to the usual names of columns."""

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from melmill.base import Json


class ListingLayout(NamedTuple):
    name: str
    signature: str = ""
    """The columns that it must have, as they are spelled. Here and below, `*` is a wildcard."""
    columns: Mapping[str, str] = {}
    """More names for each meaning, which count where no usual name is present."""
    fixed: Mapping[str, str | None] = {}
    """As the config's `columns`: these go before the usual names."""
    time_unit: str | None = None
    bounds: tuple[str, re.Pattern[str]] | None = None
    """A column, named after the audio's, whose cells may hold bounds in samples."""
    audio: str = ""
    """Makes a path of the audio column."""
    folder: str = ""
    """One more place for relative paths, from the listing's folder."""
    literal: bool = False
    """Whether quotes are always text."""
    reads_to_end: bool = False
    """Whether a span may ask for more than there is, to get all that is left."""
    starts_at_offset: bool = False
    """Whether `offset` is the start even beside a column `start`."""
    crops: bool = True
    """Whether a duration alone may cut a recording short. It never does in a table."""
    shows: Callable[[Json], bool] | None = None
    """What the first row must show, where the names leave it open."""


def _bounds_are_samples(row: Json) -> bool:
    """A table may count seconds under the same names. Its duration then lies between them."""
    try:
        start, stop, duration = (float(row[name]) for name in ("start", "stop", "duration"))
    except (KeyError, ValueError):
        return False
    return start.is_integer() and stop.is_integer() and abs(stop - start - duration) > 0.05


_SLICE = re.compile(r"(?P<audio>.+(?<!\.zip)):(?P<start>\d+):(?P<duration>\d+)")
_OPTIONS = re.compile(
    r"(?:.*?\b(?:start:(?P<start>\d+)|stop:(?P<end>\d+)|frames:(?P<duration>\d+)))+.*"
)
_SPEECHBRAIN = ListingLayout(
    "SpeechBrain", columns={"audio": "files *_wav"}, reads_to_end=True, crops=False
)
_IN_SAMPLES = _SPEECHBRAIN._replace(
    fixed={"start": "start", "end": "stop", "duration": None}, time_unit="samples"
)
_FAIRSEQ = ListingLayout(
    "fairseq speech-to-text", columns={"text": "src_text tgt_text"}, bounds=("{}", _SLICE)
)
_NEMO = ListingLayout(
    "NeMo", columns={"text_file": "text_filepath"}, reads_to_end=True, starts_at_offset=True
)
_FUNASR = ListingLayout("FunASR", columns={"audio": "source", "text": "target"})
_AUDIOFOLDER = ListingLayout("Hugging Face", "*file_name*", {"audio": "*_file_name *file_names"})

LJSPEECH = ListingLayout(
    "LJSpeech", "id text normalized_text", {"audio": "id"}, audio="wavs/{}.wav", literal=True
)
WAV2VEC = ListingLayout("fairseq wav2vec", "path n_frames", literal=True)
MUST_C = ListingLayout("MuST-C", "wav offset duration speaker_id", folder="../wav")

TABLES = (
    _IN_SAMPLES._replace(signature="ID *wav", shows=_bounds_are_samples),
    _SPEECHBRAIN._replace(signature="ID duration *_opts", bounds=("{}_opts", _OPTIONS)),
    _SPEECHBRAIN._replace(signature="ID duration *wav"),
    _FAIRSEQ._replace(signature="id audio n_frames tgt_text", literal=True),
    _FAIRSEQ._replace(signature="id audio n_frames"),
    ListingLayout("Common Voice", "client_id path sentence"),
    ListingLayout("Coqui", "audio_file text", {"speaker": "speaker_name"}),
    _AUDIOFOLDER,
    ListingLayout("a table"),
)
OBJECTS = (
    _NEMO._replace(signature="audio_filepath"),
    _NEMO._replace(signature="audio_filename"),
    _NEMO._replace(signature="audio_file duration"),
    _FUNASR._replace(signature="key source target"),
    _FUNASR._replace(signature="source source_len target"),
    ListingLayout("WeNet", "key wav txt"),
    MUST_C,
    _AUDIOFOLDER,
    ListingLayout("JSON objects"),
)
KEYED = (_IN_SAMPLES._replace(signature="start stop"), _SPEECHBRAIN)
"""Of one JSON object, whose keys are the ids."""


def recognise(
    layouts: Sequence[ListingLayout], names: Sequence[str], first: Sequence[str] = ()
) -> ListingLayout:
    """The last of `layouts` has no signature."""
    return next(
        layout
        for layout in layouts
        if all(fnmatch.filter(names, name) for name in layout.signature.split())
        and (not layout.shows or layout.shows(dict(zip(names, first, strict=False))))
    )
