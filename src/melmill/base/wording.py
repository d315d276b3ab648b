"""Amounts as people write them."""

_UNITS = "bytes", "kB", "MB", "GB", "TB", "PB"


def size(count: float) -> str:
    power = min((len(f"{float(f'{count:.3g}'):.0f}") - 1) // 3, len(_UNITS) - 1)
    return f"{count / 1000**power:.3g} {_UNITS[power]}"


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.{0 if seconds >= 360_000 else 1}f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.1f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
