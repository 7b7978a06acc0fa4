"""Dify's nodes that join variables or write to them."""

from itertools import combinations

from flowassay.errors import quote, suggest
from flowassay.platforms.graph import ABSENT, Assignment, Node, Workflow, is_a
from flowassay.platforms.rules import WIRING, Findings, check, error, rule, warning
from flowassay.records import Finding

MOST_JOINED = 50
_ARITHMETIC = ("+=", "-=", "*=", "/=")
_ON_ARRAYS = ("append", "extend", "remove-first", "remove-last")
_OPERATIONS = ("over-write", "set", "clear", *_ARITHMETIC, *_ON_ARRAYS)


@rule("shadowed-variable", WIRING, "An aggregator never reaches one of its variables.")
@check
def aggregators_choose(workflow: Workflow) -> Findings:
    routes = workflow.routes
    for node in workflow.nodes.values():
        if node.type != "variable-aggregator" or routes is None or not routes.running[node.id]:
            continue
        read = [each for each in node.references[:MOST_JOINED] if each.node in workflow.upstream[node.id]]
        shadowed = {
            later: first
            for first, later in combinations(read, 2)
            if first.param == later.param
            and workflow.nodes[first.node].action != "receive"
            and not workflow.nodes[first.node].error_outputs
            and not routes.running[later.node] & ~routes.running[first.node]
        }
        for later, first in shadowed.items():
            message = (
                f"It passes on the first variable that is set. {quote(workflow.shown(first))} always is, "
                f"so {quote(workflow.shown(later))} is lost."
            )
            yield warning("shadowed-variable", node.id, message, "Combine both in a template or code node.")


@check
def assignments_fit(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        for assignment in node.assignments:
            if problem := _problem(workflow, node, assignment):
                yield problem


@rule("illegal-assignment", WIRING, "A variable cannot be written, or not in that way.")
def _problem(workflow: Workflow, node: Node, assignment: Assignment) -> Finding | None:
    target, operation = assignment.target, assignment.operation
    name, kind = quote(workflow.shown(target)), workflow.type_of(target)
    owner = workflow.nodes.get(target.node)
    if target.node in ("sys", "env") or (owner and owner.action != "loop"):
        fix = "Write to a conversation variable or a loop variable."
        return warning("illegal-assignment", node.id, f"{name} is not meant to be written.", fix)
    if operation not in _OPERATIONS:
        message = f"There is no operation {quote(operation)}."
        return error("illegal-assignment", node.id, message, suggest(operation, _OPERATIONS))
    needed = "number" if operation in _ARITHMETIC else "array" if operation in _ON_ARRAYS else "any"
    if not is_a(kind, needed):
        message = f"{quote(operation)} applies to {needed}, and {name} is {kind}."
        return error("illegal-assignment", node.id, message)
    if assignment.value is ABSENT:
        return None
    if operation in ("set", *_ARITHMETIC):
        message = f"{quote(operation)} takes a constant, and not a variable."
        return error(
            "illegal-assignment", node.id, message, "Work out the value in a code node, and over-write."
        )
    wanted = (kind[6:-1] or "any") if operation == "append" else kind
    if not is_a(given := workflow.type_of(assignment.value), wanted):
        message = f"{name} takes {wanted} here, and {quote(workflow.shown(assignment.value))} is {given}."
        return error("reference-type", node.id, message, "Convert the value in a code node first.")
    return None
