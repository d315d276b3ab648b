"""Audio that is no local file of its own: a member of a container, or an object in a bucket."""

from melmill.audio.containers.members import Gzipped, Lost, Member, Zipped
from melmill.audio.containers.parquet import Cell
