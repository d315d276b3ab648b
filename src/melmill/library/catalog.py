"""Where each utterance of a manifest lies, in a few arrays: millions of objects would not do."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from melmill.base import text_bytes
from melmill.errors import MelmillError
from melmill.store import SHARD_RULES, Index, Plan, Shard, damaged
from melmill.store.listing import decode_id
from melmill.store.manifests import shuffled_order
from melmill.store.selection import Mask, count_rows, selected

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
        self.shards: list[File] = []
        self.listings: list[File] = []
        rows, union = count_rows(plan, split), plan.settings.shuffled.get(split)
        places, count = np.empty(rows, PLACE), 0
        for shard, kept in (own for part in union or [split] for own in selected(plan, part)):
            try:
                stored = self._add(plan, shard, copy, kept)
            except FileNotFoundError as error:
                raise damaged(error.filename, "is missing") from None
            places[count : count + len(stored)] = stored
            count += len(stored)
        order = shuffled_order(count, rows, plan.settings.shuffle_seed) if union else slice(count)
        self.places = places[order]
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

    def _add(self, plan: Plan, shard: Shard, copy: str, kept: Mask) -> NDArray[Any]:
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
        return places[kept & (places["frames"] > 0)]

    def _id_hashes(self) -> NDArray[np.uint64]:
        hashes = np.empty(len(self.places), np.uint64)
        by_shard = self.places["shard"].argsort(kind="stable")
        bounds = self.places["shard"][by_shard].searchsorted(np.arange(1, len(self.listings)))
        for listing, own in zip(self.listings, np.split(by_shard, bounds), strict=False):
            spans = self.places[own][["line", "line_bytes"]].tolist()
            try:
                text = Path(listing.path).read_bytes()
                hashes[own] = [_hash(decode_id(text[at : at + size])) for at, size in spans]
            except (FileNotFoundError, ValueError):
                raise damaged(listing.path, "is missing, or not as it was written") from None
        return hashes


def _hash(utterance_id: str) -> int:
    return xxh3_64_intdigest(text_bytes(utterance_id))
