"""What n8n nodes read from one another, and the conditions that they put to it."""

from functools import cache
from itertools import islice
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.platforms.checks.references import MAX_REFERENCES
from flowassay.platforms.graph import Node, Reference, Workflow, closure, type_of_value
from flowassay.platforms.n8n.expressions import whole_read, with_expressions_as
from flowassay.platforms.n8n.nodes import is_expression, joins_inputs, short_type
from flowassay.platforms.n8n.scheduling import is_attachment, main_edges
from flowassay.platforms.n8n.variables import INPUT
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import Findings, check, error, error_if, warning
from flowassay.records import Finding

_ALWAYS = ("exists", "notExists", "empty", "notEmpty")
_OPERATIONS = {
    "string": (
        "equals", "notEquals", "contains", "notContains", "startsWith", "notStartsWith", "endsWith",
        "notEndsWith", "regex", "notRegex",
    ),
    "number": ("equals", "notEquals", "gt", "lt", "gte", "lte"),
    "dateTime": ("equals", "notEquals", "after", "before", "afterOrEquals", "beforeOrEquals"),
    "boolean": ("true", "false", "equals", "notEquals"),
    "array": (
        "contains", "notContains", "lengthEquals", "lengthNotEquals", "lengthGt", "lengthLt", "lengthGte", "lengthLte",
    ),
    "object": (),
}  # fmt: skip
_PASS_ITEMS_ON = ("if", "filter", "switch", "noOp", "limit", "sort")


@check
def references_resolve(workflow: Workflow) -> Findings:
    order = _Order(workflow)
    for node in workflow.nodes.values():
        problems = (_problem(order, node, each) for each in dict.fromkeys(node.references[:MAX_REFERENCES]))
        yield from {(each.code, each.message): each for each in problems if each}.values()


