"""Broken wiring: references that cannot be filled when their reader runs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from flowassay.errors import quote, suggest
from flowassay.records import Finding
from flowassay.workflow.catalogue import ERROR
from flowassay.workflow.graph import Node, Reference, Workflow, is_a
from flowassay.workflow.rules import error, warning

MAX_REFERENCES = 200


def references_resolve(workflow: Workflow) -> Iterator[Finding]:
    for node in workflow.nodes.values():
        for reference in node.references[:MAX_REFERENCES]:
            for check in (_exists, _in_scope, _has_run, _fits):
                if problem := check(workflow, node, reference):
                    yield problem
                    break


def _reads(reference: Reference) -> str:
    return f"{reference.param} reads {quote(str(reference))}"


def _exists(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes.get(reference.node)
    if source is None:
        message = f"{_reads(reference)}, but there is no node {quote(reference.node)}."
        return error(
            "unknown-variable", node.id, message, suggest(reference.node, islice(workflow.nodes, 50))
        )
    if source.outputs_known and reference.field not in source.outputs:
        message = f"{_reads(reference)}, but {source.type} has no output {quote(reference.field)}."
        return error(
            "unknown-variable", node.id, message, suggest(reference.field, islice(source.outputs, 50))
        )
    return None


def _in_scope(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    if node.id not in workflow.reachable:
        return None
    inside = {*workflow.loops_around(node.id), *[node.id] * reference.collected}
    if source.parent and source.parent not in inside:
        return error(
            "out-of-scope", node.id, f"{_reads(reference)} from outside the loop {quote(source.parent)}."
        )
    if source.action == "loop" and source.spec:
        per_item = reference.field in map(source.spec.effect.output, ("item", "index"))
        if per_item != (source.id in inside):
            where = "only inside" if per_item else "only after"
            return error("out-of-scope", node.id, f"{_reads(reference)}, which exists {where} that loop.")
    return None


def _has_run(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    if node.id not in workflow.reachable or (reference.collected and node.id in (source.parent, source.id)):
        return None
    if source.id not in workflow.upstream[node.id]:
        message = f"{_reads(reference)}, but no path leads from {quote(source.id)} to {quote(node.id)}."
        return error("not-upstream", node.id, message, f"Add an edge from {quote(source.id)}.")
    routes = workflow.routes
    if routes is None or reference.if_missing == "ignored" or source.id not in workflow.reachable:
        return None
    failed = routes.get((source.id, ERROR), 0)
    is_error = source.can_fail and reference.field == ERROR
    filled = failed if is_error else routes[source.id, None] & ~failed
    if not routes[node.id, None] & ~filled:
        return None
    outcome = "fails" if reference.if_missing == "fails" else "gets null"
    if routes[node.id, None] & filled:
        message = f"{_reads(reference)}, which some routes to this node skip. It then {outcome}."
        return warning("skipped-variable", node.id, message)
    message = f"{_reads(reference)}, which is never set when this node runs. It always {outcome}."
    return error("skipped-variable", node.id, message)


def _fits(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    whole = workflow.type_of(replace(reference, path=()))
    if reference.path:
        indexed = is_a(whole, "array") and reference.path[0].isdecimal()
        if whole not in ("any", "object", "file") and not indexed:
            message = f"{_reads(reference)}, but a value of type {whole} has no {quote(reference.path[0])}."
            return error("unknown-variable", node.id, message)
    elif reference.accepts and not any(is_a(whole, kind) for kind in reference.accepts):
        message = f"{_reads(reference)}, which is {whole}. It needs {' or '.join(reference.accepts)}."
        return error("reference-type", node.id, message)
    return None
