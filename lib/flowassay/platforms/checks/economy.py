"""Over-design: nodes that could be removed without changing what happens."""

from collections.abc import Iterator

import msgspec

from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, ERROR, TRIGGERS
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.rules import warning
from flowassay.records import Finding


def duplicates(workflow: Workflow) -> dict[str, str]:
    """Each repeated node, with the one that it repeats."""
    first: dict[object, str] = {}
    repeated = {}
    for name in workflow.order or workflow.nodes:
        node = workflow.nodes[name]
        if node.params and node.action not in ("loop", *TRIGGERS) and name in workflow.reachable:
            entries = frozenset((edge.source, edge.port) for edge in workflow.incoming[name])
            when = workflow.routes.running[name] if workflow.routes else entries
            original = first.setdefault(
                (node.type, msgspec.json.encode(node.params, order="sorted"), node.parent, when), name
            )
            if original != name and not (node.action == "read" and _writes_between(workflow, original, name)):
                repeated[name] = original
    return repeated


def _writes_between(workflow: Workflow, first: str, second: str) -> bool:
    between = workflow.upstream[second] - workflow.upstream[first]
    return any(workflow.nodes[name].action == "write" for name in between)


def no_idle_nodes(workflow: Workflow) -> Iterator[Finding]:
    repeated = duplicates(workflow)
    for name, original in repeated.items():
        yield warning(
            "duplicate-node",
            name,
            f"{workflow.named(name)} repeats {workflow.named(original)}.",
            "Keep one of them.",
        )
    useful = _useful(workflow)
    # Of two equal nodes one is already counted, whichever of them the others read.
    counted = {*repeated, *(original for name, original in repeated.items() if name in useful)}
    for node in workflow.nodes.values():
        if node.id not in useful | counted and node.action != "end" and (node.spec and node.spec.params):
            message = f"Nothing uses the result of {workflow.named(node.id)} ({node.type})."
            yield warning("unused-result", node.id, message, "Remove the node, or use its output.")


def _useful(workflow: Workflow) -> set[str]:
    """The nodes that act or return, and all that they read or that decide whether they run."""
    roots = (*ACTS_ON_THE_WORLD, *TRIGGERS, "unknown")
    pending = [node.id for node in workflow.nodes.values() if node.action in roots or node.returns]
    useful = set(pending)
    deciders = {
        node.id: decided for node in workflow.nodes.values() if (decided := _decided_by(workflow, node))
    }
    while pending:
        name = pending.pop()
        needed = {reference.node for reference in workflow.nodes[name].references}
        needed |= {decider for decider, decided in deciders.items() if name in decided}
        for each in (needed & workflow.nodes.keys()) - useful:
            useful.add(each)
            pending.append(each)
    return useful


def _decided_by(workflow: Workflow, node: Node) -> set[str]:
    """The nodes whose running can depend on which port `node` takes."""
    edges = workflow.outgoing[node.id]
    ports = {*node.ports, *(edge.port for edge in edges if edge.port == ERROR)}
    if len(ports) < 2:
        return set()
    targets = {port: frozenset(edge.target for edge in edges if edge.port == port) for port in ports}
    if node.action == "loop":
        return workflow.reached_from(list(targets[node.ports[0]]))
    if len(set(targets.values())) == 1:
        return set()
    return workflow.reached_from([edge.target for edge in edges])
