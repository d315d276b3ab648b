"""Holds a length that a listing claims against the audio, where it may be in the wrong unit."""

from melmill.audio import Utterance
from melmill.audio.estimate import estimate
from melmill.audio.stated import measure
from melmill.audio.timeline import transformed_seconds
from melmill.corpus.reading import Malformed
from melmill.corpus.values import seconds
from melmill.errors import Rejected

LEAST_SUSPECT = 1000
"""Few utterances last so many seconds, and few have fewer samples or milliseconds."""
_GROSS = 100
"""Times the audio's length. A lesser excess is left to the report."""


def check_claim(utterance: Utterance) -> Utterance:
    """Of the span's duration or, with none, of the recording's. Few claims need the audio."""
    if utterance.duration is not None:
        check_span(utterance, utterance.start, utterance.duration, "its end")
    elif utterance.declared:
        check_span(utterance, 0, utterance.declared, "its duration")
    return utterance


def check_span(utterance: Utterance, start: float, duration: float, name: str) -> None:
    if duration < LEAST_SUSPECT:
        return
    end = start + duration
    guess = estimate(utterance.audio)
    if 0 < _GROSS * guess < end:
        try:
            length = measure(utterance.audio)
        except Rejected:  # the report will say why
            pass
        else:
            real = transformed_seconds(length.value, utterance)
            if _GROSS * real < end:
                raise Malformed(
                    f"{name} is {end:.10g} s, but {utterance.audio} lasts {real:g} s "
                    f"({length.samples} samples); give times in seconds, not in samples or "
                    "milliseconds, or set `time_unit` for a table or JSON objects"
                )
    seconds(end, name)
