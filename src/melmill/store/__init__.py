"""Every stored format, and looking after an output. Nothing here computes features.

It may import `config` and what that may.
"""

from melmill.store.index import Index
from melmill.store.layout import Layout
from melmill.store.listing import Entry, read_listing
from melmill.store.plan import Group, Plan, Shard
from melmill.store.rows import Rows
from melmill.store.shard import ShardReader
