"""Where the time went, from the jobs' receipts."""

from collections import defaultdict

from melmill.base import Json

_ON_ONE_THREAD = ("start", "allot", "write", "sync")
"""A job that records a `wait` for its workers has summed all other activities over them."""

_LARGER_SHARDS = "A small corpus always ends here. On a cluster, raise shard_hours for fewer jobs."
_FASTER_DISK = "Put the output on faster storage, or store float16."
_MORE_CORES = "Give the run more cores."
_ACTIVITIES = {
    "start": ("starting jobs", _LARGER_SHARDS),
    "read": ("reading", "Put the files on faster storage, or give the run more cores."),
    "upload": ("moving audio to the device", "Store the audio as FLAC or MP3, or use more GPUs."),
    "compute": ("computing", "Use more GPUs or, without one, more cores."),
    "stream": ("streaming long recordings", "Cut them into segments or windows."),
    "allot": ("allotting HDF5 datasets", "Lower shard_hours: each shard has one process for it."),
    "write": ("writing features", _FASTER_DISK),
    "sync": ("syncing to disk", _FASTER_DISK),
    "reference": ("recomputing the reference", "Lower validation.samples, or raise shard_hours."),
    "other": ("other work", _MORE_CORES),
}
_DECODING = "reading and decoding audio", "Give the run more cores, faster storage, or FLAC or MP3."


def account(receipts: dict[str, list[Json]]) -> Json:
    """`receipts` are by rule. Time between runs, and between jobs, is not counted."""
    rules = {rule: _rule(some) for rule, some in receipts.items() if some}
    rule = max(rules, key=lambda name: rules[name]["seconds"])
    activities = rules[rule]["activities"]
    activity = max(activities, key=activities.__getitem__)
    share = activities[activity] / rules[rule]["job_seconds"]
    return {
        "seconds": _busy_seconds([receipt for some in receipts.values() for receipt in some]),
        "rules": rules,
        "bottleneck": explained(rule, activity) | {"share": share},
    }


def explained(rule: str, activity: str) -> Json:
    what, cure = _ACTIVITIES.get(activity, (activity, _MORE_CORES))
    if (rule, activity) == ("extract", "read"):
        what, cure = _DECODING
    return {"rule": rule, "activity": activity, "what": what, "cure": cure}


def _rule(receipts: list[Json]) -> Json:
    """An activity's seconds are those for which it kept all of its threads busy."""
    activities: defaultdict[str, float] = defaultdict(float)
    for receipt in receipts:
        recorded = dict(receipt["activities"])
        has_workers = recorded.pop("wait", None) is not None
        for name, seconds in recorded.items():
            threads = receipt["threads"] if has_workers and name not in _ON_ONE_THREAD else 1
            recorded[name] = min(seconds / threads, receipt["seconds"])
            activities[name] += recorded[name]
        activities["other"] += max(0, receipt["seconds"] - sum(recorded.values()))
    return {
        "jobs": len(receipts),
        "seconds": _busy_seconds(receipts),
        "job_seconds": sum(receipt["seconds"] for receipt in receipts),
        "peak_memory_mb": max(receipt["peak_memory_mb"] for receipt in receipts),
        "activities": dict(activities),
    }


def _busy_seconds(receipts: list[Json]) -> float:
    """For how long at least one of the jobs was running."""
    total = reached = 0.0
    for start, seconds in sorted((r["started"], r["seconds"]) for r in receipts):
        total += max(0, start + seconds - max(start, reached))
        reached = max(reached, start + seconds)
    return total
