"""Against Lhotse's own arithmetic."""

import lhotse
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lhotse.utils import compute_num_samples

from melmill.audio.records import Utterance
from melmill.audio.timeline import Timeline
from melmill.errors import Rejected

RATES = st.sampled_from([8000, 16000, 22050, 44100, 48000])
SPEEDS = st.sampled_from([1.0, 0.9, 1.1, 0.8, 1.25, 2.0])


def lhotse_cut(rate, samples, start, duration, speed):
    source = lhotse.AudioSource("file", [0], "a.wav")
    recording = lhotse.Recording("a", [source], rate, samples, samples / rate)
    cut = lhotse.MonoCut("a", start, duration, 0, recording=recording).resample(16000)
    return cut if speed == 1 else cut.perturb_speed(speed)


@settings(max_examples=150)
@given(RATES, SPEEDS, st.integers(0, 10**8), st.integers(100, 10**6), st.sampled_from([0, 1, 999]))
def test_a_segment_is_lhotses(rate, speed, first, count, after):
    start, duration = first / rate, count / rate
    cut = lhotse_cut(rate, first + count + after, start, duration, speed)
    timeline = Timeline(
        Utterance("a", "", start=start, duration=duration, speed=speed), rate, 16000
    )
    span = cut.start, cut.duration
    assert (timeline.start, timeline.duration) == span
    for transform in reversed(cut.recording.transforms or []):
        span = transform.reverse_timestamps(*span, 16000)
    assert [timeline.first, timeline.count] == [compute_num_samples(time, rate) for time in span]
    decoded = min(timeline.count, first + count + after - timeline.first)
    assume(decoded > 0)
    assert timeline.length(decoded) == (cut.num_samples, False)


@given(RATES, SPEEDS, st.integers(1, 10**9))
def test_a_whole_recording_has_lhotses_length(rate, speed, samples):
    cut = lhotse_cut(rate, samples, 0, samples / rate, speed)
    timeline = Timeline(Utterance("a", "", speed=speed), rate, 16000)
    assert timeline.length(samples) == (cut.num_samples, False)


def test_a_segment_past_the_end_is_clamped_or_rejected():
    timeline = Timeline(Utterance("a", "", start=1, duration=2), 16000, 16000)
    assert timeline.length(31999) == (31999, True)
    assert timeline.length(24000) == (24000, True)
    for decoded, message in ((16000, "ends 1.00 s after"), (0, "starts after")):
        with pytest.raises(Rejected, match=message):
            timeline.length(decoded)
