"""A workflow as SVG, top to bottom, with its faulty nodes and missing edges marked."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from statistics import fmean

from flowassay.platforms.graph import Workflow
from flowassay.records import Finding

MOST_NODES = 150
WIDTH, HEIGHT, GAP, DROP, LANE = 150, 38, 16, 34, 14
INK, LINE, FAULT = "#22303c", "#8795a1", "#d55e00"
_BOXES = {
    "error": (FAULT, "#fbe9dc", "✗ "),
    "warning": ("#e69f00", "#fdf4de", "! "),
    "": (LINE, "#f4f7f9", ""),
}


@dataclass(frozen=True)
class _Gap:
    """Stands where a missing edge should come from or lead to."""

    number: int


@dataclass(frozen=True)
class _Link:
    source: str | _Gap
    target: str | _Gap
    label: str = ""
    missing: bool = False


def _links(workflow: Workflow, findings: Sequence[Finding]) -> Iterator[_Link]:
    for edge in workflow.edges:
        # A sub-node's port only repeats its type, and the labels of its edges would cover one another.
        yield _Link(edge.source, edge.target, "" if edge.port.startswith("ai_") else edge.port)
    entered = {edge.target for edge in workflow.edges}
    for node in workflow.nodes.values():
        if node.parent in workflow.nodes and node.id not in entered:
            yield _Link(node.parent or "", node.id, "inside")
    for number, finding in enumerate(findings):
        if not (faulty := workflow.nodes.get(finding.node)):
            continue
        if finding.code in ("not-upstream", "missing-edge"):
            read = {each.node for each in faulty.references if not each.collected} & workflow.nodes.keys()
            for source in sorted(read - workflow.upstream[faulty.id] - {faulty.id, faulty.parent}):
                yield _Link(source, faulty.id, "missing", True)
        elif finding.code in ("orphan-node", "unreachable-node") and faulty.id not in entered:
            yield _Link(_Gap(number), faulty.id, "missing", True)
        elif finding.code in ("unwired-branch", "empty-loop"):
            wired = workflow.wired_ports(faulty.id)
            named = [port for port in faulty.ports if port not in wired and f'"{port}"' in finding.message]
            yield _Link(faulty.id, _Gap(number), named[0] if named else "missing", True)
        elif finding.code in ("dangling-edge", "unknown-branch"):
            yield _Link(faulty.id, _Gap(number), "broken edge", True)


def _layout(
    names: list[str], links: list[_Link]
) -> tuple[dict[object, tuple[float, float]], list[list[object]]]:
    """The centre of each box, and each link's stops. A long link gets a lane between the boxes that it passes."""
    import networkx as nx  # Slow to import, and most commands draw nothing.

    acyclic: nx.DiGraph[object] = nx.DiGraph()
    acyclic.add_nodes_from(names)
    for link in links:
        acyclic.add_nodes_from([link.source, link.target])
        if not nx.has_path(acyclic, link.target, link.source):
            acyclic.add_edge(link.source, link.target)
    level = {name: depth for depth, layer in enumerate(nx.topological_generations(acyclic)) for name in layer}
    routes: list[list[object]] = []
    above = defaultdict(list)
    for number, link in enumerate(links):
        lanes = {(number, depth): depth for depth in range(level[link.source] + 1, level[link.target])}
        level.update(lanes.items())
        routes.append([link.source, *lanes, link.target])
        for upper, lower in pairwise(routes[-1]):
            above[lower].append(upper)
    centres: dict[object, tuple[float, float]] = {}
    for depth in range(max(level.values()) + 1):
        wanted = {
            name: fmean([centres[each][0] for each in above[name] if each in centres] or [0])
            for name in level
            if level[name] == depth
        }
        placed, edge = {}, float("-inf")
        for name in sorted(wanted, key=wanted.__getitem__):
            room = (WIDTH if isinstance(name, str) else 4 * LANE if isinstance(name, _Gap) else LANE) + GAP
            placed[name] = max(wanted[name], edge + room / 2)
            edge = placed[name] + room / 2
        shift = fmean(placed[name] - wanted[name] for name in placed)
        centres |= {name: (x - shift, depth * (HEIGHT + DROP)) for name, x in placed.items()}
    return centres, routes


def _fitted(text: str, columns: int) -> str:
    text, used = "".join(character if character.isprintable() else " " for character in text[:80]), 0
    for index, character in enumerate(text):
        used += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used > columns:
            return escape(text[: index - 1]) + "…"
    return escape(text)


