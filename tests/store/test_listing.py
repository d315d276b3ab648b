import json
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from melmill.base.lines import encode_each
from melmill.store import listing
from tests.store.strategies import UTTERANCES


@given(st.lists(UTTERANCES, max_size=6), st.integers(1, 4))
def test_parts_hold_what_was_encoded_and_what_is_read_line_by_line(utterances, size):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "listing")
        columns = listing.columns_of([1.5] * len(utterances), utterances)
        path.write_bytes(b"".join(listing.encode(columns)))
        assert [entry.utterance for entry in listing.read_listing(path)] == utterances
        found = [
            pair
            for part in listing.parts(path, size)
            for pair in zip(part.rows, listing.utterances(part.columns()), strict=True)
        ]
    assert found == list(enumerate(utterances))


@given(st.lists(st.recursive(st.sampled_from(["\0", ",", 1]), st.lists, max_leaves=4)))
def test_values_that_hold_the_mark_between_them_are_encoded_all_the_same(values):
    assert encode_each(json.JSONEncoder(), values) == list(map(json.dumps, values))
