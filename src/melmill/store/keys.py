"""Where Lhotse finds each utterance of a shard."""

from pathlib import Path

from melmill.store.compact import storage_keys
from melmill.store.index import Index
from melmill.store.layout import Layout
from melmill.store.plan import Plan


def stored_at(plan: Plan, home: Layout, name: str, export: str | None) -> tuple[Path, list[str]]:
    """The file that holds a shard's features in an output at `home`, and each row's key."""
    if export:
        keys = plan.layout.archive_keys(export, name).read_text().splitlines()
        return home.archive(export, name, plan.archive_suffixes[export]), keys
    shard = plan.shard(name)
    copy = shard.copy_named(name)
    if plan.settings.is_compact:
        return home.shard(copy, name), storage_keys(Index.load(plan.layout.index(copy, name)))
    return home.shard(copy, name), list(map(str, range(shard.group.utterances)))
