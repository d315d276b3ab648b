"""Says what planning has understood."""

import logging

from melmill.base.wording import counted, duration
from melmill.errors import require
from melmill.store import Plan

log = logging.getLogger(__name__)


def tell_of_corpus(plan: Plan) -> None:
    require(
        bool(plan.settings.corpus),
        "No corpus is set. Set `corpus` in a config file, or add --config corpus=PATH.",
    )
    for split in plan.settings.corpus:
        groups = [shard.group for shard in plan.shards_of(split)]
        utterances, seconds = sum(g.utterances for g in groups), sum(g.seconds for g in groups)
        sizes = counted(utterances, "utterance"), duration(seconds), counted(len(groups), "shard")
        log.warning("%s: %s", split, ", ".join(sizes))
        account = plan.inventory.accounts[split]
        log.warning("%s: read as %s", split, account["summary"])
        for doubt in account["doubts"]:
            log.warning("%s: in doubt: %s. %s", split, doubt["cause"], doubt["cure"])
