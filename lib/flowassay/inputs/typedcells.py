"""A sheet's cells, typed as the fields of a JSON Schema say."""

from collections.abc import Mapping
from typing import Any

from flowassay.inputs.cells import MISSING, number_in, numeric_columns
from flowassay.inputs.files import json_in
from flowassay.inputs.jsontext import tidy
from flowassay.inputs.schemas import Schema, flattened, types_of
from flowassay.inputs.sheets import Sheet, cell_text


def typed_rows(sheet: Sheet, fields: Mapping[str, Schema], root: Schema) -> dict[int, dict[str, Any]]:
    """Type the columns that have `fields`, by row number. An empty cell is left out.

    A list is JSON, or items between semicolons or else commas.
    """
    numeric = [column for column, field in fields.items() if _is_numeric(field)]
    whole = [column for column in numeric if "integer" in types_of(fields[column])]
    numbers = numeric_columns(sheet, numeric, required=numeric, counts=whole)
    rows: dict[int, dict[str, Any]] = {number: {} for number in sheet.rows}
    for column, field in fields.items():
        for number, row in sheet.rows.items():
            if column in row and column not in numeric:
                rows[number][column] = _typed(row[column], field, root, sheet, number)
            elif (value := numbers.get(column, {}).get(number)) is not None:
                rows[number][column] = bool(value) if "boolean" in types_of(field) else tidy(value)
    return rows


def _is_numeric(field: Schema) -> bool:
    types = types_of(field)
    return "string" not in types and any(name in types for name in ("number", "integer", "boolean"))


def _typed(cell: Any, field: Schema, root: Schema, sheet: Sheet, number: int) -> Any:
    types = types_of(field)
    if not isinstance(cell, str) and not (isinstance(cell, int | float) and {"string", "array"} & {*types}):
        return cell
    text = cell_text(cell)
    if "string" not in types and text.startswith(("[", "{")):
        return json_in(text, sheet.path, number)
    if "null" in types and text.casefold() in MISSING and text not in field.get("enum", ()):
        return None
    if "array" not in types:
        return text
    items = [item.strip() for item in text.split(";" if ";" in text else ",")]
    if {*types_of(flattened(field.get("items"), root))} not in ({"number"}, {"integer"}):
        return items
    return [item if (value := number_in(item)) is None else tidy(value) for item in items]
