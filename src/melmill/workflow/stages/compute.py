"""What the shards of one `extract` or `normalize` job have in common."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from melmill.base import Json, Stopwatch
from melmill.config import NORMALIZED, Settings
from melmill.errors import MelmillError
from melmill.features.backends.cuda.bare_gpu import BareGpu
from melmill.features.lilcom import OutOfRange
from melmill.pipeline import devices
from melmill.pipeline.devices.torch_build import TorchBuild
from melmill.pipeline.engine import Engine
from melmill.pipeline.normalizer import Normalizer
from melmill.store import Plan, Shard, read_listing
from melmill.store.allotment import Allotter, remote_allotters
from melmill.store.options import stored_options
from melmill.store.shard_writer import CompactWriter, PlainWriter, ShardWriter
from melmill.store.statistics import global_stats, speaker_stats
from melmill.version import ALGORITHM_VERSION, __version__

_WORTH_A_PROCESS = 5000  # datasets, which take as long to allot as a process takes to start

log = logging.getLogger(__name__)


class Compute:
    def __init__(
        self, plan: Plan, rule: str, threads: int, gpu: bool, utterances: int, files: int
    ) -> None:
        """`files` are open at once. Nothing slow is waited for until the engine is needed."""
        self._plan, self._threads, self._starting = plan, threads, threading.Lock()
        self._needs_torch = rule == "extract" or not _is_numba_enough(plan.settings)
        self._claim = devices.claim() if gpu and plan.settings.device != "cpu" else None
        self._closing, self._allotters = ExitStack(), [Allotter() for _ in range(files)]
        if utterances >= _WORTH_A_PROCESS and threads > 1 and not plan.settings.is_compact:
            self._allotters = self._closing.enter_context(remote_allotters(files))

    def engine(self, clock: Stopwatch) -> Engine:
        with clock("start"), self._starting:
            return self._engine

    @cached_property
    def _engine(self) -> Engine:
        settings, gpu = self._plan.settings, self._claim and self._claim.result()
        if not gpu:
            if settings.device == "cuda":
                cause = f"device is 'cuda', but this job has no GPU. {devices.NONE_VISIBLE}"
                raise MelmillError(cause)
            if self._claim:
                log.warning("The CPU does this job. %s", devices.NONE_VISIBLE)
            if self._needs_torch:
                import torch

                torch.set_num_threads(1)  # the job's threads each take a batch instead
            else:
                import melmill.features.backends.numba.frames  # noqa: F401 - as part of the start
        self._device = gpu.name if gpu else "cpu"
        log.info("Computing on %s with %d threads.", self._device, self._threads)
        engine = Engine(settings, BareGpu(gpu.ordinal) if gpu else None, self._threads)
        self._closing.callback(engine.threads.close)
        return engine

    def normalizer(self, shard: Shard, clock: Stopwatch) -> Normalizer:
        stats = global_stats(self._plan), speaker_stats(self._plan, shard)
        return Normalizer(self.engine(clock), *stats)

    @contextmanager
    def writing(
        self, shard: Shard, copy: str, path: Path, clock: Stopwatch
    ) -> Iterator[ShardWriter]:
        settings, cores = self._plan.settings, self.engine(clock).threads.cores
        sections = ["features", *["cmvn", "deltas"] * (copy == NORMALIZED)]
        options = {name: stored_options(getattr(settings, name)) for name in sections}
        about = {
            "format_version": settings.format_version,
            "dim": settings.dim(copy),
            "dtype": settings.dtype,
        }
        with ExitStack() as stack:
            writer: ShardWriter
            if settings.is_compact:
                about["tick_power"] = settings.tick_power
                writer = CompactWriter(shard.group.utterances, about, cores, clock)
                stack.enter_context(self._naming_the_unfit(shard))
            else:
                stack.callback(self._allotters.append, allotter := self._allotters.pop())
                writer = PlainWriter(allotter, shard.group.utterances, about, cores, clock)
            yield stack.enter_context(writer.creating(path, options))

    @contextmanager
    def _naming_the_unfit(self, shard: Shard) -> Iterator[None]:
        try:
            yield
        except OutOfRange as error:
            (entry,) = read_listing(self._plan.layout.listing(shard.group.listing), {error.item})
            raise OutOfRange(error.tick_power, error.item, f"'{entry.utterance.id}'") from None

    def save_normalized_index(self, writer: ShardWriter, path: Path) -> None:
        writer.index(provenance=self.provenance).save(path)

    @cached_property
    def provenance(self) -> Json:
        """What a shard's bytes can depend on, beside its audio and the options."""
        libraries = {"melmill": __version__, "torch": TorchBuild.installed().version}
        libraries |= {name: version(name) for name in ("numpy", "h5py", "numba", "soundfile")}
        device = "cuda" if self._engine.transfers.gpu else "cpu"
        return {"device": device, "algorithm": ALGORITHM_VERSION, "versions": libraries}

    def notes(self) -> Json:
        """For a shard's receipt."""
        notes: Json = {"device": self._device, "backends": dict(self._engine.frontend.backends)}
        if gpu := self._engine.transfers.gpu:
            torch = sys.modules.get("torch")
            by_torch = torch.cuda.max_memory_reserved(gpu.ordinal) if hasattr(torch, "cuda") else 0  # type: ignore[union-attr]
            notes["peak_gpu_memory_mb"] = gpu.allocated + by_torch >> 20
        return notes

    def close(self) -> None:
        self._closing.close()


def _is_numba_enough(settings: Settings) -> bool:
    """To normalize on the CPU. torch takes seconds to import."""
    is_plain = settings.cmvn.is_online_mean and not settings.needs_speaker_stats
    is_stored = settings.keep_raw and settings.dtype == "float32"
    return is_plain and is_stored and not settings.deltas.order


def ahead_of_time(path: Path) -> Path:
    """Where extraction leaves a normalized file that it could make in passing."""
    return path.with_name(f"{path.name}.ready")
