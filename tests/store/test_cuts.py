import json

import lhotse
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lhotse.dataset.speech_recognition import validate_for_asr
from lhotse.supervision import AlignmentItem

from melmill.audio import AudioInfo, File
from melmill.audio.lengths import to_samples
from melmill.audio.records import Utterance
from melmill.features.types import feature_type
from melmill.store.cut_lines import cut_lines
from melmill.store.cuts import cut
from melmill.store.index import AUDIO, SOURCE
from tests.store.strategies import UTTERANCES

INFO = AudioInfo(16000, 2, 160000, "flac", True)


def published(samples, options=None, info=INFO, **fields):
    options = options or feature_type()
    stored = {"type": "kaldi-fbank", "num_frames": options.num_frames(samples), "num_features": 80}
    stored |= {"storage_type": "numpy_hdf5", "storage_path": "a.h5", "storage_key": "0"}
    made = cut(Utterance("a", File("/a.flac"), **fields), info, samples, options, stored)
    (result,) = cuts = lhotse.CutSet.from_dicts([made])
    lhotse.validate(cuts)
    return result


def test_a_supervision_at_speed_is_lhotses():
    words = {"word": [AlignmentItem("hi", 0.31, 0.47, 0.5)]}
    theirs = lhotse.SupervisionSegment("s", "a", 0.25, 1.003, text="hi", alignment=words)
    given = {"id": "s", "start": 0.25, "duration": 1.003, "text": "hi"}
    given["alignment"] = {"word": [["hi", 0.31, 0.47, 0.5]]}
    ours = published(177778, speed=0.9, recording_id="a", supervisions=[given])
    assert ours.supervisions == [theirs.perturb_speed(0.9, 16000)]


@pytest.mark.parametrize("duration", [None, 2.0])
@pytest.mark.parametrize(("samples", "snip_edges"), [(32000, True), (31000, False)])
def test_supervisions_follow_a_snipped_or_clamped_cut(duration, samples, snip_edges):
    given = [{"id": "early", "start": 0.1, "duration": 1}, {"start": 1.5, "duration": 0.5}]
    options = feature_type(snip_edges=snip_edges)
    ours = published(samples, options, duration=duration, supervisions=given)
    validate_for_asr(lhotse.CutSet([ours]))
    assert [s.end for s in ours.supervisions] == pytest.approx([1.1, ours.duration])
    assert ours.duration < 2


def test_a_supervision_that_overhangs_its_window_stays_whole():
    ours = published(32000, duration=2.0, supervisions=[{"start": 1.5, "duration": 0.7}])
    assert ours.supervisions[0].duration == 0.7


def test_a_channel_keeps_its_name_from_the_manifest():
    ours = published(160000, channel=1, channel_id=5, supervisions=[{"text": ""}])
    assert (ours.channel, ours.recording.channel_ids) == (5, [4, 5])


def test_audio_that_lhotse_cannot_load_is_left_out():
    assert not published(160000, info=INFO._replace(lhotse_can_load=False)).has_recording


def test_only_logarithms_have_a_type_that_lhotse_mixes():
    assert feature_type().lhotse_type == lhotse.Fbank.name
    assert feature_type(use_log_fbank=False).lhotse_type.startswith("melmill")


INFOS = st.builds(
    AudioInfo,
    st.sampled_from([8000, 16000, 44100]),
    st.integers(1, 2),
    st.integers(1, 10**6),
    st.just("flac"),
    st.booleans(),
)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(UTTERANCES, INFOS, st.integers(400, 10**5), st.booleans()), max_size=4),
    st.booleans(),
)
def test_the_template_writes_the_cuts(rows, snip_edges):
    options, stored = feature_type(snip_edges=snip_edges), {"type": "x", "storage_path": "é.h5"}
    audio, expected = np.zeros(len(rows), AUDIO), []
    for row, (utterance, info, samples, as_listed) in enumerate(rows):
        if as_listed and utterance.duration:
            samples = max(400, to_samples(utterance.duration / utterance.speed, 16000))
        audio[["samples", *SOURCE]][row] = samples, *info
        own = stored | {"storage_key": str(row), "num_frames": options.num_frames(samples)}
        expected.append(json.dumps(cut(utterance, info, samples, options, own)) + "\n")
    frames, keys = options.num_frames(audio["samples"]), list(map(str, range(len(rows))))
    lines = cut_lines([row[0] for row in rows], audio, frames, keys, options, stored)
    assert list(lines) == expected