def _path(*commands: str | float) -> str:
    return " ".join(each if isinstance(each, str) else f"{each:.0f}" for each in commands)


def _arrow(link: _Link, stops: list[tuple[float, float]]) -> str:
    colour, dashes = (FAULT, ' stroke-dasharray="5 3"') if link.missing else (LINE, "")
    (x, y), (end_x, end_y) = stops[0], stops[-1]
    if end_y <= y:
        x, end_x = x + WIDTH / 2, end_x + WIDTH / 2
        path = _path("M", x, y + 6, "C", x + 40, y + 6, end_x + 40, end_y - 6, end_x, end_y - 6)
        head, label_at = _path("M", end_x, end_y - 6, "l7 -4v8z"), (x + 14, (y + end_y) / 2)
    else:
        path = _path("M", x, y + HEIGHT / 2)
        for (x, y), (next_x, next_y) in pairwise(stops):
            middle = (y + next_y) / 2
            path += _path("V", y + HEIGHT / 2, "C", x, middle, next_x, middle, next_x, next_y - HEIGHT / 2)
        head = _path("M", end_x, end_y - HEIGHT / 2, "l-4 -6h8z")
        label_at = (0.35 * stops[0][0] + 0.65 * stops[1][0], (stops[0][1] + stops[1][1]) / 2 + 3)
    label = (
        f'<text x="{label_at[0]:.0f}" y="{label_at[1]:.0f}" font-size="10" fill="{FAULT if link.missing else INK}" '
        f'stroke="#fff" stroke-width="3" paint-order="stroke">{_fitted(link.label, 14)}</text>'
    )
    kind = "missing" if link.missing else "edge"
    line = f'<path d="{path}" fill="none" stroke="{colour}"{dashes}/><path d="{head}" fill="{colour}"/>'
    return f'<g class="{kind}">{line}{label if link.label else ""}</g>'


def _box(title: str, kind: str, findings: list[Finding], x: float, y: float) -> str:
    severity = min((each.severity for each in findings), default="")
    stroke, fill, sign = _BOXES[severity]
    hint = "\n".join([title[:200], *(each.message for each in findings)])
    hint = "".join(character for character in hint if character.isprintable() or character == "\n")
    return (
        f'<g class="node {severity}" transform="translate({x:.0f} {y:.0f})"><title>{escape(hint)}</title>'
        f'<rect x="{-WIDTH // 2}" y="{-HEIGHT // 2}" width="{WIDTH}" height="{HEIGHT}" rx="5" fill="{fill}" '
        f'stroke="{stroke}" stroke-width="{2 if severity else 1}"/>'
        f'<text y="-2" font-size="11.5" fill="{INK}">{_fitted(sign + title, 22)}</text>'
        f'<text y="12" font-size="10" fill="#5d6b78">{_fitted(kind, 26)}</text></g>'
    )


def draw(workflow: Workflow, findings: Sequence[Finding] = ()) -> str | None:
    """Draw the workflow as SVG. None if there is no node, or there are too many to read."""
    if not 0 < len(workflow.nodes) <= MOST_NODES or len(workflow.edges) > 4 * MOST_NODES:
        return None
    links = list(dict.fromkeys(_links(workflow, findings)))
    centres, routes = _layout(list(workflow.nodes), links)
    shapes = [
        _arrow(link, [centres[stop] for stop in route]) for link, route in zip(links, routes, strict=True)
    ]
    for name, (x, y) in centres.items():
        if isinstance(name, _Gap):
            shapes.append(
                f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{HEIGHT // 2}" fill="#fff" stroke="{FAULT}" '
                f'stroke-dasharray="5 3"/><text x="{x:.0f}" y="{y + 5:.0f}" font-size="14" fill="{FAULT}">?</text>'
            )
        elif isinstance(name, str):
            node = workflow.nodes[name]
            own = [each for each in findings if each.node == name]
            shapes.append(_box(workflow.title(name), node.type.rpartition(".")[2], own, x, y))
    xs, ys = zip(*centres.values(), strict=True)
    left, width, height = min(xs) - WIDTH / 2 - 4, max(xs) - min(xs) + WIDTH + 44, max(ys) + HEIGHT + 8
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="workflow" role="img" aria-label="The workflow as a graph" '
        f'width="{width:.0f}" height="{height:.0f}" viewBox="{left:.0f} {-HEIGHT // 2 - 4} {width:.0f} {height:.0f}" '
        f'style="background:#fff" font-family="system-ui, sans-serif" text-anchor="middle">{"".join(shapes)}</svg>'
    )
