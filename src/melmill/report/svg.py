"""A few kinds of chart, as inline SVG. page.css colours them, and all text is escaped."""

import math
from collections.abc import Iterable, Sequence

from markupsafe import Markup

Points = Sequence[Sequence[float]]

WIDTH, HEIGHT = 420, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 10, 10, 36
COLOURS = 8
_MOST_LABEL = 20


def element(tag: str, content: str = "", /, **attributes: float | str) -> Markup:
    pairs = Markup().join(
        Markup(' {}="{}"').format(name.rstrip("_"), round(v, 1) if isinstance(v, float) else v)
        for name, v in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(tag, pairs, content)


def svg(label: str, parts: Iterable[Markup], width: int = WIDTH, height: int = HEIGHT) -> Markup:
    frame = {"viewBox": f"0 0 {width} {height}", "role": "img", "aria-label": label}
    return element("svg", Markup().join(parts), **frame)


def colour(series: int) -> str:
    """The last one, grey, serves all further series too."""
    return f"c{min(series, COLOURS - 1)}"


def short(number: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number + 0:.3g}"


def round_ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """About four round numbers, from at most `low` to at least `high`."""
    rough = max((high - low) / 4, least_step, abs(high) / 100) or 1
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


class Chart:
    """Axes to draw in. The vertical one runs from its first tick to its last."""

    def __init__(
        self, label: str, span: Sequence[float], x_ticks: dict[float, str], y_ticks: list[float]
    ) -> None:
        self._label, self._span, self._range = label, span, (y_ticks[0], y_ticks[-1])
        self._parts = [
            element("text", label, x=self._x(sum(span) / 2), y=HEIGHT - 3, class_="middle")
        ]
        for tick in y_ticks:
            y = self._y(tick)
            self._parts.append(
                element("path", d=f"M{_LEFT} {y:.1f}H{WIDTH - _RIGHT}", class_="grid")
            )
            self._parts.append(element("text", short(tick), x=_LEFT - 6, y=y + 4, class_="end"))
        for tick, text in x_ticks.items():
            if span[0] <= tick <= span[1]:
                y = HEIGHT - _BOTTOM + 15
                self._parts.append(element("text", text, x=self._x(tick), y=y, class_="middle"))

    def line(self, points: Points, series: int) -> None:
        path = " ".join(f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in points)
        self._parts.append(element("polyline", points=path, class_=f"line {colour(series)}"))

    def column(self, xs: Sequence[float], ys: Sequence[float], series: int, tip: str) -> None:
        left, right = map(self._x, xs)
        bottom, top = map(self._y, ys)
        gap = min(1.0, (right - left) / 8)
        box = {"x": left + gap, "y": top, "width": right - left - 2 * gap, "height": bottom - top}
        self._parts.append(element("rect", element("title", tip), **box, class_=colour(series)))

    def finish(self) -> Markup:
        return svg(self._label, self._parts)

    def _x(self, value: float) -> float:
        low, high = self._span
        return _LEFT + (value - low) / (high - low or 1) * (WIDTH - _LEFT - _RIGHT)

    def _y(self, value: float) -> float:
        low, high = self._range
        return HEIGHT - _BOTTOM - (value - low) / (high - low) * (HEIGHT - _TOP - _BOTTOM)


def bars(label: str, rows: Sequence[tuple[str, float, str]], marked: str | None = None) -> Markup:
    """Each row has a name, a length, and the text that follows its bar."""
    left, room, pitch = 140, WIDTH - 140 - 62, 22
    longest = max(length for _, length, _ in rows) or 1
    parts = []
    for at, (name, length, text) in enumerate(rows):
        y, width = pitch * at + 4, max(1.0, room * length / longest)
        shown = name if len(name) <= _MOST_LABEL else f"{name[: _MOST_LABEL - 1]}…"
        style = colour(1 if name == marked else 0)
        tip = element("title", name[:200])
        parts += [
            element("text", shown, x=left - 8, y=y + 11, class_="end ink"),
            element("rect", tip, x=left, y=y, width=width, height=14, rx=2, class_=style),
            element("text", text, x=left + width + 6, y=y + 11),
        ]
    return svg(label, parts, WIDTH, pitch * len(rows) + 2)
