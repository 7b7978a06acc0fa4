"""Putting a case's cells where an arm's settings say {{column}}."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from flowassay.inputs.jsontext import parse_json
from flowassay.inputs.sheets import column_key

INPUT = "input"
_PLACEHOLDER = re.compile(r"\{\{([^{}#]+)\}\}")

# By column, with None for a cell that is empty.
Cells = Mapping[str, str | None]


def placeholder(name: str) -> str:
    return "{{" + column_key(name) + "}}"


def column_in(value: Any) -> str | None:
    """Give the column that a value stands for, if it is just {{column}}."""
    found = _PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return column_key(found[1]) if found else None


def columns_in(value: Any, known: Collection[str] = ()) -> Iterator[str]:
    """Give the columns that a value reads. Within a longer text, braces around anything not `known` are just text."""
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from columns_in(each, known)
    elif column := column_in(value):
        yield column
    elif isinstance(value, str):
        yield from (name for name in map(column_key, _PLACEHOLDER.findall(value)) if name in known)


def filled_text(value: Any, cells: Cells) -> Any:
    """Put the cells into a text as they are written."""

    def cell(found: re.Match[str]) -> str:
        return cells.get(column_key(found[1]), found[0]) or ""

    if column := column_in(value):
        return cells.get(column)
    return _PLACEHOLDER.sub(cell, value) if isinstance(value, str) else value


def filled(value: Any, cells: Cells) -> Any:
    """Copy a value with the cells in their places. A JSON list or object that stands alone becomes that."""
    if isinstance(value, dict):
        return {filled_text(key, cells): filled(each, cells) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, cells) for each in value]
    text = filled_text(value, cells)
    with suppress(ValueError):
        if column_in(value) and text and text[0] in "[{":
            return parse_json(text)
    return text
