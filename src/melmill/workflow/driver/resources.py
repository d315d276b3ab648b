"""How the work is shared out among jobs, and what each asks of the scheduler."""

import math

from melmill.store import Group, Plan
from melmill.store.layout import SHARD_RULES

_THREADS_OF_A_PROCESS = 4  # more begin to wait for its GIL
_MOST_THREADS = 8
_MOST_JOBS_ON_A_GPU = 8  # they take turns on it, and each has half a gigabyte of its own there
_MOST_DOWNLOADERS_ON_A_GPU, _GPU_GIGABYTES_OF_A_DOWNLOADER = 16, 3
_SECONDS_PER_THREAD = 3600  # a core computes this much in about the time that a job takes to start
_COMPUTING_MEMORY_MB, _USUAL_MEMORY_MB = 8000, 2000
_KILOBYTES_PER_UTTERANCE = 4
_SECONDS_OF_A_LINE = 2.5  # validating so much float32 takes as long as writing a manifest's line
_SECONDS_OF_A_SAMPLE = 25_000  # and so much as recomputing a few utterances of a shard
_START_MINUTES = 10
_SLOWEST_SPEED = 300  # times real time: one core on Opus, from a busy file system


def computing_jobs(cores: int, gpus: int) -> int:
    """As many as keep these cores busy, and the same number for each GPU."""
    jobs = math.ceil(cores / _THREADS_OF_A_PROCESS)
    return gpus * min(math.ceil(jobs / gpus), _MOST_JOBS_ON_A_GPU) if gpus else jobs


def downloading_jobs(cores: int, gigabytes: list[int]) -> int:
    """Downloads hold the GIL, so each core gets a job if GPUs of these sizes have the room."""
    room = min(min(gigabytes) // _GPU_GIGABYTES_OF_A_DOWNLOADER, _MOST_DOWNLOADERS_ON_A_GPU)
    gpus = len(gigabytes)
    return max(computing_jobs(cores, gpus), gpus * min(cores // gpus, room))


def local_jobs(rule: str, cores: int, gpu_jobs: int) -> int:
    """How many share a rule's shards on one host. Most rules spread them over processes."""
    return min(gpu_jobs or computing_jobs(cores, 0), cores) if rule in SHARD_RULES.values() else 1


def cores_of(rule: str, cores: int, plan: Plan, to_do: list[str], is_alone: bool = True) -> int:
    """For all the jobs of a rule on this host. Manifests are written beside validation."""
    # A manifest's job that starts beside the statistics holds normalization up until it ends. So
    # they take every core or, where another workflow's jobs could starve them, it takes the rest.
    if rule in ("stats", "speaker_stats"):
        return cores if is_alone and "normalize" in to_do else 1
    if rule == "publish_raw" and not is_alone and {"stats", "normalize"}.issubset(to_do):
        return max(1, cores - 1)
    publishing = {f"publish_{copy}" for copy in plan.settings.copies}.intersection(to_do)
    if "validate" not in to_do or not publishing:
        return cores
    groups = plan.inventory.groups
    writing = sum(group.utterances for group in groups) * _SECONDS_OF_A_LINE
    validating = sum(group.seconds for group in groups) * plan.settings.bytes_per_value / 4
    if not plan.settings.downloads:  # or extraction has recomputed the samples
        validating += len(groups) * _SECONDS_OF_A_SAMPLE
    # Where nothing is normalized the statistics run meanwhile, and the report waits for them.
    beside_stats = "stats" in to_do and "normalize" not in to_do and cores > 2
    shared = cores - 1 if beside_stats else cores
    each = math.ceil(shared * writing / (len(publishing) * writing + validating))
    rest = shared - max(1, len(publishing) * each)
    shares = dict.fromkeys(publishing, each) | {"validate": rest}
    return max(1, shares.get(rule, cores))


def cluster_threads(shard: Group) -> int:
    return max(1, min(math.ceil(shard.seconds / _SECONDS_PER_THREAD), _MOST_THREADS))


def memory_mb(rule: str, shards: list[Group], attempt: int) -> int:
    base = _COMPUTING_MEMORY_MB if rule in SHARD_RULES.values() else _USUAL_MEMORY_MB
    utterances = max(shard.utterances for shard in shards)
    return math.ceil(base + utterances * _KILOBYTES_PER_UTTERANCE / 1000) * attempt


def minutes(shards: list[Group], attempt: int) -> int:
    work = sum(shard.seconds for shard in shards) / _SLOWEST_SPEED / 60
    return math.ceil(_START_MINUTES + work) * 2 ** (attempt - 1)
