"""What a job asks of the scheduler."""

import math

from melmill.store import Plan

_MOST_CLUSTER_THREADS = 8
_SECONDS_PER_THREAD = 3600  # a core computes this much in about the time that a job takes to start
_BASE_MEMORY_MB = {"extract": 8000, "normalize": 8000}
_USUAL_MEMORY_MB = 2000
_KILOBYTES_PER_UTTERANCE = 4
_START_MINUTES = 10
_SLOWEST_SPEED = 300  # times real time: one core on Opus, from a busy file system


def cluster_threads(plan: Plan, name: str) -> int:
    wanted = math.ceil(plan.shard(name).group.seconds / _SECONDS_PER_THREAD)
    return max(1, min(wanted, _MOST_CLUSTER_THREADS))


def threads(cores: int, share: float, gpu_jobs: int) -> int:
    """This host's cores in proportion to a shard's `share` of the work that is left."""
    # Eight even shards on 16 cores get two each, though some have a little under an eighth.
    return max(1, math.floor(cores * min(share, 1) + 0.05), cores // gpu_jobs if gpu_jobs else 0)


def memory_mb(plan: Plan, rule: str, name: str, attempt: int) -> int:
    utterances = plan.shard(name).group.utterances
    base = _BASE_MEMORY_MB.get(rule, _USUAL_MEMORY_MB)
    return math.ceil(base + utterances * _KILOBYTES_PER_UTTERANCE / 1000) * attempt


def minutes(plan: Plan, name: str, attempt: int) -> int:
    work = plan.shard(name).group.seconds / _SLOWEST_SPEED / 60
    return math.ceil(_START_MINUTES + work) * 2 ** (attempt - 1)
