"""Every stored format, and looking after an output. Nothing here computes features.

It may import `config` and what that may.
"""

from melmill.store.index import AUDIO, Index, damaged, read_arrays, read_record
from melmill.store.layout import SHARD_RULES, Layout
from melmill.store.listing import Entry, read_listing
from melmill.store.options import stored_options
from melmill.store.plan import Group, Plan, Shard
from melmill.store.rows import FileRows, Rows, checksum_of, chunks
from melmill.store.seen import load_seen, save_seen
from melmill.store.shard import ShardReader
from melmill.store.statistics import global_stats, speaker_stats
