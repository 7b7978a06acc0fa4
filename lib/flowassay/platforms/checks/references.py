"""Broken wiring: references that cannot be filled when their reader runs."""

from collections.abc import Iterator
from itertools import islice

from flowassay.errors import quote, suggest
from flowassay.platforms.catalogue import ERROR
from flowassay.platforms.graph import FILE_ATTRIBUTES, Node, Reference, Workflow, is_a
from flowassay.platforms.routes import Routes
from flowassay.platforms.rules import error, finding, warning
from flowassay.records import Finding

MAX_REFERENCES = 200
MOST_NODES_ROUTED_ALONE = 200
_OUTCOMES = {"fails": "fails", "may fail": "may fail", "null": "gets null", "text": "shows the bare name"}


def references_resolve(workflow: Workflow) -> Iterator[Finding]:
    for node in workflow.nodes.values():
        for reference in dict.fromkeys(node.references[:MAX_REFERENCES]):
            for check in (
                (_exists, _in_scope, _has_run, _fits)
                if reference.node in workflow.nodes
                else (_exists, _fits)
            ):
                if problem := check(workflow, node, reference):
                    yield problem
                    break


def _reads(workflow: Workflow, reference: Reference) -> str:
    return f"In {reference.param} it reads {quote(workflow.shown(reference))}"


def _unfilled(code: str, node: Node, reference: Reference, message: str, fix: str = "") -> Finding:
    """A reader that ignores the value still works. An aggregator loses that branch's result."""
    harmless = reference.if_missing == "ignored" and node.type != "variable-aggregator"
    return finding(code, "warning" if harmless else "error", node.id, message, fix)


