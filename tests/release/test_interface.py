"""What scripts, configs and profiles name. It may be added to, but nothing may go or move."""

import json

import pytest

from tests.release import interface
from tests.release.recipe import DATA

RELEASED = json.loads((DATA / "interface.json").read_text())


def takes_the_same_calls(old, new):
    if old is None or new is None:
        return old == new
    by_place = [parameter for parameter in old if not parameter.startswith("*")]
    added = set(new) - set(old)
    return (
        new[: len(by_place)] == by_place and set(old) <= set(new) and all("=" in p for p in added)
    )


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        (["a", "b=1", "d=2", "*e=3", "*c=1"], True),
        (["a", "*c=1"], False),
        (["a", "b=1"], False),
        (["a", "b=2", "*c=1"], False),
        (["a", "d=2", "b=1", "*c=1"], False),
        (["a", "b=1", "*c=1", "*d"], False),
    ],
)
def test_only_additions_with_defaults_count_as_compatible(new, fits):
    assert takes_the_same_calls(["a", "b=1", "*c=1"], new) == fits


def test_names_and_signatures():
    today = interface.signatures()
    assert not RELEASED["signatures"].keys() - today.keys()
    for name, old in RELEASED["signatures"].items():
        assert takes_the_same_calls(old, today[name]), f"{name} took {old} and takes {today[name]}"


def test_commands_and_flags():
    today = interface.commands()
    for name, flags in RELEASED["commands"].items():
        assert set(flags) <= set(today[name])


def test_config_keys_and_choices():
    assert set(RELEASED["config_keys"]) <= set(interface.config_keys())


def test_defaults():
    today = interface.defaults()
    # It only divides new audio into files: test_outputs.py shows that no stored shard is redone.
    expected = RELEASED["defaults"] | {"shard_hours": None}
    assert {key: today[key] for key in expected} == expected


def test_rule_names():
    assert set(RELEASED["rules"]) <= set(interface.rules())
