"""Wrong conditions, as far as types can tell. The dry run finds the reversed ones."""

from typing import Any

from flowassay.errors import quote, suggest
from flowassay.platforms.catalogue import Operator
from flowassay.platforms.graph import ABSENT, Condition, Node, Reference, Workflow, is_a
from flowassay.platforms.rules import CONDITIONS, ENUMS, SCHEMA, Findings, check, error, rule, warning
from flowassay.records import Finding

# Each platform has its own check for this.
rule("incomplete-condition", CONDITIONS, "A condition has no variable or no operator.", SCHEMA)

_SPELLINGS = {">=": "≥", "<=": "≤", "!=": "≠", "==": "="}


@check
def conditions_fit_types(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        for condition in node.conditions:
            if problem := _problem(workflow, node, condition):
                yield problem


@rule(
    "unknown-operator",
    CONDITIONS,
    "A condition uses an operator that the platform lacks.",
    ENUMS,
    adjusts=True,
)
@rule("constant-condition", CONDITIONS, "A condition reads no variable.")
@rule("operator-type", CONDITIONS, "An operator does not apply to the type of its variable.")
@rule("value-type", CONDITIONS, "A condition's value is missing or of the wrong type.", adjusts=True)
def _problem(workflow: Workflow, node: Node, condition: Condition) -> Finding | None:
    operators = workflow.catalogue.operators
    name, sides = quote(condition.operator), (condition.left, condition.right)
    subject = _show(workflow, condition.left)
    operator = operators.get(condition.operator)
    if operator is None:
        spelled = _SPELLINGS.get(condition.operator, "")
        fix = suggest(spelled if spelled in operators else condition.operator, operators)
        return error("unknown-operator", node.id, f"There is no operator {name}.", fix)
    if not any(isinstance(side, Reference) or (isinstance(side, str) and "{{" in side) for side in sides):
        message = f"{subject} is a fixed value, so the outcome never changes."
        return warning("constant-condition", node.id, message)
    left = _type(workflow, condition.left, "any")
    if operator.types and not any(is_a(left, kind) for kind in operator.types):
        message = f"{name} applies to {' or '.join(operator.types)}, and {subject} is {left}."
        fitting = [each for each, other in operators.items() if any(is_a(left, kind) for kind in other.types)]
        fix = f"Use one of: {', '.join(fitting)}." if fitting else ""
        return error("operator-type", node.id, message, fix)
    if operator.unary:
        return None
    if condition.right is ABSENT:
        return error("value-type", node.id, f"{name} needs a value to compare with.")
    right = _type(workflow, condition.right, left)
    wanted = _right_types(workflow, operator, left)
    if wanted and not any(is_a(right, kind) for kind in wanted):
        comparing = f"{subject} {condition.operator} {_show(workflow, condition.right)}"
        message = f"In {comparing}, the value is {right}, not {' or '.join(wanted)}."
        return error("value-type", node.id, message)
    return None


def _right_types(workflow: Workflow, operator: Operator, left: str) -> list[str]:
    if operator.means in ("in", "not_in"):
        return list(workflow.semantics.collections)
    if operator.means in ("contains", "not_contains"):
        return ["string"] if left == "string" else []
    if operator.means in ("equal", "not_equal"):
        return [] if left in ("any", "object") else ["null", "string" if left == "date" else left]
    return operator.types if left == "any" else [left]


def _type(workflow: Workflow, value: Any, other_side: str) -> str:
    if isinstance(value, str):
        return workflow.semantics.type_of_text(value, other_side)
    return workflow.type_of(value)


def _show(workflow: Workflow, value: Any) -> str:
    return workflow.shown(value)[:80] if isinstance(value, Reference) else quote(value)
