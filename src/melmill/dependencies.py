"""Which files each job waits for."""

from pathlib import Path

from melmill.layout import NORMALIZED, RAW, SHARD_RULES
from melmill.plan import Plan, Shard


def inputs(plan: Plan, rule: str, name: str) -> list[Path]:
    """A job is redone when one of these has to be made anew, so each is here for a reason."""
    layout, settings = plan.layout, plan.settings

    def receipts(copy: str, shards: list[Shard]) -> list[Path]:
        return [layout.receipt(SHARD_RULES[copy], shard.name(copy)) for shard in shards]

    def indexes(shards: list[Shard]) -> list[Path]:
        return [layout.index(RAW, shard.raw) for shard in shards]

    joins = [plan.receipt("check_joins")] if settings.shuffled else []
    match rule:
        case "stats":
            return [] if plan.frozen_stats else indexes(plan.shards_of(*settings.stats_from))
        case "publish_stats":
            return [layout.stats(plan.stats)]
        case "speaker_stats":
            return indexes(plan.shards)
        case "normalize":
            return [
                *receipts(RAW, [plan.shard(name)]),
                *[layout.stats(plan.stats)] * settings.needs_global_stats,
                *[layout.speakers_ready] * settings.needs_speaker_stats,
            ]
        case "validate":
            copies = (RAW, NORMALIZED)[: 1 + settings.normalizes]
            shard = plan.shard(name)
            files = [path for c in copies for path in plan.files(SHARD_RULES[c], shard.name(c))]
            return files + [layout.speakers_ready] * settings.needs_speaker_stats
        case "publish_raw":
            return joins + receipts(RAW, plan.shards)
        case "publish_normalized":
            return joins + receipts(NORMALIZED, plan.shards)
        case "export_ark" | "export_lca":
            return receipts(plan.shard(name).copy_named(name), [plan.shard(name)])
        case "export_kaldi" | "export_lilcom":
            jobs = plan.archive_jobs(rule.removeprefix("export_"))
            archives = [path for job in jobs for path in plan.files(*job)]
            return joins + indexes(plan.shards) + archives
        case "report":
            others = (other for other in plan.receipts if other not in ("report", "verdict"))
            return [
                *(layout.receipt("validate", shard.validation) for shard in plan.shards),
                *(path for other in others for path in plan.files(other, plan.receipts[other])),
            ]
        case "verdict":
            return plan.files("report", plan.receipts["report"])
    return []
