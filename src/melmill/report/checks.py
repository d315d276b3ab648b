"""The checks behind the verdict: each has a threshold, a result, and what to do if it fails."""

import math
from collections.abc import Iterator

from melmill.base import Json
from melmill.config import Settings

_SEVERITY = ("pass", "warn", "fail")
_EXAMPLES = 20
_RUN_AGAIN = "Run `melmill verify` on the output, and then the workflow again."
_TITLES = {"finite": "Finite values", "rejected": "Rejections", "float16_mixing": "Mixing float16"}
_READ_BACK = {
    "checksums": ("every stored byte reads back as written", "Run the workflow again."),
    "shapes": ("every matrix has exactly the frames of its samples", _RUN_AGAIN),
    "finite": (
        "every value is finite",
        "With float16, values above 65504 overflow: store float32. Otherwise check the audio.",
    ),
    "reference": (
        "a sample of each shard lies within tolerance of the float64 reference",
        "If the audio changed during the run, or comes of a command that adds random noise (sox "
        "without -R), put that right and run again. MP3 from a GPU has to be checked as it is "
        "extracted: use --forcerun extract, with at most 64 validation.samples and few "
        "rejections. Otherwise try device: cpu and report a bug.",
    ),
}


def judge(
    settings: Settings, splits: Json, subsets: Json, validations: list[Json], damaged: list[Json]
) -> list[Json]:
    """The checks on the output. `damaged` has the shards that the report itself cannot read."""
    examples = {"checksums": [f"{shard['shard']}: {shard['why']}" for shard in damaged]}
    own = {"checked": {}, "failed": {"checksums": len(damaged)}, "examples": examples}
    return [*_read_back([*validations, own]), *_accounts(settings, splits, subsets)]


def judge_listings(accounts: dict[str, Json]) -> Json:
    doubts = [(split, doubt) for split, own in accounts.items() for doubt in own["doubts"]]
    cures = dict.fromkeys(doubt["cure"] for _, doubt in doubts)
    return check(
        "listing",
        "warn" if doubts else "pass",
        "no unused column, table or file seems to hold bounds, labels, splits or audio",
        "; ".join(f"{split}: {doubt['cause']}" for split, doubt in doubts) or "no doubt",
        " ".join(cures) or "Say what the listing means with `columns`, `time_unit` and `root`.",
        [],
    ) | {"topic": "corpus"}


def verdict(checks: list[Json]) -> str:
    return max((check["status"] for check in checks), key=_SEVERITY.index)


def check(
    name: str,
    status: str,
    threshold: str,
    found: str,
    cure: str,
    examples: list[str],
    config: str = "",
) -> Json:
    """`config` has the lines that act on what was found."""
    return {
        "name": name,
        "title": _TITLES.get(name, name.replace("_", " ").capitalize()),
        "topic": "output",
        "status": status,
        "threshold": threshold,
        "found": found,
        "cure": cure,
        "config": config,
        "examples": examples[:_EXAMPLES],
    }


def _read_back(validations: list[Json]) -> Iterator[Json]:
    for name, (threshold, cure) in _READ_BACK.items():
        checked, failed = (
            sum(validation[key].get(name, 0) for validation in validations)
            for key in ("checked", "failed")
        )
        examples = [line for v in validations for line in v["examples"].get(name, [])]
        found = f"{failed:,} of {checked:,} matrices failed"
        yield check(name, "fail" if failed else "pass", threshold, found, cure, examples)


def _accounts(settings: Settings, splits: Json, subsets: Json) -> Iterator[Json]:
    unbalanced = [
        f"{name}: {split['input']} in, but {cuts} {copy} cuts, {split['rejected']} rejected "
        f"and {split['filtered']} filtered"
        for name, split in splits.items()
        for copy, cuts in split["cuts"].items()
        if split["input"] != cuts + split["rejected"] + split["filtered"]
    ]
    unbalanced += [
        f"{name}: {subset['utterances']} chosen, but {cuts} {copy} cuts"
        for name, subset in subsets.items()
        for copy, cuts in subset["cuts"].items()
        if cuts != subset["utterances"]
    ]
    yield check(
        "accounting",
        "fail" if unbalanced else "pass",
        "the input equals the cuts in the manifests, plus rejected, plus filtered",
        f"{len(unbalanced)} manifests do not add up" if unbalanced else "adds up",
        _RUN_AGAIN,
        unbalanced,
    )

    shares = {n: s["rejected"] / (s["input"] - s["filtered"]) for n, s in splits.items()}
    worst, rejected = max(shares.values()), sum(split["rejected"] for split in splits.values())
    yield check(
        "rejected",
        "fail" if worst > settings.max_rejected or worst == 1 else "warn" if worst else "pass",
        f"any rejection warns, and more than {settings.max_rejected:.1%} of a split (max_rejected) "
        "fails",
        f"{rejected:,} rejected, up to {worst:.1%} of a split" if rejected else "none",
        "See report/rejected.tsv, and mend or remove those files, or raise max_rejected.",
        [f"{name}: {share:.1%} rejected" for name, share in shares.items() if share],
        f"max_rejected: {math.ceil(100 * worst) / 100}\n" * (settings.max_rejected < worst < 1),
    )

    mixes = settings.keep_raw and not settings.features.lhotse_type.startswith("melmill")
    if settings.dtype == "float16" and settings.features.sample_scale > 1 and mixes:
        yield check(
            "float16_mixing",
            "warn",
            "raw features can be mixed with noise",
            "float16 at this sample scale overflows when Lhotse mixes features",
            "If you train with CutMix, store float32 or use the preset lhotse.",
            [],
            "storage: {dtype: float32}\n",
        )
