"""The release, and the versions of what it stores."""

__version__ = "0.1.0"

FORMAT_VERSION = 2
"""The latest layout of an output. Each output takes the earliest that can hold it."""

ALGORITHM_VERSION = 1
"""Part of every shard's name: raise it when a change alters the values that are stored."""
