"""melmill replaces and deletes only what it wrote, and only for the config that it wrote it for."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from melmill.base import checksum, read_json
from melmill.config import RAW, Settings
from melmill.errors import ConfigError, MelmillError
from melmill.store import Plan, manifests
from melmill.store.layout import SHARD_PATTERN
from melmill.workflow.planning.naming import raw_options

_UNREADABLE = OSError, EOFError, ValueError, LookupError, TypeError, zlib.error


class Ownership:
    """Judges the files of fixed name: manifests, statistics, data directories and the report."""

    def __init__(self, plan: Plan, previous: Plan | None) -> None:
        self._plan, self._previous = plan, previous
        sources = plan.settings.corpus.values()
        self._inputs = {Path(path).resolve() for s in sources for path in s.paths}

    def refuse_to_replace(self, rules: Iterable[str]) -> None:
        for rule in rules:
            for path in filter(Path.exists, self._plan.outputs(rule)):
                if path.resolve() in self._inputs:
                    raise ConfigError(
                        f"{path} is the corpus, and this run would write over it. "
                        "Choose another `output` or `name`."
                    )
                if not self.is_ours(rule, path):
                    raise MelmillError(
                        f"This run would replace {path}, which melmill did not write as it is. "
                        "Move or delete it, or choose another `output`."
                    )

    def is_ours(self, rule: str, path: Path) -> bool:
        layout = self._plan.layout
        relative = str(path.relative_to(layout.root))
        if not path.is_file() or path.resolve() in self._inputs:
            return False
        for receipt in layout.matching(layout.receipt(rule, "*").with_suffix(".*")):
            if (written := _checksums(receipt).get(relative)) is not None:
                return receipt.suffix == ".damaged" or written == checksum(path)
        # Its job was killed before the receipt, or the state has been deleted.
        if "_cuts_" in path.name:
            return _points_into_shards(path)
        if self._previous:
            return any(relative in files for files in self._previous.deliverables.values())
        return any(layout.matching(layout.index(RAW, SHARD_PATTERN)))


def refuse_second_config(plan: Plan, previous: Plan) -> None:
    """Another `name` is a rename only if it names the same features of the same corpus."""
    now, before = plan.settings, previous.settings
    published = [path for c in before.copies for path in previous.outputs(f"publish_{c}")]
    if now.name == before.name or not any(map(Path.exists, published)):
        return
    if _options(now) != _options(before) or not all(
        _lives_on(s, previous, plan) for s in before.corpus
    ):
        raise ConfigError(
            f"{plan.layout.root} holds '{before.name}', whose manifests and statistics the config "
            f"'{now.name}' would replace. Give each config its own `output`, or join them as "
            "splits of one corpus. To rename, change `name` alone, and the rest in the next run."
        )


def _options(settings: Settings) -> object:
    return raw_options(settings), settings.cmvn, settings.deltas


def _lives_on(split: str, previous: Plan, plan: Plan) -> bool:
    """Whether some split is cut in the same way, from the same place or the same audio."""
    before, shards = previous.settings.corpus[split], {s.raw for s in previous.shards_of(split)}
    return any(
        replace(source, location=before.location) == before
        and (source == before or shards & {shard.raw for shard in plan.shards_of(name)})
        for name, source in plan.settings.corpus.items()
    )


def _checksums(receipt: Path) -> dict[str, int]:
    try:
        return read_json(receipt)["files"]
    except _UNREADABLE:
        return {}


def _points_into_shards(manifest: Path) -> bool:
    try:
        first = next(manifests.read_lines(manifest), None)
        storage = first and Path(json.loads(first)["features"]["storage_path"])
    except _UNREADABLE:
        return False
    return not storage or storage.match(f"shards/{SHARD_PATTERN}.*")