def _exists(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes.get(reference.node)
    if source is None and reference.node in workflow.namespaces:
        declared = workflow.namespaces[reference.node]
        if declared is None or reference.field in declared:
            return None
        lack, fix = (
            f"{reference.node} has no such variable here",
            suggest(reference.field, islice(declared, 50)),
        )
    elif source is None:
        titled = workflow.catalogue.dialect == "dify"
        lack = f"there is no node {quote(reference.node)}"
        if (
            titled
            and reference.if_missing == "ignored"
            and any(each.node in workflow.nodes for each in node.references)
        ):
            return warning(
                "unknown-variable", node.id, f"{_reads(workflow, reference)}, but {lack}.", "Remove it."
            )
        fix = "Choose the variable again." if titled else suggest(reference.node, islice(workflow.nodes, 50))
    elif reference.field in source.outputs:
        return None
    else:
        lack, fix = (
            f"{source.type} has no output {quote(reference.field)}",
            suggest(reference.field, islice(source.outputs, 50)),
        )
        if not source.outputs_known:
            if source.type not in ("tool", "agent") or not source.spec:
                return None
            message = f"{_reads(workflow, reference)}, which exists only if the plugin adds it."
            return warning("unknown-variable", node.id, message, fix)
    return _unfilled("unknown-variable", node, reference, f"{_reads(workflow, reference)}, but {lack}.", fix)


def _in_scope(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    if node.id not in workflow.reachable or not (source.parent or source.action == "loop"):
        return None
    inside = {*workflow.loops_around(node.id), *[node.id] * reference.collected}
    if source.parent and source.parent not in inside:
        message = f"{_reads(workflow, reference)} from outside the loop {workflow.named(source.parent)}."
        return _unfilled("out-of-scope", node, reference, message, "Read the loop's own result.")
    if source.action == "loop" and source.spec and source.spec.effect.output("item") in source.spec.outputs:
        per_item = reference.field in map(source.spec.effect.output, ("item", "index"))
        if per_item != (source.id in inside):
            where = "only inside" if per_item else "only after"
            message = f"{_reads(workflow, reference)}, which exists {where} that loop."
            return _unfilled("out-of-scope", node, reference, message)
    return None


def _has_run(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    if node.id not in workflow.reachable:
        return None
    collects = reference.collected and node.id in (source.parent, source.id)
    if source.id not in workflow.reachable and (collects or workflow.catalogue.dialect != "reference"):
        message = f"{_reads(workflow, reference)}, but {workflow.named(source.id)} never runs."
        return _unfilled("not-upstream", node, reference, message, f"Connect {workflow.named(source.id)}.")
    if collects:
        return None
    if source.id not in workflow.upstream[node.id]:
        return _not_upstream(workflow, node, reference)
    if reference.if_missing == "ignored" or source.id not in workflow.reachable:
        return None
    routes = _routes_to(workflow, node)
    return _skipped(workflow, node, reference, routes) if routes else None


def _not_upstream(workflow: Workflow, node: Node, reference: Reference) -> Finding:
    source, reader = workflow.named(reference.node), workflow.named(node.id)
    message = f"{_reads(workflow, reference)}, but no path leads from {source} to {reader}."
    if workflow.catalogue.dialect != "reference" and _may_finish_first(workflow, reference.node, node.id):
        message += " It works only while that parallel branch finishes first."
        return warning("not-upstream", node.id, message, f"Add an edge from {source}.")
    return _unfilled("not-upstream", node, reference, message, f"Add an edge from {source}.")


def _may_finish_first(workflow: Workflow, source: str, reader: str) -> bool:
    """Dify runs branches at once. The reader can be late enough only if it waits for other work."""
    routes = workflow.routes
    if routes is None or reader in (source, *workflow.upstream[source]):
        return False
    before_source, before_reader = workflow.upstream[source] | {source}, workflow.upstream[reader]
    ahead, waited_for = (
        (sum(_is_slow(workflow.nodes[name]) for name in own), len(own))
        for own in (before_source - before_reader, before_reader - before_source)
    )
    return bool(routes.running[source] & routes.running[reader]) and (
        waited_for >= ahead or waited_for[0] > 0
    )


def _is_slow(node: Node) -> bool:
    return (
        node.action in ("generate", "fetch", "write", "loop", "unknown") or node.type == "question-classifier"
    )


def _routes_to(workflow: Workflow, node: Node) -> Routes | None:
    """With too many decisions in all, those before the reader may still be few enough."""
    if workflow.routes or workflow.order is None or len(workflow.nodes) > MOST_NODES_ROUTED_ALONE:
        return workflow.routes
    before = workflow.upstream[node.id] | {node.id}
    return workflow.routes_through([name for name in workflow.order if name in before])


def _skipped(workflow: Workflow, node: Node, reference: Reference, routes: Routes) -> Finding | None:
    source, running = workflow.nodes[reference.node], routes.running[node.id]
    failed = routes.leaving.get((source.id, ERROR), 0)
    filled = failed if reference.field in source.error_outputs else routes.running[source.id] & ~failed
    if not running & ~filled:
        return None
    reads, outcome = _reads(workflow, reference), _OUTCOMES[reference.if_missing]
    on_dify = workflow.catalogue.dialect != "reference"
    fix = "Join the branches in a variable aggregator, and read that." * on_dify
    if not running & filled:
        message = f"{reads}, which is never set when this node runs. It then {outcome}."
        return error("skipped-variable", node.id, message, fix)
    deciders = routes.deciders(filled)
    by = " or ".join(workflow.named(name) for name in sorted(deciders - routes.deciders(running) or deciders))
    message = f"{reads}, which some routes through {by} skip. It then {outcome}."
    # A further decision before the reader may test the same thing, and so rule those routes out.
    certain = on_dify and reference.if_missing == "fails" and routes.deciders(running) <= deciders
    return finding("skipped-variable", "error" if certain else "warning", node.id, message, fix)


def _fits(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    if not (reference.path or reference.accepts):
        return None
    whole = workflow.type_of(Reference(reference.node, reference.field))
    if reference.path:
        step = reference.path[0]
        indexed = is_a(whole, "array") and step.isdecimal() and workflow.catalogue.dialect == "reference"
        if (
            whole not in ("any", "object")
            and not indexed
            and not (whole == "file" and step in FILE_ATTRIBUTES)
        ):
            message = f"{_reads(workflow, reference)}, but a value of type {whole} has no {quote(step)}."
            return _unfilled("unknown-variable", node, reference, message)
    elif not any(is_a(whole, kind) for kind in reference.accepts):
        message = (
            f"{_reads(workflow, reference)}, which is {whole}. It needs {' or '.join(reference.accepts)}."
        )
        return error("reference-type", node.id, message, "Choose another variable, or convert it first.")
    return None
