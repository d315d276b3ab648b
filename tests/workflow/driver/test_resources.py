from types import SimpleNamespace

import pytest

from melmill.config.load import load_settings
from melmill.workflow.driver.resources import cores_of

PUBLISHING = ["publish_raw", "publish_normalized"]
RULES = ["extract", "stats", "normalize", "validate", *PUBLISHING]


@pytest.mark.parametrize("seconds", [0.5, 3, 12, 3600])
@pytest.mark.parametrize("cores", [2, 3, 4, 8, 16, 128])
def test_a_manifest_is_written_beside_validation_and_nothing_beside_the_statistics(cores, seconds):
    groups = [SimpleNamespace(utterances=1000, seconds=1000 * seconds)]
    settings = load_settings({"corpus": "audio", "output": "out"})
    plan = SimpleNamespace(settings=settings, inventory=SimpleNamespace(groups=groups))
    shares = {rule: cores_of(rule, cores, plan, RULES) for rule in RULES}
    assert shares["stats"] == shares["normalize"] == cores
    assert [cores_of(r, cores, plan, RULES, False) for r in ("stats", "publish_raw")] == [
        1,
        cores - 1,
    ]
    for rule in PUBLISHING:
        assert 0 < shares[rule] <= cores - shares["validate"] < cores
        assert cores_of(rule, cores, plan, PUBLISHING) == cores


@pytest.mark.parametrize("cores", [3, 4, 16, 128])
def test_without_normalization_all_that_follows_extraction_starts_together(cores):
    settings = load_settings({"corpus": "audio", "output": "out", "cmvn": {"mode": "none"}})
    groups = [SimpleNamespace(utterances=1000, seconds=12_000)]
    plan = SimpleNamespace(settings=settings, inventory=SimpleNamespace(groups=groups))
    rules = ["stats", "validate", "publish_raw"]
    assert sum(cores_of(rule, cores, plan, rules) for rule in rules) == cores
    for rule in ("extract", "report"):
        assert cores_of(rule, cores, plan, [*rules, rule]) == cores
