"""How Dify joins nodes: containers with their bodies, and edges with their handles."""

from collections.abc import Collection, Mapping
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.platforms.catalogue import ERROR, branch_name
from flowassay.platforms.dify.semantics import BODY
from flowassay.platforms.graph import Edge, Node
from flowassay.platforms.reading import Reading
from flowassay.platforms.rules import error, error_if


def link(raws: Mapping[str, Any], edges: list[Any], reading: Reading, notes: Collection[str] = ()) -> None:
    """Place and connect the nodes that have been read. `raws` has each of them as the export does."""
    nodes = reading.nodes
    # A node that was dragged out of its container can keep that id in its data, so the editor's key comes first.
    drawn = any(raw.get("parentId") for raw in raws.values())
    for name, raw in raws.items():
        parent = (
            raw.get("parentId") if drawn else at(raw, "data", "iteration_id") or at(raw, "data", "loop_id")
        )
        container = nodes.get(str(parent))
        if container and container.action == "loop" and container.id != name:
            nodes[name].parent = container.id
    for name, raw in raws.items():
        # No edge enters a body: the container names its first node.
        if nodes[name].action == "loop":
            first = nodes.get(str(at(raw, "data", "start_node_id")))
            if first and first.id != name:
                first.parent = name
                reading.connect(name, BODY, first.id)
    for raw in edges:
        source, target = at(raw, "source"), at(raw, "target")
        if isinstance(source, str | int) and isinstance(target, str | int):
            source, target = str(source), str(target)
            if source not in notes and target not in notes and reading.joins_nodes(source, target):
                _add_edge(nodes[source], branch_name(raw.get("sourceHandle")), nodes[target], reading)


def _add_edge(source: Node, handle: str, target: Node, reading: Reading) -> None:
    if source.parent != target.parent:
        if Edge(source.id, BODY, target.id) not in reading.edges:
            message = f"The edge to {_named(target)} crosses the border of an iteration or loop."
            fix = "A body starts at its own start node, and hands on its result through the container."
            reading.report(error("illegal-edge", source.id, message, fix))
        return
    handle = handle or "source"
    handles = {port: port for port in source.ports} if source.action == "condition" else {"source": ""}
    handles |= {"fail-branch": ERROR} if source.error_outputs else {}
    if source.spec and handle not in handles:
        # A node that does not branch takes every edge, whatever its handle.
        taken = source.action != "condition" and not source.error_outputs
        when = "always" if taken else "never"
        message = f"There is no branch {quote(handle)}, so the edge to {_named(target)} is {when} taken."
        harmless = taken and handle != "fail-branch"
        fix = "Set error_strategy to fail-branch." if handle == "fail-branch" else suggest(handle, handles)
        reading.report(error_if(not harmless, "unknown-branch", source.id, message, "" if harmless else fix))
    reading.connect(source.id, handles.get(handle, handle if source.action == "condition" else ""), target.id)


def _named(node: Node) -> str:
    return quote(node.title or node.id)
