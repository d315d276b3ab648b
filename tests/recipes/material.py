"""Small corpora made of real speech, and comparisons with what Lhotse makes of them."""

import lhotse
import numpy as np
import soundfile

from tests.features.checks import assert_within, log_mel_allowance


def joined(path, parts, seconds=None):
    """Writes 16 kHz recordings one after another. Returns where each starts, and the end."""
    signals = [soundfile.read(part, dtype="int16")[0] for part in parts]
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.concatenate(signals)[: seconds and round(seconds * 16000)]
    soundfile.write(path, samples, 16000)
    return (np.cumsum([0, *map(len, signals)]) / 16000).tolist()


def load(manifest):
    """Published cuts, which have to pass Lhotse's validation with their data."""
    cuts = lhotse.CutSet.from_file(manifest).to_eager()
    assert len(cuts)
    lhotse.validate(cuts, read_data=True)
    return cuts


def assert_features_of(audio, ours):
    """Both sides round, so each gets the allowance that Kaldi keeps against float64."""
    theirs = lhotse.Fbank().extract(audio, 16000)
    assert_within(ours.load_features(), theirs, 2 * log_mel_allowance(theirs))


def assert_same_cut(ours, theirs):
    """In all but the cut's id."""
    assert (ours.start, ours.num_samples) == (theirs.start, theirs.num_samples)
    assert (ours.recording_id, ours.channel) == (theirs.recording_id, theirs.channel)
    assert list(map(_rounded, ours.supervisions)) == list(map(_rounded, theirs.supervisions))
    assert np.array_equal(ours.load_audio(), theirs.load_audio())


def _rounded(supervision):
    times = {key: round(getattr(supervision, key) * 16000) for key in ("start", "duration")}
    return supervision.to_dict() | times
