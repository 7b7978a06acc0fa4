"""A sheet's cells, typed as the fields of a JSON Schema say."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.cells import MISSING, numeric_columns
from flowassay.inputs.drafts import Schema
from flowassay.inputs.fields import Field
from flowassay.inputs.files import json_in
from flowassay.inputs.jsontext import tidy
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.inputs.values import exact_number


def typed_rows(sheet: Sheet, schemas: Mapping[str, Schema], root: Schema) -> dict[int, dict[str, Any]]:
    """Type the columns that have `schemas`, by row number. An empty cell is left out.

    A list is JSON, or items between semicolons or else commas.
    """
    fields = {column: Field([schema], root, {}) for column, schema in schemas.items()}
    rows = typed_numbers(sheet, {column: field for column, field in fields.items() if takes_no_text(field)})
    for number, row in sheet.rows.items():
        for column, field in fields.items():
            if column in row and not takes_no_text(field):
                rows[number][column] = _with_numbers(cell_value(row[column], field, sheet, number), field)
    return rows


def takes_no_text(field: Field) -> bool:
    """Tell whether the field holds a number or a yes/no, and nothing else but null."""
    types = field.types - {"null"}
    return bool(types) and types <= {"number", "integer", "boolean"}


def typed_numbers(sheet: Sheet, fields: Mapping[str, Field]) -> dict[int, dict[str, Any]]:
    """Read columns of numbers or yes/no, by row number. Their cells together settle what 1,234 means."""
    whole = [column for column, field in fields.items() if "number" not in field.types]
    rows: dict[int, dict[str, Any]] = {number: {} for number in sheet.rows}
    for column, values in numeric_columns(sheet, fields, required=fields, counts=whole).items():
        field = fields[column]
        for number, value in values.items():
            if value is None:
                continue
            cell = sheet.rows[number][column]
            if field.is_numeric and (exact := exact_number(cell)) is not None:
                # A float has too few digits for a long id.
                rows[number][column] = int(exact) if abs(value) >= 2**53 else tidy(value)
            elif "boolean" in field.types and value in (0, 1):
                rows[number][column] = bool(value)
            else:
                wanted = "a number" if field.is_numeric else "yes or no"
                raise InputError(f"{sheet.place(number)}: {column} is {quote(cell)}, which is not {wanted}.")
    return rows


def cell_value(cell: Any, field: Field, sheet: Sheet, number: int) -> Any:
    """Give the JSON or the list that a cell spells out, None for a mark such as n/a, or else its text."""
    if not isinstance(cell, str | int | float) or takes_no_text(field):
        return cell
    text = cell_text(cell)
    if "string" not in field.types and text.startswith(("[", "{")):
        return json_in(text, sheet.path, number)
    if "null" in field.types and text.casefold() in MISSING and text not in field.choices:
        # NA is also Namibia, and None the answer to "any allergies?".
        is_a_word = text.casefold() in ("na", "none", "nan") and "string" in field.types
        return {"any_of": [None, text]} if is_a_word and not (field.choices or field.time_format) else None
    if "array" in field.types:
        if field.item().is_numeric and re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
            raise InputError(
                f"{sheet.place(number)}: {quote(text)} could be one number or several. Write it as JSON."
            )
        return [item.strip() for item in text.split(";" if ";" in text else ",")]
    return text if isinstance(cell, str) or field.types - {"null"} == {"string"} else cell


def _with_numbers(value: Any, field: Field) -> Any:
    if not (isinstance(value, list) and takes_no_text(field.item()) and field.item().is_numeric):
        return value
    return [item if (number := exact_number(item)) is None else _as_json(number) for item in value]


def _as_json(number: Decimal) -> int | float:
    return int(number) if number == number.to_integral_value() else float(number)
