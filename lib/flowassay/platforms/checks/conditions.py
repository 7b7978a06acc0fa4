"""Wrong conditions, as far as types can tell. The dry run finds the reversed ones."""

import re
from collections.abc import Iterator
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.platforms.catalogue import Operator
from flowassay.platforms.graph import ABSENT, Comparison, Node, Reference, Workflow, is_a
from flowassay.platforms.rules import error, warning
from flowassay.records import Finding

DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
_SPELLINGS = {">=": "≥", "<=": "≤", "!=": "≠", "==": "="}


def conditions_fit_types(workflow: Workflow) -> Iterator[Finding]:
    for node in workflow.nodes.values():
        for comparison in node.comparisons:
            if problem := _problem(workflow, node, comparison):
                yield problem


def _problem(workflow: Workflow, node: Node, comparison: Comparison) -> Finding | None:
    operators = workflow.catalogue.operators
    name, sides = quote(comparison.operator), (comparison.left, comparison.right)
    subject = _show(workflow, comparison.left)
    operator = operators.get(comparison.operator)
    if operator is None:
        spelled = _SPELLINGS.get(comparison.operator, "")
        fix = suggest(spelled if spelled in operators else comparison.operator, operators)
        return error("unknown-operator", node.id, f"There is no operator {name}.", fix)
    if not any(isinstance(side, Reference) or (isinstance(side, str) and "{{" in side) for side in sides):
        message = f"{subject} is a fixed value, so the outcome never changes."
        return warning("constant-condition", node.id, message)
    left = _type(workflow, comparison.left, "any")
    if operator.types and not any(is_a(left, kind) for kind in operator.types):
        message = f"{name} applies to {' or '.join(operator.types)}, and {subject} is {left}."
        fitting = [each for each, other in operators.items() if any(is_a(left, kind) for kind in other.types)]
        return error("operator-type", node.id, message, f"Use one of: {', '.join(fitting)}." * bool(fitting))
    if operator.unary:
        return None
    if comparison.right is ABSENT:
        return error("value-type", node.id, f"{name} needs a value to compare with.")
    right = _type(workflow, comparison.right, left)
    wanted = _right_types(workflow, operator, left)
    if wanted and not any(is_a(right, kind) for kind in wanted):
        comparing = f"{subject} {comparison.operator} {_show(workflow, comparison.right)}"
        return error(
            "value-type", node.id, f"In {comparing}, the value is {right}, not {' or '.join(wanted)}."
        )
    return None


def _right_types(workflow: Workflow, operator: Operator, left: str) -> list[str]:
    if operator.means in ("in", "not_in"):
        return ["array", "string"] if workflow.catalogue.dialect == "chat2workflow" else ["array"]
    if operator.means in ("contains", "not_contains"):
        return ["string"] if left == "string" else []
    if operator.means in ("equal", "not_equal"):
        return [] if left in ("any", "object") else ["null", "string" if left == "date" else left]
    return operator.types if left == "any" else [left]


def _type(workflow: Workflow, value: Any, other_side: str) -> str:
    if isinstance(value, str):
        if workflow.catalogue.dialect == "reference":
            return "date" if DATE.fullmatch(value) else "string"
        # Dify's values are all written as text, and it converts them to the variable's type.
        if "{{#" in value:
            return "any"
        if other_side in ("number", "any") and _NUMBER.fullmatch(value):
            return other_side
        if other_side == "boolean" and value.lower() in ("true", "false", "0", "1"):
            return "boolean"
    return workflow.type_of(value)


def _show(workflow: Workflow, value: Any) -> str:
    return workflow.shown(value)[:80] if isinstance(value, Reference) else quote(value)
