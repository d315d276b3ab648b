"""The rule graph, as data and as a drawing."""

from collections.abc import Callable
from functools import cache
from itertools import count, pairwise
from pathlib import Path

from markupsafe import Markup

from melmill.plan import Plan
from melmill.report.svg import element, svg

Graph = dict[str, list[str]]
"""For each rule, the rules that it waits for."""

_BOX_WIDTH, _BOX_HEIGHT, _GAP, _LANE = 124, 28, 36, 40


def rule_graph(plan: Plan, inputs: Callable[[Plan, str, str], list[Path]]) -> Graph:
    """From the inputs that the workflow gives a job of each rule, less those implied by others."""
    makers = {path: rule for rule, name in plan.jobs() for path in plan.files(rule, name)}
    makers[plan.layout.speakers_ready] = "speaker_stats"
    direct = {
        rule: {makers[path] for path in inputs(plan, rule, name) if path in makers}
        for rule, name in dict(plan.jobs()).items()
    }

    @cache
    def before(rule: str) -> frozenset[str]:
        return frozenset(direct[rule]).union(*map(before, direct[rule]))

    return {rule: sorted(needs.difference(*map(before, needs))) for rule, needs in direct.items()}


def draw(graph: Graph, marked: str) -> Markup:
    places, routes = _lay_out(graph)
    corners = {
        node: (1 + step * (_BOX_WIDTH + _GAP), 1 + lane * _LANE)
        for node, (step, lane) in places.items()
    }
    parts = []
    for route in routes:
        stops = [(x, y + _BOX_HEIGHT // 2) for x, y in map(corners.__getitem__, route)]
        path = "M{} {}".format(*stops[0])
        for (_, before), (x, y) in pairwise(stops):
            path += f"H{x - _GAP}C{x - _GAP // 2} {before} {x - _GAP // 2} {y} {x} {y}"
        parts.append(element("path", d=path, class_="edge"))
    for rule in graph:
        x, y = corners[rule]
        box = {"x": x, "y": y, "width": _BOX_WIDTH, "height": _BOX_HEIGHT, "rx": 6}
        parts.append(element("rect", **box, class_="box marked" if rule == marked else "box"))
        parts.append(element("text", rule, x=x + _BOX_WIDTH // 2, y=y + 18, class_="middle ink"))
    right, bottom = map(max, zip(*corners.values(), strict=True))
    return svg("The rule graph", parts, right + _BOX_WIDTH + 1, bottom + _BOX_HEIGHT + 1)


def _lay_out(graph: Graph) -> tuple[dict[str, tuple[int, int]], list[list[str]]]:
    """Each node's step and lane, and the nodes that each edge passes through.

    An edge that skips steps has a node of its own at each, which keeps it clear of the boxes.
    """

    @cache
    def step(rule: str) -> int:
        return max((1 + step(earlier) for earlier in graph[rule]), default=0)

    places: dict[str, tuple[int, int]] = {}

    def place(node: str, at: int, first_lane: int) -> str:
        places[node] = next((at, n) for n in count(first_lane) if (at, n) not in places.values())
        return node

    routes = []
    for rule in sorted(graph, key=step):
        place(rule, step(rule), 0)
        for later in (later for later, needs in graph.items() if rule in needs):
            steps, lane = range(step(rule) + 1, step(later)), max(1, places[rule][1])
            routes.append([rule, *(place(f"{rule} {later} {at}", at, lane) for at in steps), later])
    return places, routes
