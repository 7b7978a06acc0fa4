"""Broken wiring: references that cannot be filled when their reader runs."""

from collections.abc import Callable
from itertools import islice

from flowassay.errors import quote, suggest
from flowassay.platforms.catalogue import ERROR
from flowassay.platforms.graph import FILE_ATTRIBUTES, Node, Reference, Workflow, is_a
from flowassay.platforms.routes import Routes
from flowassay.platforms.rules import WIRING, Findings, check, error, error_if, rule, warning
from flowassay.records import Finding

# Each platform has its own check for this.
rule("malformed-reference", WIRING, "Text looks like a reference, and is not read as one.")

MAX_REFERENCES = 200
MOST_NODES_ROUTED_ALONE = 200
_OUTCOMES = {"fails": "fails", "may fail": "may fail", "null": "gets null", "text": "shows the bare name"}

ReadCheck = Callable[[Workflow, Node, Reference], Finding | None]


@check
def references_resolve(workflow: Workflow) -> Findings:
    return broken_reads(workflow, is_output, in_scope, has_run, fits)


def broken_reads(workflow: Workflow, *steps: ReadCheck) -> Findings:
    """Give the first fault of each reference. A platform may add to the `steps` for reads of nodes."""
    for node in workflow.nodes.values():
        for reference in dict.fromkeys(node.references[:MAX_REFERENCES]):
            for step in steps if reference.node in workflow.nodes else (_declared, fits):
                if problem := step(workflow, node, reference):
                    yield problem
                    break


def describe_read(workflow: Workflow, reference: Reference) -> str:
    return f"In {reference.param} it reads {quote(workflow.shown(reference))}"


def unfilled(code: str, node: Node, reference: Reference, message: str, fix: str = "") -> Finding:
    """Report a read that gives no value. A reader that ignores it still works, unless it joins branches."""
    return error_if(reference.if_missing != "ignored" or reference.joined, code, node.id, message, fix)


@rule("unknown-variable", WIRING, "A reference names a node or output that does not exist.")
def _declared(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    if reference.node in workflow.namespaces:
        declared = workflow.namespaces[reference.node]
        if declared is None or reference.field in declared:
            return None
        message = f"{describe_read(workflow, reference)}, but {reference.node} has no such variable here."
        fix = suggest(reference.field, islice(declared, 50))
        return unfilled("unknown-variable", node, reference, message, fix)
    message = f"{describe_read(workflow, reference)}, but there is no node {quote(reference.node)}."
    # Where nodes have titles, their ids are made by an editor: the node was deleted, not mistyped.
    reads_others = any(each.node in workflow.nodes for each in node.references)
    if node.title and reference.if_missing == "ignored" and reads_others:
        return warning("unknown-variable", node.id, message, "Remove it.")
    fix = "Choose the variable again." if node.title else suggest(reference.node, islice(workflow.nodes, 50))
    return unfilled("unknown-variable", node, reference, message, fix)


def is_output(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    if reference.field in source.outputs or not source.outputs_known:
        return None
    read = describe_read(workflow, reference)
    message = f"{read}, but {source.type} has no output {quote(reference.field)}."
    fix = suggest(reference.field, islice(source.outputs, 50))
    return unfilled("unknown-variable", node, reference, message, fix)


@rule("out-of-scope", WIRING, "A loop's variable is read outside the loop, or its result inside.")
def in_scope(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    if node.id not in workflow.reachable or not (source.parent or source.action == "loop"):
        return None
    inside = set(workflow.loops_around(node.id))
    if reference.collected:
        inside.add(node.id)
    read = describe_read(workflow, reference)
    if source.parent and source.parent not in inside:
        message = f"{read} from outside the loop {workflow.named(source.parent)}."
        return unfilled("out-of-scope", node, reference, message, "Read the loop's own result.")
    if source.action == "loop" and source.spec and source.spec.effect.output("item") in source.spec.outputs:
        per_item = reference.field in map(source.spec.effect.output, ("item", "index"))
        if per_item != (source.id in inside):
            where = "only inside" if per_item else "only after"
            return unfilled("out-of-scope", node, reference, f"{read}, which exists {where} that loop.")
    return None


@rule("not-upstream", WIRING, "A reference names a node that has not run by then.")
def has_run(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    from_own_body = reference.collected and node.id in (source.parent, source.id)
    if node.id not in workflow.reachable or from_own_body:
        return None
    if source.id not in workflow.upstream[node.id]:
        start, stop = workflow.named(source.id), workflow.named(node.id)
        message = f"{describe_read(workflow, reference)}, but no path leads from {start} to {stop}."
        return unfilled("not-upstream", node, reference, message, f"Add an edge from {start}.")
    if reference.if_missing == "ignored" or source.id not in workflow.reachable:
        return None
    routes = _routes_to(workflow, node)
    return _skipped(workflow, node, reference, routes) if routes else None


def _routes_to(workflow: Workflow, node: Node) -> Routes | None:
    """With too many decisions in all, those before the reader may still be few enough."""
    if workflow.routes or workflow.order is None or len(workflow.nodes) > MOST_NODES_ROUTED_ALONE:
        return workflow.routes
    before = workflow.upstream[node.id] | {node.id}
    return workflow.routes_through([name for name in workflow.order if name in before])


@rule("skipped-variable", WIRING, "A reference names a node on a branch that may be skipped.")
def _skipped(workflow: Workflow, node: Node, reference: Reference, routes: Routes) -> Finding | None:
    source, running = workflow.nodes[reference.node], routes.running[node.id]
    failed = routes.leaving.get((source.id, ERROR), 0)
    filled = failed if reference.field in source.error_outputs else routes.running[source.id] & ~failed
    if not running & ~filled:
        return None
    reading, outcome = describe_read(workflow, reference), _OUTCOMES[reference.if_missing]
    fix = workflow.semantics.how_to_join
    if not running & filled:
        message = f"{reading}, which is never set when this node runs. It then {outcome}."
        return error("skipped-variable", node.id, message, fix)
    deciders = routes.deciders(filled)
    by = " or ".join(workflow.named(name) for name in sorted(deciders - routes.deciders(running) or deciders))
    message = f"{reading}, which some routes through {by} skip. It then {outcome}."
    # A further decision before the reader may test the same thing, and so rule those routes out.
    certain = bool(fix) and reference.if_missing == "fails" and routes.deciders(running) <= deciders
    return error_if(certain, "skipped-variable", node.id, message, fix)


@rule("reference-type", WIRING, "A reference has a type that its reader cannot take.")
def fits(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    if not (reference.path or reference.accepts):
        return None
    whole = workflow.type_of(Reference(reference.node, reference.field))
    read = describe_read(workflow, reference)
    if reference.path:
        step = reference.path[0]
        indexed = is_a(whole, "array") and step.isdecimal() and workflow.semantics.indexes_arrays
        is_attribute = whole == "file" and step in FILE_ATTRIBUTES
        if not (whole in ("any", "object") or indexed or is_attribute):
            message = f"{read}, but a value of type {whole} has no {quote(step)}."
            return unfilled("unknown-variable", node, reference, message)
    elif not any(is_a(whole, kind) for kind in reference.accepts):
        message = f"{read}, which is {whole}. It needs {' or '.join(reference.accepts)}."
        return error("reference-type", node.id, message, "Choose another variable, or convert it first.")
    return None
