"""Over-design: nodes that could be removed without changing what happens."""

import msgspec

from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, ERROR, TRIGGERS
from flowassay.platforms.graph import Node, Workflow, closure
from flowassay.platforms.rules import OVER_DESIGN, Findings, check, rule, warning


def duplicates(workflow: Workflow) -> dict[str, str]:
    """Find each repeated node, with the one that it repeats."""
    first: dict[object, str] = {}
    repeated = {}
    types = [node.type for node in workflow.nodes.values()]
    for name in workflow.order or workflow.nodes:
        node = workflow.nodes[name]
        may_repeat = types.count(node.type) > 1 and node.params and node.action not in ("loop", *TRIGGERS)
        if may_repeat and name in workflow.reachable:
            entries = ((edge.source, edge.port) for edge in workflow.incoming[name])
            when = workflow.routes.running[name] if workflow.routes else frozenset(entries)
            params = msgspec.json.encode(node.params, order="sorted")
            original = first.setdefault((node.type, params, node.parent, when), name)
            if original != name and not (node.action == "read" and _writes_between(workflow, original, name)):
                repeated[name] = original
    return repeated


def _writes_between(workflow: Workflow, first: str, second: str) -> bool:
    between = workflow.upstream[second] - workflow.upstream[first]
    return any(workflow.nodes[name].action == "write" for name in between)


@rule("duplicate-node", OVER_DESIGN, "Two nodes do the same thing on the same routes.")
@rule("unused-result", OVER_DESIGN, "Nothing uses a node's result.")
@check
def no_idle_nodes(workflow: Workflow) -> Findings:
    repeated = duplicates(workflow)
    for name, original in repeated.items():
        message = f"{workflow.named(name)} repeats {workflow.named(original)}."
        yield warning("duplicate-node", name, message, "Keep one of them.")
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
    acting = [node.id for node in workflow.nodes.values() if node.action in roots or node.returns]
    decided = {node.id: _decided_by(workflow, node) for node in workflow.nodes.values()}
    deciders = [name for name in decided if decided[name]]

    def needed_by(name: str) -> set[str]:
        read = {reference.node for reference in workflow.nodes[name].references} & workflow.nodes.keys()
        return read | {decider for decider in deciders if name in decided[decider]}

    return closure(acting, needed_by)


def _decided_by(workflow: Workflow, node: Node) -> set[str]:
    """The nodes whose running can depend on which port `node` takes."""
    ports = {*node.ports} | (workflow.wired_ports(node.id) & {ERROR})
    if len(ports) < 2:
        return set()
    targets = {port: frozenset(workflow.targets(node.id, port)) for port in ports}
    if node.action == "loop":
        return workflow.reached_from(list(targets[node.ports[0]]))
    if len(set(targets.values())) == 1:
        return set()
    return workflow.reached_from([edge.target for edge in workflow.outgoing[node.id]])
