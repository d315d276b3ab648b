import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill.workflow.planning.sharding import _first_mentions, assign, shard_seconds
from melmill.workflow.planning.split_table import ROW

utterances = st.lists(
    st.tuples(st.integers(0, 8), st.integers(0, 50), st.floats(0, 30)), min_size=1, max_size=60
)
limits = st.floats(1, 200)


def table_of(utterances):
    table = np.zeros(len(utterances), ROW)
    table["id"] = np.random.default_rng(0).permutation(1000)[: len(table)]
    table["recording"], table["start"], table["seconds"] = zip(*utterances, strict=True)
    return table


@given(utterances, limits)
def test_each_utterance_is_dealt_once_and_recordings_stay_together(utterances, limit):
    table = table_of(utterances)
    shards = assign(table, [], limit)
    assert sorted(np.concatenate(shards)) == list(range(len(table)))
    for recording in set(table["recording"]):
        own = table["recording"] == recording
        holders = [shard[own[shard]] for shard in shards if own[shard].any()]
        assert len(holders) == 1 or table["seconds"][own].sum() > limit * (1 - 1e-9)
        assert (np.diff(table["start"][np.concatenate(holders)]) >= 0).all()


@given(st.lists(st.floats(0.1, 30), min_size=1, max_size=200), limits)
def test_a_shard_exceeds_its_size_by_less_than_an_utterance(seconds, limit):
    table = table_of([(number, 0, length) for number, length in enumerate(seconds)])
    shards = assign(table, [], limit)
    assert len(shards) <= sum(seconds) / limit + 1 + 1e-9
    assert all(table["seconds"][shard].sum() <= limit + max(seconds) + 1e-9 for shard in shards)


@given(utterances, limits, st.randoms())
def test_old_utterances_keep_their_places_whatever_comes_and_goes(utterances, limit, random):
    everything = table_of(utterances)
    old, new = (
        everything[random.sample(range(len(everything)), random.randint(1, len(everything)))]
        for _ in range(2)
    )
    before = [old["id"][shard] for shard in assign(old, [], limit)]
    after = [new["id"][shard].tolist() for shard in assign(new, before, limit)]
    survivors = [kept for ids in before if (kept := [i for i in ids if i in new["id"]])]
    assert after[: len(survivors)] == survivors
    assert sorted(sum(after, [])) == sorted(new["id"])  # noqa: RUF017


@pytest.mark.parametrize(("total", "given", "hours"), [(2, None, 25), (800, 7, 7)])
def test_a_shards_size_is_the_usual_one_in_a_small_split_or_else_as_given(total, given, hours):
    table = np.full(10, total * 360.0, [("seconds", "f8")])
    assert shard_seconds(table, given) == hours * 3600


def shards_of(hours, given=None):
    table = table_of([(number, 0, hours * 3.6) for number in range(1000)])
    return len(assign(table, [], shard_seconds(table, given)))


@pytest.mark.parametrize(
    ("hours", "shards"),
    [(0, 1), (2, 1), (49, 2), (51, 4), (299, 12), (301, 16), (800, 16), (15_000, 152)],
)
def test_the_number_of_shards_follows_the_split(hours, shards):
    assert shards_of(hours) == shards


@given(st.floats(51, 20_000))
def test_four_jobs_get_as_many_shards_each_unless_their_size_is_given(hours):
    shards = shards_of(hours)
    assert shards % 4 == 0
    assert 12.5 <= hours / shards <= 100
    assert shards_of(hours, hours / 12.5) == 13


@given(st.lists(st.sampled_from([0, 1, 7, 2**63, 2**64 - 1]), min_size=1, max_size=99))
def test_first_mentions_are_those_of_a_search(keys):
    assert _first_mentions(np.array(keys, np.uint64)).tolist() == list(map(keys.index, keys))
