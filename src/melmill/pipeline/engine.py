"""What all the shards of a job share: a device, and the threads that feed it."""

from pathlib import Path

from melmill.base.parallel import ThreadPool
from melmill.config import Settings
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.frontend import Frontend
from melmill.pipeline.clips import Decoder
from melmill.pipeline.codecs import Compact, Plain
from melmill.pipeline.meter import Meter
from melmill.pipeline.transfers import Transfers
from melmill.store import Layout


class Engine:
    def __init__(self, settings: Settings, launcher: Launcher | None, threads: int) -> None:
        minutes = settings.batch_minutes
        values = max(1, round(minutes * 60 * settings.features.sample_rate)) if minutes else None
        self.settings, self.frontend = settings, Frontend("cpu", launcher)
        self.threads = ThreadPool(threads)
        self.transfers = Transfers(self.frontend, self.threads, values)
        self.decoder, self.meter = Decoder(self.transfers, launcher), Meter(self.frontend)
        self.codec = Plain(self.transfers, settings.dtype)
        if settings.is_compact:
            scratch = Layout(Path(settings.output)).state
            self.codec = Compact(self.transfers, launcher, settings.tick_power, scratch)
