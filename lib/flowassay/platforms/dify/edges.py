"""How Dify joins nodes: containers with their bodies, and edges with their handles."""

from collections.abc import Collection, Mapping
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.platforms.catalogue import ERROR, branch_name
from flowassay.platforms.dify.semantics import BODY
from flowassay.platforms.graph import Edge, Node
from flowassay.platforms.reading import Reading, as_dict
from flowassay.platforms.rules import Findings, error, error_if

_ID = str | int


def parents(raws: Mapping[str, Any], containers: Collection[str]) -> dict[str, str]:
    """Give the container of each node that names one."""
    # A node that was dragged out of its container can keep that id in its data, so the editor's key comes first.
    drawn = any(raw.get("parentId") for raw in raws.values())
    found = {}
    for name, raw in raws.items() if containers else ():
        in_data = at(raw, "data", "iteration_id") or at(raw, "data", "loop_id")
        parent = str(raw.get("parentId") if drawn else in_data)
        if parent in containers and parent != name:
            found[name] = parent
    return found


def link(raws: Mapping[str, Any], edges: list[Any], reading: Reading, notes: Collection[str] = ()) -> None:
    """Place and connect the nodes that have been read. `raws` has each of them as the export does."""
    nodes = reading.nodes
    containers = [name for name, node in nodes.items() if node.action == "loop"]
    for name, parent in parents(raws, containers).items():
        nodes[name].parent = parent
    for name in containers:
        # No edge enters a body: the container names its first node.
        first = nodes.get(str(at(raws[name], "data", "start_node_id")))
        if first and first.id != name:
            first.parent = name
            reading.connect(name, BODY, first.id)
    stale: list[Edge] = []
    for raw in map(as_dict, edges):
        source, target = raw.get("source"), raw.get("target")
        if isinstance(source, _ID) and isinstance(target, _ID):
            source, target = str(source), str(target)
            if source not in notes and target not in notes and reading.joins_nodes(source, target):
                handle = branch_name(raw.get("sourceHandle")) or "source"
                if not _add_edge(nodes[source], handle, nodes[target], reading):
                    stale.append(Edge(source, handle, target))
    reading.findings += _unknown_branches(stale, reading) if stale else ()


def _handles(node: Node) -> dict[str, str]:
    """Give the port for each of the node's handles."""
    handles = {port: port for port in node.ports} if node.action == "condition" else {"source": ""}
    return handles | {"fail-branch": ERROR} if node.error_outputs else handles


def _add_edge(source: Node, handle: str, target: Node, reading: Reading) -> bool:
    """Give False if the source has no such handle."""
    if source.parent != target.parent:
        if Edge(source.id, BODY, target.id) not in reading.edges:
            message = f"The edge to {_named(target)} crosses the border of an iteration or loop."
            fix = "A body starts at its own start node, and hands on its result through the container."
            reading.report(error("illegal-edge", source.id, message, fix))
        return True
    handles = _handles(source)
    reading.connect(source.id, handles.get(handle, handle if source.action == "condition" else ""), target.id)
    return handle in handles or not source.spec


def _unknown_branches(stale: list[Edge], reading: Reading) -> Findings:
    """The editor leaves edges behind when a branch is deleted. One does no harm if the others do its work."""
    sound = reading.edges.keys() - stale
    joined, wired = (
        {(each.source, each.target) for each in sound},
        {(each.source, each.port) for each in sound},
    )
    reached = {each.target for each in sound}
    for edge in stale:
        source, target, handle = reading.nodes[edge.source], reading.nodes[edge.target], edge.port
        # A node that does not branch takes every edge, whatever its handle.
        taken = source.action != "condition" and not source.error_outputs
        when = "always" if taken else "never"
        message = f"There is no branch {quote(handle)}, so the edge to {_named(target)} is {when} taken."
        if source.action == "condition":
            is_complete = all((source.id, port) in wired for port in source.ports)
            harmful = not ((source.id, target.id) in joined or (is_complete and target.id in reached))
            fix = suggest(handle, _handles(source)) if harmful else "Remove the edge."
        else:
            harmful = not taken or handle == "fail-branch"
            fix = suggest(handle, _handles(source)) if harmful else ""
        fix = "Set error_strategy to fail-branch." if handle == "fail-branch" else fix
        yield error_if(harmful, "unknown-branch", source.id, message, fix)


def _named(node: Node) -> str:
    return quote(node.title or node.id)
