"""What the jobs that compute features have in common: a device, and a record of it."""

import importlib
import logging
from importlib.metadata import version

import numpy as np
import torch

from melmill.base import Json
from melmill.errors import MelmillError
from melmill.features.frontend import Frontend
from melmill.pipeline.devices import NONE_VISIBLE
from melmill.pipeline.extractor import Extractor
from melmill.pipeline.normalizer import Normalizer
from melmill.pipeline.transfers import Transfers
from melmill.store import global_stats, speaker_stats
from melmill.version import ALGORITHM_VERSION, __version__
from melmill.workflow.stages.job import Job

log = logging.getLogger(__name__)


class Compute:
    def __init__(self, job: Job) -> None:
        self._job, settings = job, job.settings
        torch.set_num_threads(1)  # the job's threads each take a batch instead
        with job.clock("start"):
            device = _device(job)
        minutes = settings.batch_minutes
        values = max(1, round(minutes * 60 * settings.features.sample_rate)) if minutes else None
        self.frontend = Frontend(device)
        self.transfers = Transfers(device, self.frontend.launcher, job.threads, values)
        job.notes["device"] = torch.cuda.get_device_name(device) if self.transfers.on_gpu else "cpu"
        job.notes["backends"] = self.frontend.backends
        log.info("Computing on %s with %d threads.", job.notes["device"], job.threads)

    def normalizer(self) -> Normalizer:
        plan = self._job.plan
        stats = global_stats(plan), speaker_stats(plan, self._job.shard)
        return Normalizer(plan.settings, self.frontend, self.transfers, *stats)

    def extractor(self, normalizes: bool) -> Extractor:
        job = self._job
        if not self.transfers.on_gpu:
            with job.clock("start"):  # here, or the first batch would be charged with it
                for module in ("levels", "moments", "spectrum"):
                    importlib.import_module(f"melmill.features.backends.numba.{module}")
        normalizer = self.normalizer() if normalizes else None
        extractor = Extractor(
            job.settings, self.frontend, self.transfers, normalizer, job.layout.state, job.clock
        )
        job.notes["decoded"] = extractor.decoded
        return extractor

    def finish(self) -> None:
        """Note the GPU's memory and give it back: the process may stay for another job."""
        if self.transfers.on_gpu:
            self._job.notes["peak_gpu_memory_mb"] = torch.cuda.max_memory_reserved() >> 20
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def provenance(self) -> Json:
        """What a shard's bytes can depend on, beside its audio and the options."""
        libraries = {"melmill": __version__, "torch": torch.__version__, "numpy": np.__version__}
        libraries |= {name: version(name) for name in ("h5py", "numba", "soundfile")}
        device = self.transfers.device.type
        return {"device": device, "algorithm": ALGORITHM_VERSION, "versions": libraries}


def _device(job: Job) -> torch.device:
    claim = job.claim_gpu()
    if claim and (index := claim.result()) is not None:
        torch.cuda.set_device(index)
        return torch.device("cuda", index)
    if job.settings.device == "cuda":
        raise MelmillError(f"device is 'cuda', but this job has no GPU. {NONE_VISIBLE}")
    if claim:
        log.warning("The CPU does this job. %s", NONE_VISIBLE)
    return torch.device("cpu")
