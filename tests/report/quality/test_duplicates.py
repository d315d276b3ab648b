from itertools import accumulate

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from melmill.report.quality.duplicates import NONE, find_twins, sounds
from melmill.store.index import AUDIO

SILENT = 0
SOUNDS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 2)), min_size=1, max_size=5)


@given(st.lists(st.tuples(st.integers(0, 2), SOUNDS), min_size=1, max_size=4))
def test_twins_are_those_that_comparing_every_pair_finds(shards):
    def audio(heard):
        rows = np.zeros(len(heard), AUDIO)
        rows["levels"]["hash"], rows["samples"] = np.transpose(heard)
        rows["levels"]["highest"] = 1000 * (rows["levels"]["hash"] != SILENT)
        return rows

    *firsts, total = accumulate((len(heard) for _, heard in shards), initial=0)
    found = [(s, first, sounds(audio(own))) for first, (s, own) in zip(firsts, shards, strict=True)]
    twins = find_twins(found, total)
    corpus = [(sound, split, length) for split, heard in shards for sound, length in heard]
    for at, own in enumerate(corpus):
        alike = [n for n, other in enumerate(corpus) if other[0] == own[0] != SILENT]
        assert twins.earlier[at] in ([n for n in alike if n < at and corpus[n] == own] or [NONE])
        assert twins.elsewhere[at] in ([n for n in alike if corpus[n][1] != own[1]] or [NONE])
