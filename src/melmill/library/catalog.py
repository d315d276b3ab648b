"""Where each utterance of a split lies, in a few arrays: millions of objects would not do."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.base import text_bytes
from melmill.errors import MelmillError
from melmill.store import SHARD_RULES, Index, Plan, Shard, damaged
from melmill.store.listing import decode_id

PLACE = np.dtype(
    [("shard", "<i4"), ("frames", "<i4"), ("offset", "<i8"), ("line", "<i8"), ("line_bytes", "<i4")]
)
"""Of an utterance's features in its shard, and of its line in that shard's listing."""


class File(NamedTuple):
    path: str
    size: int


class Catalog:
    """The stored utterances, in the order of the manifest."""

    def __init__(self, plan: Plan, split: str, copy: str) -> None:
        shards = plan.shards_of(split)
        self.shards: list[File] = []
        self.listings: list[File] = []
        places, count = np.empty(sum(shard.group.utterances for shard in shards), PLACE), 0
        for shard in shards:
            try:
                stored = self._add(plan, shard, copy)
            except FileNotFoundError as error:
                raise damaged(error.filename, "is missing") from None
            places[count : count + len(stored)] = stored
            count += len(stored)
        self.places = places[:count]
        self._by_id: tuple[NDArray[np.uint64], NDArray[np.intp]] | None = None

    def candidates(self, utterance_id: str) -> list[int]:
        """The positions whose ids have the same hash. The first call reads every id."""
        if self._by_id is None:
            hashes = self._id_hashes()
            order = hashes.argsort()
            self._by_id = hashes[order], order
        hashes, order = self._by_id
        wanted = np.uint64(_hash(utterance_id))
        return order[hashes.searchsorted(wanted) : hashes.searchsorted(wanted, "right")].tolist()

    def _add(self, plan: Plan, shard: Shard, copy: str) -> NDArray[Any]:
        layout, name = plan.layout, shard.name(copy)
        path, listing = layout.shard(copy, name), layout.listing(shard.group.listing)
        if not layout.receipt(SHARD_RULES[copy], name).exists():
            raise MelmillError(f"{path} is unfinished or damaged. Run the workflow again.")
        index = Index.load(layout.index(copy, name))
        with listing.open("rb") as lines:
            sizes = np.fromiter(map(len, lines), np.int64)
        if len(sizes) != len(index.placement):
            raise damaged(listing, f"has {len(sizes)} lines, not {len(index.placement)}")

        places = np.empty(len(sizes), PLACE)
        places["shard"] = len(self.shards)
        places["frames"], places["offset"] = index.placement["frames"], index.placement["offset"]
        places["line"], places["line_bytes"] = np.cumsum(sizes) - sizes, sizes
        self.shards.append(File(str(path), index.about["size"]))
        self.listings.append(File(str(listing), int(sizes.sum())))
        return places[places["frames"] > 0]

    def _id_hashes(self) -> NDArray[np.uint64]:
        hashes = np.empty(len(self.places), np.uint64)
        bounds = self.places["shard"].searchsorted(np.arange(len(self.listings) + 1)).tolist()
        for listing, first, end in zip(self.listings, bounds, bounds[1:], strict=False):
            spans = self.places[first:end][["line", "line_bytes"]].tolist()
            try:
                text = Path(listing.path).read_bytes()
                hashes[first:end] = [_hash(decode_id(text[at : at + size])) for at, size in spans]
            except (FileNotFoundError, ValueError):
                raise damaged(listing.path, "is missing, or not as it was written") from None
        return hashes


def _hash(utterance_id: str) -> int:
    return xxh3_64_intdigest(text_bytes(utterance_id))
