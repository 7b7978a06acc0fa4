"""Broken wiring: edges, branches and cycles."""

from flowassay.errors import quote
from flowassay.platforms.catalogue import TRIGGERS
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import STRUCTURE, WIRING, Findings, check, error, rule, warning

# Each platform has its own check for these.
rule("no-trigger", STRUCTURE, "Nothing starts the workflow.")
rule("several-triggers", STRUCTURE, "There is more than one trigger.")
rule("no-result", STRUCTURE, "No node acts on the world or returns a result.")
rule("orphan-node", WIRING, "A node has no edge at all.")
rule("unreachable-node", WIRING, "No path leads from the trigger to a node.")
rule("dead-end", WIRING, "A path stops before it reaches a result.")
rule("unknown-branch", WIRING, "An edge leaves by a branch that its node does not have.", adjusts=True)


@rule(
    "illegal-edge",
    WIRING,
    "An edge enters a trigger, leaves an end, or crosses a loop's border.",
    adjusts=True,
)
@check
def legal_edges(workflow: Workflow) -> Findings:
    named = workflow.named
    for edge in workflow.edges:
        if workflow.nodes[edge.target].action in TRIGGERS:
            message = f"An edge from {named(edge.source)} enters the trigger {named(edge.target)}."
            yield error("illegal-edge", edge.target, message, "Remove the edge.")
        elif workflow.nodes[edge.source].action == "end":
            message = f"{named(edge.source)} is an end, yet an edge leaves it for {named(edge.target)}."
            yield error("illegal-edge", edge.source, message, "Remove the edge.")


@rule("cycle", WIRING, "Edges form a cycle outside a loop node.")
@check
def no_cycles(workflow: Workflow) -> Findings:
    for circle in workflow.circles():
        message = f"Edges run in a circle through {', '.join(map(workflow.named, circle))}."
        yield error("cycle", circle[0], message, "Repeat work with a loop node.")


@rule("unwired-branch", WIRING, "A branch leads nowhere.")
@rule("empty-loop", WIRING, "A loop has no body.")
@check
def wired_branches(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        wired = workflow.wired_ports(node.id)
        if node.action == "loop":
            if node.ports[0] not in wired:
                yield error("empty-loop", node.id, f"The loop {workflow.named(node.id)} has no body.")
        elif len(node.ports) > 1:
            for port in node.ports:
                if port not in wired:
                    message = f"The branch {quote(port)} of {workflow.named(node.id)} leads nowhere."
                    yield warning("unwired-branch", node.id, message, "Connect it, if only to an end node.")
