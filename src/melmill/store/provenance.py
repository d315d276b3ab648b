"""What each job's files were made from. A test holds the workflow's rules to the same edges."""

from melmill.config import RAW
from melmill.store.plan import JobId, Plan


def sources(plan: Plan, rule: str, name: str) -> list[JobId]:
    settings = plan.settings

    def once(*rules: str) -> list[JobId]:
        return [(rule, plan.receipts[rule]) for rule in rules if rule in plan.receipts]

    def of_rule(wanted: str) -> list[JobId]:
        return [job for job in plan.jobs() if job[0] == wanted]

    match rule:
        case "extract" | "check_joins":
            return []
        case "stats":
            names = [] if plan.frozen_stats else settings.lineage(*settings.stats_from)
            chosen = once("subsets") if settings.subsets.keys() & names else []
            return [("extract", shard.raw) for shard in plan.shards_of(*names)] + chosen
        case "publish_stats":
            return of_rule("stats")
        case "speaker_stats" | "subsets":
            return of_rule("extract")
        case "publish_raw":
            return of_rule("extract") + once("check_joins", "subsets")
        case "normalize" | "validate":
            copies = settings.computed if rule == "validate" else [RAW]
            stats = [("stats", plan.stats)] * settings.needs_global_stats
            return [*map(plan.shard(name).job, copies), *stats, *once("speaker_stats")]
        case "publish_normalized":
            return of_rule("normalize") + once("check_joins", "subsets")
        case "report":
            return of_rule("validate") + once(*plan.receipts.keys() - {"report", "verdict"})
        case "verdict":
            return once("report")
        case _ if rule in plan.receipts:  # an export's files
            archives = plan.archive_jobs(rule.removeprefix("export_"))
            return of_rule("extract") + archives + once("check_joins", "subsets")
    return [plan.shard(name).job(plan.shard(name).copy_named(name))]


def rule_graph(plan: Plan) -> dict[str, list[str]]:
    """For each rule, the rules that it waits for, less those that others imply."""
    direct = {r: {s for s, _ in sources(plan, r, name)} for r, name in dict(plan.jobs()).items()}

    def before(rule: str) -> set[str]:
        return direct[rule].union(*map(before, direct[rule]))

    return {rule: sorted(needs.difference(*map(before, needs))) for rule, needs in direct.items()}
