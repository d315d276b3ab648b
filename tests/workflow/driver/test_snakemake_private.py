"""The real Snakemake, on a workflow of three files: a -> b -> c."""

import json

import pytest

from tests.harness import snakemake

SNAKEFILE = """
import json, threading
from melmill.workflow.driver import snakemake_private as private

def say(*words):
    with open("said", "a") as file:
        print(json.dumps(words), file=file)

rule c:
    input: ancient("b")
    output: touch("c")

rule b:
    input: ancient("a")
    output: touch("b")

rule a:
    output: touch("a")
"""
HOOKED = """
private.around_planning(
    workflow,
    "receipts",
    lambda: say("before") or set(config["outdated"]),
    lambda found: say("after", found),
)
"""


@pytest.fixture
def run(tmp_path):
    """Returns the rules that ran, and what the Snakefile said."""

    def run(text, *flags, **config):
        (tmp_path / "Snakefile").write_text(SNAKEFILE + text)
        (said := tmp_path / "said").write_text("")
        ran = snakemake(tmp_path, config, *flags, snakefile=tmp_path / "Snakefile").ran
        return ran, [json.loads(line) for line in said.read_text().splitlines()]

    return run


@pytest.fixture
def made(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()


def test_limits_are_those_of_the_command_line(run):
    text = 'say(*(private.limit(workflow, name) for name in ("_cores", "_nodes", "gpu", "mem_mb")))'
    flags = "-n", "--executor", "slurm", "--cores", "3", "--jobs", "5", "--resources", "gpu=2"
    assert run(text, *flags)[1] == [[3, 5, 2, None]]


def test_only_a_prefix_moves_an_output(run, tmp_path):
    (tmp_path / "inner.smk").write_text(
        "from melmill.workflow.driver.snakemake_private import moves\n"
        "config['say'](moves(workflow, 'out/state'))"
    )
    text = """
say(private.moves(workflow, "out/state"))

module plain:
    snakefile: "inner.smk"
    config: {"say": say}

use rule * from plain

module moved:
    snakefile: "inner.smk"
    config: {"say": say}
    prefix: "elsewhere"

use rule * from moved
"""
    assert run(text, "-n")[1] == [[False], [False], [True]]


def test_the_hooks_come_before_any_job_and_also_when_there_is_none(run):
    text = HOOKED + '\nonstart:\n    say("start")'
    to_make = {"a": False, "b": True, "c": True}
    assert run(text, outdated=[]) == (["a", "b", "c"], [["before"], ["after", to_make], ["start"]])
    assert run(text, outdated=[]) == ([], [["before"], ["after", {}]])


@pytest.mark.usefixtures("made")
def test_all_that_follows_a_forced_job_is_redone(run):
    ran, said = run(HOOKED, "c", "--forcerun", "a", outdated=[])
    assert (ran, said[-1]) == (["a", "b", "c"], ["after", {"a": False, "b": True, "c": True}])


@pytest.mark.usefixtures("made")
@pytest.mark.parametrize("outdated", ["a", "b", "c", "abc"])
def test_an_outdated_file_is_made_again_though_it_exists(run, outdated):
    ran, said = run(HOOKED, "a", "b", "c", outdated=list(outdated))
    assert set(ran) == said[-1][1].keys() >= set(outdated)
    assert "a" in outdated or "a" not in ran


def test_the_schedulers_timers_are_found_and_no_others(run):
    text = """
onsuccess:
    timers = [thread for thread in threading.enumerate() if isinstance(thread, threading.Timer)]
    (other := threading.Timer(3600, say)).start()
    private.cancel_scheduler_timers()
    say({timer.interval: timer.finished.is_set() for timer in timers}, other.finished.is_set())
    for timer in [other, *timers]:
        timer.cancel()
"""
    # Each timer waits for this span, so none ends by itself.
    assert run(text, "--max-jobs-per-timespan", "100/1h")[1] == [[{"3600.0": True}, False]]


def test_without_its_handler_snakemake_only_writes_its_log(tmp_path):
    (tmp_path / "Snakefile").write_text(f"{SNAKEFILE}\nassert private.take_terminal_handler()")
    output = snakemake(tmp_path, {}, snakefile=tmp_path / "Snakefile")
    assert (output.ran, "rule" in output.said) == (["a", "b", "c"], False)
