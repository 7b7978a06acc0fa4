"""A workflow as SVG, top to bottom, with its faulty nodes, its missing edges and the way of a test marked."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from statistics import fmean

from flowassay.errors import one_line
from flowassay.platforms.graph import Workflow
from flowassay.records import Finding, Walk

MOST_NODES = 150
WIDTH, HEIGHT, GAP, DROP, LANE = 160, 52, 16, 36, 14
INK, MUTED, LINE, FAULT, WAY = "#22303c", "#5d6b78", "#8795a1", "#d55e00", "#0072b2"
# Room at the sides, for a node's number and for an edge that leads back.
MARGIN = 60
_BOXES = {
    "error": (FAULT, "#fbe9dc", "✗ "),
    "warning": ("#e69f00", "#fdf4de", "! "),
    "": (LINE, "#f4f7f9", ""),
}


@dataclass(frozen=True)
class _Gap:
    """Stands where a missing edge should come from or lead to."""

    key: object


@dataclass(frozen=True)
class _Link:
    source: str | _Gap
    target: str | _Gap
    label: str = ""
    missing: bool = False
    port: str | None = None


def _links(workflow: Workflow, findings: Sequence[Finding]) -> Iterator[_Link]:
    for edge in workflow.edges:
        # A sub-node's port only repeats its type, and the labels of its edges would cover one another.
        if edge.port.startswith("ai_"):
            yield _Link(edge.source, edge.target)
        else:
            node = workflow.nodes[edge.source]
            is_named = edge.port and (node.ports or edge.port != "0")
            yield _Link(
                edge.source, edge.target, node.port_title(edge.port) if is_named else "", port=edge.port
            )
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
            yield _Link(faulty.id, _Gap(faulty.id), "broken edge", True)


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


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _lines(text: str, columns: int, most: int = 1) -> list[str]:
    """Break text into escaped lines, between words where it has any. What does not fit gives way to "…"."""
    rest, lines = one_line(text[:120]).strip(), list[str]()
    while _columns(rest) > columns and len(lines) < most:
        end = max(end for end in range(columns + 1) if _columns(rest[:end]) <= columns)
        if len(lines) == most - 1:
            return [*map(escape, lines), f"{escape(rest[: end - 1])}…"]
        end = max(rest.rfind(mark, 2, end) for mark in " _-") + 1 or end
        lines.append(rest[:end].strip())
        rest = rest[end:].strip()
    return list(map(escape, [*lines, rest]))


def _path(*commands: str | float) -> str:
    return " ".join(each if isinstance(each, str) else f"{each:.0f}" for each in commands)


def _label(link: _Link, x: float, y: float, placed: list[tuple[float, float, float]]) -> str:
    """Write a link's label where it covers none that is `placed`. A white edge lets it be read over a line."""
    [text] = _lines(link.label, 16)
    half = 3.4 * min(_columns(link.label), 16)

    def is_free(at: float) -> bool:
        return all(abs(x - left) > half + other or abs(at - top) > 10 for left, top, other in placed)

    free = next(filter(is_free, (y, y - 11, y + 11)), None)
    if free is None and link.missing:  # Its dashes say as much.
        return ""
    placed.append((x, y := y if free is None else free, half))
    paint = f'fill="{FAULT if link.missing else INK}" stroke="#fff" stroke-width="3" paint-order="stroke"'
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="11" {paint}>{text}</text>'


def _is_taken(link: _Link, walk: Walk | None, workflow: Workflow) -> bool:
    if not walk or link.missing or link.source not in walk.ran or link.target not in walk.ran:
        return False
    # Engines do not name the way out of a node that has only one as its edges do.
    has_choice = len({*workflow.nodes[str(link.source)].ports, *workflow.wired_ports(str(link.source))}) > 1
    return link.port is None or not has_choice or (link.source, link.port) in walk.taken


def _arrow(link: _Link, stops: list[tuple[float, float]], is_taken: bool) -> tuple[str, tuple[float, float]]:
    """Draw a link, and give the place for its label."""
    colour, dashes = (FAULT, ' stroke-dasharray="5 3"') if link.missing else (LINE, "")
    if is_taken:
        colour, dashes = WAY, ' stroke-width="3"'
    (x, y), (end_x, end_y) = stops[0], stops[-1]
    if end_y <= y:
        x, end_x = x + WIDTH / 2, end_x + WIDTH / 2
        path = _path("M", x, y + 6, "C", x + 40, y + 6, end_x + 40, end_y - 6, end_x, end_y - 6)
        head, label_at = _path("M", end_x, end_y - 6, "l9 -5v10z"), (x + 14, (y + end_y) / 2)
    else:
        path = _path("M", x, y + HEIGHT / 2)
        for (x, y), (next_x, next_y) in pairwise(stops):
            middle = (y + next_y) / 2
            path += _path("V", y + HEIGHT / 2, "C", x, middle, next_x, middle, next_x, next_y - HEIGHT / 2)
        head = _path("M", end_x, end_y - HEIGHT / 2, "l-5 -8h10z")
        label_at = (0.35 * stops[0][0] + 0.65 * stops[1][0], (stops[0][1] + stops[1][1]) / 2 + 3)
    kind = "missing" if link.missing else "edge taken" if is_taken else "edge"
    line = f'<path d="{path}" fill="none" stroke="{colour}"{dashes}/><path d="{head}" fill="{colour}"/>'
    return f'<g class="{kind}">{line}</g>', label_at


