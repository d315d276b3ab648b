"""What is asked of an object, over a network that takes only simulated time."""

import random
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from melmill.audio.containers import remote, skimming, stored

BLOCK, DELAY, STRIDE = 1 << 20, 0.03, 50_000
CONTENT = random.Random(0).randbytes(100 * BLOCK)


@pytest.fixture
def network(monkeypatch):
    """Nothing is read ahead, so that the requests follow one another."""
    network = SimpleNamespace(now=0.0, sent=0, bytes_a_second=lambda begin: 1e9)

    def download(url, version, begin, end):
        network.now += DELAY + (end - begin) / network.bytes_a_second(begin)
        network.sent += end - begin
        return CONTENT[begin:end]

    monkeypatch.setattr(remote, "download", download)
    monkeypatch.setattr(stored, "_BLOCK_BYTES", BLOCK)
    monkeypatch.setattr(stored.Stored, "in_order", lambda file: file)
    monkeypatch.setattr(skimming, "time", SimpleNamespace(monotonic=lambda: network.now))
    monkeypatch.setattr(skimming, "_delays", {})
    return network


def skim(reads):
    with skimming.skim(stored.Stored("s3://a/b", len(CONTENT), str(random.random()))) as stream:
        for offset, size in reads:
            stream.seek(offset)
            assert stream.read(size) == CONTENT[offset : offset + size]


def headers(stride):
    return [(offset, 1024) for offset in range(0, len(CONTENT), stride)]


def test_a_quick_network_brings_whole_blocks(network):
    skim(reads := headers(STRIDE))
    assert network.now < len(reads) * DELAY / 10


def test_so_it_does_after_a_look_at_the_end(network):
    """As for a zip's directory."""
    skim(reads := [(0, 8), (len(CONTENT) - 22, 22), *headers(STRIDE)])
    assert network.now < len(reads) * DELAY / 10


def test_a_slow_network_brings_little_but_the_headers(network):
    network.bytes_a_second = lambda _: 3e5
    skim(headers(STRIDE))
    assert network.sent < 0.25 * len(CONTENT)


def test_members_that_are_read_whole_come_in_blocks_on_any_network(network):
    network.bytes_a_second = lambda _: 1e4
    skim([(at, size) for at in range(0, len(CONTENT), STRIDE) for size in (512, STRIDE)])
    assert network.sent < 1.05 * len(CONTENT)


def test_large_members_are_skipped_on_any_network(network):
    skim(headers(3 * BLOCK))
    assert network.sent < 0.1 * len(CONTENT)


def test_a_slow_spell_is_forgotten(network):
    network.bytes_a_second = lambda begin: 5e5 if begin < BLOCK else 1e9
    skim(reads := headers(STRIDE))
    assert network.now < len(reads) * DELAY / 4


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.integers(0, len(CONTENT) + 9), st.integers(0, 3 * BLOCK)), max_size=9),
    st.sampled_from([1e4, 1e12]),
)
def test_any_reads_give_the_object_s_bytes(network, reads, speed):
    network.bytes_a_second = lambda _: speed
    skim([*reads, (len(CONTENT) - 5, 99)])
