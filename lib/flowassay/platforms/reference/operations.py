"""What the reference platform does with values: filling references, testing, converting, calculating."""

import math
import operator
import re
from collections.abc import Mapping
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import tidy
from flowassay.platforms.graph import type_of_value
from flowassay.platforms.reference.templates import BRACES, DATE, parse_path, whole_path
from flowassay.platforms.testing.values import NodeFailure, WorkflowFault, as_text, same

MAX_FILLED_CHARS = 100_000

Scope = Mapping[str, Mapping[str, Any]]

_ORDERINGS = {"greater": operator.gt, "at_least": operator.ge, "less": operator.lt, "at_most": operator.le}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def fill(params: Any, scope: Scope) -> Any:
    """Replace every reference in the parameters by its value."""
    room = MAX_FILLED_CHARS

    def look_up(path: tuple[str, ...] | None) -> Any:
        nonlocal room
        if path is None or path[1] not in scope.get(path[0], {}):
            name = ".".join(path) if path else "a malformed reference"
            raise WorkflowFault(f"{name[:80]} has no value at this point")
        value = scope[path[0]][path[1]]
        for step in path[2:]:
            if isinstance(value, list) and step.isdecimal() and len(step) < 9:
                value = value[int(step)] if int(step) < len(value) else None
            else:
                value = value.get(step) if isinstance(value, dict) else None
        text = as_text(value)
        room -= len(text)
        if room < 0 or text.count("[") + text.count("{") > 500:
            raise WorkflowFault("its values grow too large")
        return value

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(child) for key, child in value.items()}
        if isinstance(value, list):
            return [filled(child) for child in value]
        if not isinstance(value, str) or "{{" not in value:
            return value
        if path := whole_path(value):
            return look_up(path)
        return BRACES.sub(lambda match: as_text(look_up(parse_path(match[1]))), value)

    return filled(params)


def has_type(value: Any, kind: str) -> bool:
    if kind == "date":
        return isinstance(value, str) and bool(DATE.match(value))
    return type_of_value(value) == kind


def holds(meaning: str, left: Any, right: Any) -> bool:
    if meaning.startswith("not_"):
        return not holds(meaning.removeprefix("not_"), left, right)
    if meaning in _ORDERINGS:
        if not any(has_type(left, kind) and has_type(right, kind) for kind in ("number", "date")):
            raise WorkflowFault(f"{quote(left)} and {quote(right)} cannot be put in order")
        return bool(_ORDERINGS[meaning](left, left if same(left, right) else right))
    match meaning:
        case "equal":
            return same(left, right)
        case "empty":
            return left is None or left in ("", [], {})
        case "in":
            return holds("contains", right, left)
        case "contains" if isinstance(left, list):
            return any(same(item, right) for item in left)
        case "contains":
            return as_text(right) in as_text(left)
        case "starts_with":
            return as_text(left).startswith(as_text(right))
    return as_text(left).endswith(as_text(right))


def convert(value: Any, kind: Any) -> Any:
    text = as_text(value).strip().lower()
    if kind == "string":
        return as_text(value)
    if kind == "number" and re.fullmatch(r"[+-]?\d{1,18}(\.\d+)?", text):
        return tidy(float(text))
    if kind == "boolean" and text in ("true", "yes", "1", "false", "no", "0"):
        return text in ("true", "yes", "1")
    raise NodeFailure(f"{quote(value)} cannot be converted to {as_text(kind)[:20]}")


def calculate(left: Any, sign: Any, right: Any) -> float:
    if not (has_type(left, "number") and has_type(right, "number") and str(sign) in _ARITHMETIC):
        raise WorkflowFault(f"{quote(left)} {as_text(sign)[:20]} {quote(right)} is no calculation")
    if sign == "/" and right == 0:
        raise NodeFailure("division by zero")
    result = _ARITHMETIC[sign](float(left), float(right))
    if not math.isfinite(result):
        raise NodeFailure("the result is too large")
    return tidy(round(result, 9))
