"""Where audio lives, how long it is, and how it becomes samples on the CPU.

It imports only `base`.
"""

from melmill.audio.command import Command
from melmill.audio.containers import Cell, Gzipped, Lost, Member, Zipped
from melmill.audio.decoder import AudioInfo
from melmill.audio.location import File, Location
from melmill.audio.recording import Recording, probe
from melmill.audio.records import Utterance
from melmill.audio.timeline import Timeline

LOCATIONS: dict[bool | str, type[Location]] = {
    False: File,
    True: Command,
    "member": Member,
    "gz": Gzipped,
    "zip": Zipped,
    "parquet": Cell,
    "lost": Lost,
}
"""Under the marks that stand for them in stored listings."""
