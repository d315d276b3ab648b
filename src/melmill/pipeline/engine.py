"""What all the shards of a job share: a device, and the threads that feed it."""

from melmill.base.parallel import ThreadPool
from melmill.config import Settings
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.frontend import Frontend
from melmill.pipeline.clips import Decoder
from melmill.pipeline.meter import Meter
from melmill.pipeline.transfers import Transfers


class Engine:
    def __init__(self, settings: Settings, launcher: Launcher | None, threads: int) -> None:
        minutes = settings.batch_minutes
        values = max(1, round(minutes * 60 * settings.features.sample_rate)) if minutes else None
        self.settings, self.frontend = settings, Frontend("cpu", launcher)
        self.threads = ThreadPool(threads)
        self.transfers = Transfers(self.frontend, self.threads, values)
        self.decoder, self.meter = Decoder(self.transfers, launcher), Meter(self.frontend)
