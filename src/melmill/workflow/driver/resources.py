"""How the work is shared out among jobs, and what each asks of the scheduler."""

import math

from melmill.store import Group
from melmill.store.layout import SHARD_RULES

_THREADS_OF_A_PROCESS = 8  # more would wait for its GIL
_SECONDS_PER_THREAD = 3600  # a core computes this much in about the time that a job takes to start
_COMPUTING_MEMORY_MB, _USUAL_MEMORY_MB = 8000, 2000
_KILOBYTES_PER_UTTERANCE = 4
_START_MINUTES = 10
_SLOWEST_SPEED = 300  # times real time: one core on Opus, from a busy file system


def computing_jobs(cores: int, gpus: int) -> int:
    """As many as keep these cores busy, and the same number for each GPU."""
    devices = max(gpus, 1)
    return devices * math.ceil(cores / _THREADS_OF_A_PROCESS / devices)


def cores_of(rule: str, cores: int, to_do: set[str]) -> int:
    """For all the jobs of a rule on this host. Manifests are written beside the work on shards."""
    if rule == "normalize" and "publish_raw" in to_do:
        return cores - cores // 8
    if rule == "publish_raw" and "normalize" in to_do:
        return max(cores // 8, 1)
    if rule == "validate" and to_do & {"publish_raw", "publish_normalized"}:
        return cores - cores // 6
    return max(cores // 6, 1) if rule.startswith("publish") and "validate" in to_do else cores


def cluster_threads(shard: Group) -> int:
    return max(1, min(math.ceil(shard.seconds / _SECONDS_PER_THREAD), _THREADS_OF_A_PROCESS))


def memory_mb(rule: str, shards: list[Group], attempt: int) -> int:
    base = _COMPUTING_MEMORY_MB if rule in SHARD_RULES.values() else _USUAL_MEMORY_MB
    utterances = max(shard.utterances for shard in shards)
    return math.ceil(base + utterances * _KILOBYTES_PER_UTTERANCE / 1000) * attempt


def minutes(shards: list[Group], attempt: int) -> int:
    work = sum(shard.seconds for shard in shards) / _SLOWEST_SPEED / 60
    return math.ceil(_START_MINUTES + work) * 2 ** (attempt - 1)
