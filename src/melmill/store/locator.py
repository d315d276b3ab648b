"""Finds an utterance's shard and row by its id, from the hashes that planning keeps."""

import numpy as np
from xxhash import xxh3_64_intdigest

from melmill.base import text_bytes
from melmill.store.index import damaged, read_record
from melmill.store.plan import Plan, Shard


class Locator:
    def __init__(self, plan: Plan, split: str) -> None:
        self._shards, parts = plan.shards_of(split), []
        for shard in self._shards:
            path = plan.layout.listing(shard.group.listing, "ids.npy")
            if (hashes := read_record(path)) is None:
                raise damaged(path, "is missing, or not as it was written")
            parts.append(hashes)
        self._firsts = np.cumsum([0, *map(len, parts)])
        self._order = (every := np.concatenate(parts)).argsort()
        self._hashes = every[self._order]

    def find(self, utterance_id: str) -> tuple[Shard, int] | None:
        wanted = np.uint64(xxh3_64_intdigest(text_bytes(utterance_id)))
        at = min(int(self._hashes.searchsorted(wanted)), len(self._hashes) - 1)
        if self._hashes[at] != wanted:
            return None
        shard = int(self._firsts.searchsorted(self._order[at], "right")) - 1
        return self._shards[shard], int(self._order[at] - self._firsts[shard])