def _box(
    title: str, kind: str, findings: list[Finding], x: float, y: float, step: int | None, end: str
) -> str:
    """Draw a node. `step` is its place in a test's run, or 0 if it has none, and `end` how the run ended there."""
    severity = min((each.severity for each in findings), default="")
    stroke, fill, sign = _BOXES[severity]
    if step is not None and not severity:
        stroke, fill = (WAY, "#e5f1f8") if step else (LINE, "#fff")
    hint = "\n".join([title[:200], *(each.message for each in findings)])
    hint = "".join(character for character in hint if character.isprintable() or character == "\n")
    lines, left, top = _lines(sign + title, 21, 2), -WIDTH // 2, -HEIGHT // 2
    ink = MUTED if step == 0 else INK
    texts = "".join(
        f'<text y="{5 - 7 * len(lines) + 14 * number}" font-size="12" fill="{ink}">{line}</text>'
        for number, line in enumerate(lines)
    )
    texts += f'<text y="{5 + 7 * len(lines)}" font-size="11" fill="{MUTED}">{_lines(kind, 24)[0]}</text>'
    if step:
        texts += f'<circle cx="{left + 2}" cy="{top}" r="10" fill="{WAY}"/>'
        texts += f'<text x="{left + 2}" y="{top + 4}" font-size="11" fill="#fff">{step}</text>'
    if end:
        colour = WAY if end == "ended" else FAULT
        texts += f'<rect x="-16" y="{-top - 5}" width="96" height="16" rx="8" fill="{colour}"/>'
        texts += f'<text x="32" y="{7 - top}" font-size="11" font-weight="700" fill="#fff">{end} here</text>'
    states = " ".join(filter(None, ["node", severity, "ran" if step else "", end]))
    dashes = ' stroke-dasharray="3 3"' if step == 0 else ""
    return (
        f'<g class="{states}" transform="translate({x:.0f} {y:.0f})"><title>{escape(hint)}</title>'
        f'<rect x="{left}" y="{top}" width="{WIDTH}" height="{HEIGHT}" rx="5" fill="{fill}" '
        f'stroke="{FAULT if end == "stopped" else stroke}" stroke-width="{2 if severity or step else 1}"{dashes}/>'
        f"{texts}</g>"
    )


def _ends(walk: Walk | None, taken: list[_Link]) -> dict[str, str]:
    """Find the node at which a test stopped, or else the last one after which it went no further."""
    if not walk or walk.stopped:
        return {walk.stopped: "stopped"} if walk else {}
    went_on = {link.source for link in taken}
    return dict.fromkeys(([name for name in walk.ran if name not in went_on] or walk.ran)[-1:], "ended")


def drawings(workflow: Workflow, findings: Sequence[Finding] = (), walks: Sequence[Walk] = ()) -> list[str]:
    """Draw the workflow as SVG, once for each of the `walks` or else once.

    There is no drawing if there is no node, or there are too many to read.
    """
    if not 0 < len(workflow.nodes) <= MOST_NODES or len(workflow.edges) > 4 * MOST_NODES:
        return []
    links = list(dict.fromkeys(_links(workflow, findings)))
    centres, routes = _layout(list(workflow.nodes), links)

    def shapes(walk: Walk | None) -> Iterator[str]:
        taken = [link for link in links if _is_taken(link, walk, workflow)]
        labels, placed = [], list[tuple[float, float, float]]()
        for link, route in zip(links, routes, strict=True):
            arrow, label_at = _arrow(link, [centres[stop] for stop in route], link in taken)
            yield arrow
            labels += [_label(link, *label_at, placed)] if link.label else []
        yield from labels
        ends, steps = (
            _ends(walk, taken),
            {name: step for step, name in enumerate(walk.ran if walk else (), 1)},
        )
        # A model's stand-in leaves no record, so the drawing does not say that its node was idle.
        models = (edge for edge in workflow.edges if edge.port == "ai_languageModel")
        unrecorded = {edge.source for edge in models if edge.target in steps}
        for name, (x, y) in centres.items():
            if isinstance(name, _Gap):
                yield (
                    f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{HEIGHT // 2}" fill="#fff" stroke="{FAULT}" '
                    f'stroke-dasharray="5 3"/><text x="{x:.0f}" y="{y + 5:.0f}" font-size="14" fill="{FAULT}">?</text>'
                )
            elif isinstance(name, str):
                kind, own = (
                    workflow.nodes[name].type.rpartition(".")[2],
                    [f for f in findings if f.node == name],
                )
                step = steps.get(name, None if name in unrecorded else 0) if walk else None
                yield _box(workflow.title(name), kind, own, x, y, step, ends.get(name, ""))

    xs, ys = zip(*centres.values(), strict=True)
    left, width, height = min(xs) - WIDTH / 2 - 12, max(xs) - min(xs) + WIDTH + MARGIN, max(ys) + HEIGHT + 32
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="workflow" role="img" aria-label="The workflow as a graph" '
        f'width="{width:.0f}" height="{height:.0f}" viewBox="{left:.0f} {-HEIGHT // 2 - 12} {width:.0f} {height:.0f}" '
        'style="background:#fff;max-width:none" font-family="system-ui, sans-serif" text-anchor="middle">'
    )
    ways: list[Walk | None] = [*walks] or [None]
    return [f"{opening}{''.join(shapes(walk))}</svg>" for walk in ways]


def scrolling(drawing: str) -> str:
    """Put a drawing in a frame that scrolls, as one that shrank to fit could not be read."""
    return f'<div style="overflow-x:auto">{drawing}</div>'
