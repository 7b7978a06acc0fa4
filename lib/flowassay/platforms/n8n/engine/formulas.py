"""Airtable's formulas, as far as a search commonly uses them."""

import operator
import re
from collections.abc import Callable
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.testing.services import Row
from flowassay.platforms.testing.values import NodeFailure, Unserved, as_text

_TOKEN = re.compile(r"""\{[^}]*\}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|-?\d+(?:\.\d+)?|\w+|[<>!]=|\S""")
_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "AND": lambda *values: all(values),
    "OR": lambda *values: any(values),
    "NOT": operator.not_,
    "IF": lambda test, yes, no=None: yes if test else no,
    "TRUE": lambda: True,
    "FALSE": lambda: False,
    "BLANK": lambda: None,
    "LOWER": lambda text: as_text(text).lower(),
    "UPPER": lambda text: as_text(text).upper(),
    "TRIM": lambda text: as_text(text).strip(),
    "LEN": lambda text: len(as_text(text)),
    "FIND": lambda part, text: as_text(text).find(as_text(part)) + 1,
    "SEARCH": lambda part, text: as_text(text).find(as_text(part)) + 1 or None,
}


def holds(formula: str, row: Row) -> bool:
    """Tell whether a formula is true of a record that has every field."""
    tokens = _TOKEN.findall(formula)[::-1]
    try:
        value = _comparison(tokens, row)
    except (IndexError, TypeError, ValueError, RecursionError):
        tokens.append("")
    if tokens and tokens[-1] in ("+", "-", "*", "/"):
        raise Unserved("the stand-in for Airtable does no arithmetic in a formula")
    if tokens:
        raise NodeFailure(f"The formula for filtering records is invalid: {quote(formula)}", 422)
    return bool(value)


def _comparison(tokens: list[str], row: Row) -> Any:
    left = _joined(tokens, row)
    if not tokens or tokens[-1] not in _COMPARISONS:
        return left
    compare, right = _COMPARISONS[tokens.pop()], _joined(tokens, row)
    if isinstance(left, str) or isinstance(right, str):
        return compare(as_text(left), as_text(right))
    return compare(left or 0, right or 0)


def _joined(tokens: list[str], row: Row) -> Any:
    value = _term(tokens, row)
    while tokens and tokens[-1] == "&":
        tokens.pop()
        value = as_text(value) + as_text(_term(tokens, row))
    return value


def _term(tokens: list[str], row: Row) -> Any:
    token = tokens.pop()
    if token[0] in "\"'" and len(token) > 1:
        return re.sub(r"\\(.)", r"\1", token[1:-1])
    if re.fullmatch(r"-?[\d.]+", token):
        return float(token)
    if token == "(":
        return _arguments(tokens, row)[0]
    if tokens and tokens[-1] == "(":
        if token.upper() not in _FUNCTIONS:
            raise Unserved(f"the stand-in for Airtable has no function {token}")
        tokens.pop()
        return _FUNCTIONS[token.upper()](*_arguments(tokens, row))
    fields = {name.casefold(): value for name, value in row.items()} | {"true": True, "false": False}
    if token.strip("{}").casefold() not in fields:
        raise ValueError(token)
    return fields[token.strip("{}").casefold()]


def _arguments(tokens: list[str], row: Row) -> list[Any]:
    values = []
    while tokens[-1] != ")":
        values.append(_comparison(tokens, row))
        if tokens[-1] in ("+", "-", "*", "/"):
            raise Unserved("the stand-in for Airtable does no arithmetic in a formula")
        if tokens[-1] != ")" and tokens.pop() != ",":
            raise ValueError(tokens)
    tokens.pop()
    return values
