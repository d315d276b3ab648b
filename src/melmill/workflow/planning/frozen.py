"""Statistics that the config gives as `cmvn.stats`, in place of gathering them."""

import logging
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from melmill.base import Json, digest, read_json
from melmill.config import Settings
from melmill.errors import ConfigError
from melmill.store import Layout, Plan, cmvn_files, kaldi_matrix, stored_options
from melmill.store.options import later_defaults

Matrix = list[list[float]]

log = logging.getLogger(__name__)


def frozen_stats(
    path: Path, settings: Settings, layout: Layout, previous: Plan | None
) -> tuple[Matrix, str]:
    """The statistics and their name, which is the previous one if they are the same."""
    is_own = path.resolve() == layout.cmvn(cmvn_files.KALDI).resolve()
    if is_own and not path.exists() and previous and previous.frozen_stats:
        matrix, name = previous.frozen_stats, previous.stats  # killed while writing them again
    else:
        matrix, name = _read(path, settings, previous)
    gathered_here = name != digest(matrix)
    theirs = stored_options(previous.settings.features) if previous and gathered_here else {}
    with suppress(OSError, ValueError, TypeError):  # other programs do not save their options
        theirs = dict(read_json(path.with_name(cmvn_files.OPTIONS)))
    _check_fit(path, theirs, settings, is_certain=is_own or gathered_here)
    return matrix, name


def _read(path: Path, settings: Settings, previous: Plan | None) -> tuple[Matrix, str]:
    matrix = kaldi_matrix.read_stats(path, settings.features.dim)
    if previous and (file := previous.layout.stats(previous.stats)).exists():
        used = kaldi_matrix.parse(file.read_bytes())
        if np.array_equal(used, matrix) or np.array_equal(cmvn_files.floored(used), matrix):
            return used.tolist(), previous.stats
    return matrix.tolist(), digest(matrix.tolist())


def _check_fit(path: Path, theirs: Json, settings: Settings, is_certain: bool) -> None:
    """Another output's statistics may be meant, as those that a model was trained with."""
    theirs = theirs and later_defaults() | theirs
    differences = {
        name: f"{name} was {theirs[name]} and is {value}"
        for name, value in asdict(settings.features).items()
        if name != "seed" and theirs.get(name, value) != value
    }
    cause = f"{path} was taken from other features: {', '.join(differences.values())}."
    cure = "Remove cmvn.stats to gather new statistics, or go back to those options."
    if is_certain and differences.keys() - {"dither"}:
        raise ConfigError(f"{cause} {cure}")
    if differences:
        log.warning("%s It may not fit these. %s", cause, cure)
