"""A case's expected values: reading them from cells, and telling whether an answer has them."""

import json
import math
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.cells import MISSING, number_in
from flowassay.inputs.files import json_in
from flowassay.inputs.schemas import Schema, fields_of, flattened, types_of
from flowassay.inputs.sheets import Sheet, cell_text, column_key
from flowassay.inputs.typedcells import typed_rows
from flowassay.kinds.extraction.dates import spell_dates

PREFIX = "expected."
MATCHERS = ("any_of", "mentions")


def field_paths(
    schema: Schema, part: Schema | None = None, prefix: str = ""
) -> Iterator[tuple[str, Schema, bool]]:
    """List each field by its dotted path, with whether it may be left empty."""
    part = flattened(schema if part is None else part, schema)
    for name, field in fields_of(part, schema).items():
        yield prefix + name, field, "null" in types_of(field) or name not in part.get("required", ())
        if prefix.count(".") < 4:
            yield from field_paths(schema, field, f"{prefix}{name}.")


def take_expected(settings: Mapping[str, Any], sheet: Sheet) -> dict[int, dict[str, Any]]:
    """Remove the `expected` columns from the sheet's rows, and return them typed as the schema says.

    An empty cell expects nothing where the schema lets the field be empty. Elsewhere it is not graded.
    """
    schema = settings["schema"]
    fields = {column_key(path): (path, field, optional) for path, field, optional in field_paths(schema)}

    def field_for(name: str, place: str) -> tuple[str, Schema, bool]:
        if column_key(name) not in fields:
            fix = suggest(name, [path for path, *_ in fields.values()])
            raise InputError(f"{place}: the schema has no field {quote(name)} to expect. {fix}")
        return fields[column_key(name)]

    columns = {
        column: field_for(column[len(PREFIX) :].strip("_"), str(sheet.path))
        for column in sheet.columns
        if column.startswith((PREFIX, "expected_"))
    }
    matchers = tuple(f'{{"{name}"' for name in MATCHERS)
    for number, row in sheet.rows.items():
        for column in columns:
            if isinstance(cell := row.get(column), str) and cell.strip().startswith(matchers):
                row[column] = json_in(cell, sheet.path, number)
    typed = typed_rows(sheet, {column: field for column, (_, field, _) in columns.items()}, schema)
    taken = {}
    for number, row in sheet.rows.items():
        place, given = sheet.place(number), row.pop("expected", {})
        given = json_in(given, sheet.path, number) if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise InputError(f"{place}: expected must be an object of fields and their values.")
        expected = {field_for(name, place)[0]: value for name, value in given.items()}
        for column, (path, _, optional) in columns.items():
            row.pop(column, None)
            if (cell := typed[number].get(column)) is not None or optional:
                expected[path] = cell
        taken[number] = expected
    for path, field, _ in fields.values():
        spell_dates(taken, path, field, schema, sheet)
    return taken


def value_at(answer: Any, path: str) -> Any:
    """Find the value at a dotted path. A list of records stands for one, as far as they agree."""
    if isinstance(answer, list):
        values = [value_at(item, path) for item in answer]
        return values[0] if values and all(value == values[0] for value in values) else values
    if not isinstance(answer, dict):
        return None
    by_key = {column_key(key): value for key, value in answer.items()}
    if column_key(path) in by_key:
        return answer.get(path, by_key[column_key(path)])
    first, _, rest = path.partition(".")
    return value_at(by_key.get(column_key(first)), rest) if rest else None


def label(value: Any) -> str:
    """Spell a value without the differences that make it no less right."""
    if isinstance(value, list):
        labels = sorted(map(label, value))
        return json.dumps(labels, ensure_ascii=False) if len(labels) > 1 else "".join(labels)
    if isinstance(value, dict):
        labelled = {key: label(each) for key, each in value.items()}
        return json.dumps(labelled, ensure_ascii=False, sort_keys=True)
    return " ".join(unicodedata.normalize("NFKC", cell_text(value)).casefold().replace("_", " ").split())


def matches(expected: Any, value: Any) -> bool:
    """Tell whether a value is as expected, whatever its form: "Refund" matches "refund", and "12" matches 12."""
    if isinstance(expected, dict) and len(expected) == 1 and (name := next(iter(expected))) in MATCHERS:
        options = expected[name] if isinstance(expected[name], list) else [expected[name]]
        if name == "any_of":
            return any(matches(option, value) for option in options)
        return all(label(fact) in label(value) for fact in options)
    if isinstance(expected, dict) and isinstance(value, dict):
        return all(matches(each, value_at(value, key)) for key, each in expected.items())
    if expected is None:
        return label(value) in ("", *MISSING)
    if isinstance(expected, int | float):
        number = number_in(value[0] if isinstance(value, list) and len(value) == 1 else value)
        same_kind = isinstance(expected, bool) or not isinstance(value, bool)
        return (
            number is not None and same_kind and math.isclose(number, expected, rel_tol=1e-12, abs_tol=1e-9)
        )
    return label(expected) == label(value)
