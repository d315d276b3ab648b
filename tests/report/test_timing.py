import pytest

from melmill.report.timing import account


def receipt(started, seconds, threads=1, **activities):
    timing = {"started": started, "seconds": seconds, "activities": activities}
    return timing | {"threads": threads, "peak_memory_mb": 1}


@pytest.mark.parametrize(
    ("activities", "expected"),
    [
        ({"read": 24, "compute": 8, "write": 9, "wait": 1}, ("write", 0.9)),
        ({"read": 64, "compute": 8, "write": 3, "wait": 7}, ("read", 0.8)),
        ({"start": 7, "read": 16, "wait": 2}, ("start", 0.7)),
        ({"unheard_of": 56, "write": 3, "wait": 9}, ("unheard_of", 0.7)),
        ({"read": 6, "reference": 3}, ("read", 0.6)),
        ({"start": 1}, ("other", 0.9)),
    ],
)
def test_the_bottleneck_is_what_kept_its_threads_busiest(activities, expected):
    receipts = {"stats": [receipt(20, 2)], "extract": [receipt(0, 10, 8, **activities)]}
    found = account(receipts)["bottleneck"]
    assert (found["rule"], found["activity"], found["share"]) == ("extract", *expected)


def test_overlap_counts_once_and_a_pause_not_at_all():
    time = account({"extract": [receipt(0, 10), receipt(2, 3), receipt(8, 4), receipt(9000, 1)]})
    assert (time["seconds"], time["rules"]["extract"]["job_seconds"]) == (13, 18)
