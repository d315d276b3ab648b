"""Copies of the features in other tools' formats, each described in a file of its own."""

from melmill.config import Settings
from melmill.errors import require
from melmill.store.exports.export import Export
from melmill.store.exports.kaldi import KALDI
from melmill.store.exports.lilcom import LILCOM

EXPORTS = {export.name: export for export in (KALDI, LILCOM)}


def export_of(rule: str) -> Export:
    return next(export for export in EXPORTS.values() if rule in export.rules)


def chosen_exports(settings: Settings) -> list[Export]:
    for name in settings.export:
        require(name in EXPORTS, f"There is no export '{name}'. Choose from: {', '.join(EXPORTS)}.")
        EXPORTS[name].check(settings)
    return [EXPORTS[name] for name in settings.export]
