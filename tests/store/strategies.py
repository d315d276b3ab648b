"""Utterances with every field that a listing can hold."""

from hypothesis import strategies as st

from melmill.audio import Command, File, Utterance

TEXT = st.text('ab"\\\0\n,é語\udce9', max_size=4)
SECONDS = st.integers(0, 2) | st.floats(0, 12) | st.integers(0, 48000).map(lambda n: n / 16000)
CUSTOM = st.dictionaries(TEXT, st.lists(TEXT | SECONDS, max_size=3), max_size=2)
WORDS = st.lists(st.tuples(TEXT, SECONDS, SECONDS).map(list), max_size=2)
SUPERVISION = st.fixed_dictionaries(
    {},
    optional={
        "id": TEXT,
        "start": SECONDS,
        "duration": SECONDS,
        "text": TEXT,
        "custom": CUSTOM,
        "alignment": st.fixed_dictionaries({"word": WORDS}),
    },
)
TRANSFORMS = [["speed", 1.1], ["volume", 0.5], ["resample", 8000]]
UTTERANCES = st.builds(
    Utterance,
    id=TEXT,
    audio=st.builds(File, TEXT) | st.builds(Command, TEXT),
    channel=st.none() | st.integers(0, 1),
    start=SECONDS,
    duration=st.none() | SECONDS,
    declared=st.none() | SECONDS,
    transforms=st.lists(st.sampled_from(TRANSFORMS), max_size=2),
    speed=st.sampled_from([1.0, 1, 0.9]),
    warp=st.sampled_from([None, 1.1]),
    speaker=st.none() | TEXT,
    recording_id=st.none() | TEXT,
    channel_id=st.none() | st.integers(0, 3),
    supervisions=st.lists(SUPERVISION, max_size=2),
    custom=st.none() | CUSTOM,
    crop=st.booleans(),
)