class _Order:
    """Which nodes have run by the time that another does."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.runs = workflow, workflow.reachable
        self.reached_without = cache(self._reached_without)

    def hosts(self, name: str) -> set[str]:
        """Give the node and, for a sub-node, the parents inside which it runs."""
        return closure(
            [name], lambda each: (e.target for e in self.workflow.outgoing[each] if is_attachment(e))
        )

    def _reached_without(self, absent: str) -> set[str]:
        workflow = self.workflow
        pending = [name for name in workflow.starts if name != absent]
        seen = set(pending)
        while pending:
            for edge in main_edges(workflow.outgoing[pending.pop()]):
                if edge.target == absent or edge.target in seen:
                    continue
                waits = joins_inputs(workflow.nodes[edge.target])
                entries = main_edges(workflow.incoming[edge.target]) if waits else []
                fed = {each.inlet for each in entries if each.source in seen}
                if all(each.inlet in fed for each in entries):
                    seen.add(edge.target)
                    pending.append(edge.target)
        return seen

    def run_side_by_side(self, source: str, readers: set[str]) -> bool:
        """Whether one output leads to both, so that the source may have had its turn already."""
        upstream, incoming = self.workflow.upstream, self.workflow.incoming
        if any(reader in upstream[source] or reader == source for reader in readers):
            return False

        def leading_to(ends: set[str]) -> set[tuple[str, str, str]]:
            path = ends.union(*(upstream[name] for name in ends))
            return {(edge.source, edge.port, edge.target) for name in path for edge in incoming[name]}

        to_source, to_readers = leading_to({source}), leading_to(readers)
        forks = {edge[:2] for edge in to_source - to_readers}
        looped = any(port == "loop" for _, port in forks)
        return looped or not forks.isdisjoint(edge[:2] for edge in to_readers)


def _problem(order: _Order, node: Node, reference: Reference) -> Finding | None:
    workflow = order.workflow
    if reference.node == INPUT:
        return _unknown_field(workflow, node, _resolved(workflow, node, reference))
    source, reads = reference.node, f"In {reference.param} it reads the node {quote(reference.node)}"
    if source not in workflow.nodes:
        message = f"{reads}, which does not exist."
        fix = suggest(source, islice(workflow.nodes, 100))
        return error_if(reference.if_missing != "ignored", "unknown-variable", node.id, message, fix)
    if reference.if_missing == "ignored" or node.id not in order.runs or order.hosts(source) != {source}:
        return None
    readers = order.hosts(node.id) & order.runs
    fails = reference.if_missing == "fails"
    guard = f"Connect it before this node, or guard the read with $({quote(source)}).isExecuted."
    if source not in order.runs:
        return error_if(fails, "not-upstream", node.id, f"{reads}, which never runs.", guard)
    following = [edge.target for edge in workflow.outgoing[source]]
    again = source == node.id and source in workflow.reached_from(following)
    if again or source in readers - {node.id}:
        return None
    if not any(source in workflow.upstream[reader] for reader in readers):
        if not order.run_side_by_side(source, readers):
            return error_if(fails, "not-upstream", node.id, f"{reads}, which has not run by then.", guard)
        if reference.paired:
            message = f"{reads} through .item, which needs a path from that node to this one."
            fix = "Connect them, or use .first() or .all()."
            return error_if(fails, "not-upstream", node.id, message, fix)
        message = f"{reads}, which is on another branch and may run later."
        return warning("not-upstream", node.id, message, guard)
    if fails and not readers.isdisjoint(order.reached_without(source)):
        return warning("skipped-variable", node.id, f"{reads}, which some routes skip. It then fails.", guard)
    return _unknown_field(workflow, node, reference)


def feeding_node(workflow: Workflow, node: Node) -> Node | None:
    """Find the one node whose items arrive here, through any that only pass items on."""
    for _ in workflow.nodes:
        before = main_edges(workflow.incoming[node.id])
        if len(before) != 1 or before[0].port == "error":
            break
        node = workflow.nodes[before[0].source]
        if short_type(node) not in _PASS_ITEMS_ON:
            return node
    return None


def _resolved(workflow: Workflow, node: Node, reference: Reference) -> Reference:
    source = feeding_node(workflow, node) if reference.node == INPUT else None
    return replace(reference, node=source.id) if source else reference


def _unknown_field(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes.get(reference.node)
    if source and source.outputs_known and reference.field and reference.field not in source.outputs:
        field = quote(reference.field)
        message = f"In {reference.param} it reads the field {field}, which {quote(source.id)} does not set."
        fix = suggest(reference.field, islice(source.outputs, 50))
        if short_type(source) == "webhook":
            fix = f"What the caller sent is under body or query, as in body.{reference.field}."
        return warning("unknown-variable", node.id, message, fix)
    return None


@check
def conditions_fit_types(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        kind = short_type(node)
        if kind in ("if", "filter") and node.version >= 2:
            groups = [node.params.get("conditions")]
        elif kind == "switch" and node.version >= 3 and node.params.get("mode", "rules") == "rules":
            groups = [at(rule, "conditions") for rule in as_list(at(node.params, "rules", "values"))]
        else:
            continue
        loose = node.params.get("looseTypeValidation") or at(node.params, "options", "looseTypeValidation")
        for group in groups:
            if (combinator := at(group, "combinator")) not in (None, "and", "or"):
                message = f"There is no combinator {quote(combinator)}, so the outcome is always false."
                yield error("unknown-operator", node.id, message, 'Use "and" or "or".')
            if not as_list(at(group, "conditions")):
                fix = "This version reads conditions.conditions."
                message = "There is no condition to test."
                yield error_if(bool(group), "incomplete-condition", node.id, message, fix)
            strict = not loose and at(group, "options", "typeValidation") in (None, "strict")
            for condition in as_list(at(group, "conditions")):
                yield from _condition_findings(workflow, node, condition, strict)


def _condition_findings(workflow: Workflow, node: Node, condition: Any, strict: bool) -> Findings:
    kind, operation = (str(at(condition, "operator", key) or "") for key in ("type", "operation"))
    if not (kind and operation):
        fix = 'Write "operator": {"type": "number", "operation": "gt"}.'
        message = "A condition has no operator with a type and an operation."
        yield error("incomplete-condition", node.id, message, fix)
        return
    known = (*_OPERATIONS.get(kind, ()), *_ALWAYS)
    if kind not in (*_OPERATIONS, "any") or operation not in known:
        message = f"There is no operation {quote(operation)} for {kind}, so the condition is always false."
        fix = f"Choose from: {', '.join(known if kind in _OPERATIONS else _OPERATIONS)}."
        yield error("unknown-operator", node.id, message, fix)
        return
    left, right = at(condition, "leftValue"), at(condition, "rightValue")
    if not any(isinstance(side, str) and side.startswith("=") for side in (left, right)):
        message = f"{quote(left)} is a fixed value, so the outcome never changes."
        yield warning("constant-condition", node.id, message, "Read a field, as in ={{ $json.amount }}.")
    if not strict or kind in ("dateTime", "any"):
        return
    sides = [("operator-type", left, kind)]
    right_kind = str(at(condition, "operator", "rightType") or kind)
    if operation not in (*_ALWAYS, "true", "false"):
        sides += [("value-type", right, right_kind)] if right_kind != "any" else []
    elif right == "" and kind in ("boolean", "object") and not at(condition, "operator", "singleValue"):
        message = f"The empty rightValue is tested as {kind} too, and type validation is strict."
        yield error("value-type", node.id, message, 'Add "singleValue": true to the operator.')
    for code, value, wanted in sides:
        if (found := _type_of(workflow, node, value)) not in (wanted, "any", "null"):
            given = f"{operation} for {wanted} is given {quote(value)}"
            message = f"{given}, which is {found}, and type validation is strict."
            fix = "Change the operator's type, or let it convert types."
            if (code, wanted) == ("value-type", "array"):
                fix = f'Add "rightType": "{"number" if "length" in operation else "any"}" to the operator.'
            yield error(code, node.id, message, fix)


def _type_of(workflow: Workflow, node: Node, value: Any) -> str:
    if is_expression(value):
        if with_expressions_as(value, "") != "=":
            return "string"  # Any text beside an expression, even a space, makes the whole of it text.
        read = whole_read(value)
        return workflow.type_of(_resolved(workflow, node, read)) if read else "any"
    return type_of_value(value)
