"""The release, and the versions of what it stores."""

__version__ = "0.1.0"

FORMAT_VERSION = 1
"""The layout of an output folder and its files. Raising it takes a migration."""

ALGORITHM_VERSION = 1
"""Part of every shard's name: raise it when a change alters the values that are stored."""
