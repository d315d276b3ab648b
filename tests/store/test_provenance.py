import json
import subprocess
from pathlib import Path

import pytest

from melmill.config.load import load_settings
from melmill.store.exports import EXPORTS
from melmill.store.provenance import sources
from melmill.workflow.planning.planner import Planner
from tests.harness import snakemake_command

EVERY_RULE = {
    "cmvn": {"use_speakers": True, "stats_from": ["clean"]},
    "shuffled": {"all": ["train", "dev"]},
    "subsets": {"clean": {"from": "train", "drop": ["silent"]}},
    "export": list(EXPORTS),
}
FEW_RULES = {"cmvn": {"mode": "utterance"}, "keep_raw": False, "export": ["lilcom"]}


@pytest.mark.parametrize(
    ("options", "rules"), [(EVERY_RULE, 12 + 2 * len(EXPORTS)), (FEW_RULES, 10)], ids=["all", "few"]
)
def test_snakemake_has_the_same_edges_between_rules(tmp_path, demo, options, rules):
    corpus = {split: str(tmp_path / f"{split}.csv") for split in ("train", "dev")}
    for split, table in corpus.items():
        rows = (f"{path},{split}\n" for path in (demo / "audio" / split).glob("*.flac"))
        Path(table).write_text("path,speaker\n" + "".join(rows))
    config = {"corpus": corpus, "output": str(tmp_path / "out"), "shard_hours": 0.004} | options
    command = snakemake_command(tmp_path, config, "--d3dag")
    dag = json.loads(subprocess.check_output(command, cwd=tmp_path))
    rule_of = {node["id"]: node["value"]["rule"] for node in dag["nodes"]}
    edges = [(rule_of[edge["u"]], rule_of[edge["v"]]) for edge in dag["edges"]]

    plan = Planner(load_settings(config), workers=1).plan
    assert len({rule for rule, _ in plan.jobs()}) == rules
    expected = [(source, job[0]) for job in plan.jobs() for source, _ in sources(plan, *job)]
    assert {edge for edge in edges if edge[1] != "all"} == set(expected)
