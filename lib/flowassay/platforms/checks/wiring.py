"""Broken wiring: edges, branches and cycles."""

from collections.abc import Iterator

import networkx as nx

from flowassay.errors import quote
from flowassay.platforms.catalogue import TRIGGERS
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import error, warning
from flowassay.records import Finding


def every_node_runs(workflow: Workflow) -> Iterator[Finding]:
    if not workflow.triggers:
        return
    for name in workflow.nodes:
        if len(workflow.nodes) > 1 and not workflow.incoming[name] and not workflow.outgoing[name]:
            yield error("orphan-node", name, f"{quote(name)} has no edges.", "Connect it or remove it.")
        elif name not in workflow.reachable:
            yield error("unreachable-node", name, f"No path leads from the trigger to {quote(name)}.")


def legal_edges(workflow: Workflow) -> Iterator[Finding]:
    named = workflow.named
    for edge in workflow.edges:
        if workflow.nodes[edge.target].action in TRIGGERS:
            message = f"An edge from {named(edge.source)} enters the trigger {named(edge.target)}."
            yield error("illegal-edge", edge.target, message, "Remove the edge.")
        elif workflow.nodes[edge.source].action == "end":
            message = f"{named(edge.source)} is an end, yet an edge leaves it for {named(edge.target)}."
            yield error("illegal-edge", edge.source, message, "Remove the edge.")


def no_cycles(workflow: Workflow) -> Iterator[Finding]:
    if workflow.order is not None:
        return
    for members in nx.strongly_connected_components(workflow.digraph):
        first = min(members)
        if len(members) > 1 or workflow.digraph.has_edge(first, first):
            message = f"Edges run in a circle through {', '.join(map(workflow.named, sorted(members)))}."
            yield error("cycle", first, message, "Repeat work with a loop node.")


def wired_branches(workflow: Workflow) -> Iterator[Finding]:
    for node in workflow.nodes.values():
        wired = {edge.port for edge in workflow.outgoing[node.id]}
        if node.action == "loop":
            if node.ports[0] not in wired:
                yield error("empty-loop", node.id, f"The loop {workflow.named(node.id)} has no body.")
        elif len(node.ports) > 1:
            for port in node.ports:
                if port not in wired:
                    message = f"The branch {quote(port)} of {workflow.named(node.id)} leads nowhere."
                    yield warning("unwired-branch", node.id, message, "Connect it, if only to an end node.")
