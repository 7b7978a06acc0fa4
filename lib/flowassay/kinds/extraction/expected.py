"""A case's expected values: taking them from its cells, and typing them as the schema says."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.cells import is_filled
from flowassay.inputs.drafts import Schema
from flowassay.inputs.fields import Field
from flowassay.inputs.files import json_in, read_json
from flowassay.inputs.jsontext import tidy
from flowassay.inputs.leaves import MATCHERS, form_of, listed_in
from flowassay.inputs.sheets import Sheet, cell_text, column_key
from flowassay.inputs.typedcells import cell_value, takes_no_text, typed_numbers
from flowassay.inputs.values import PLAIN_NUMBER, is_same, label
from flowassay.kinds.extraction import dates
from flowassay.kinds.extraction.readings import Allows, Leaf, meanings
from flowassay.kinds.extraction.vetting import Vetting

PREFIX = "expected."
_MATCHER_CELL = re.compile(rf'\s*\{{\s*"(?:{"|".join(MATCHERS)})"')
# Is given a leaf, its field and its place, and gives the leaf to keep.
Change = Callable[[Any, Field, str], Any]


def field_paths(schema: Schema, match: Mapping[str, Any] | None = None) -> dict[str, Field]:
    """Give each field that a case can name, by its dotted path."""
    return {field.path: field for field in Field.of(schema, match).descendants(through_lists=False)}


def take_expected(settings: Mapping[str, Any], sheet: Sheet) -> dict[int, dict[str, Any]]:
    """Remove the `expected` columns from the sheet's rows, and return them typed as the schema says.

    An empty cell expects nothing where the schema lets the field be empty. Elsewhere it is not graded.
    """
    record, fields = Field.of(settings["schema"]), field_paths(settings["schema"])
    by_key = {column_key(path): field for path, field in fields.items()}
    demanded = {each.child(name).path for each in [record, *fields.values()] for name in each.demanded}

    def field_for(name: str, place: str, value: Any = None) -> Field:
        if field := fields.get(name) or by_key.get(column_key(name)):
            return field
        # Gold records can have a section that an open schema leaves out. A stray plain value is likelier a slip.
        is_allowed = record.child(name).parts or isinstance(value, dict | list)
        if not is_allowed or "." in name or _misspelt(name, record.names):
            raise InputError(
                f"{place}: the schema has no field {quote(name)} to expect. {suggest(name, fields)}"
            )
        return record.child(name)

    columns = {
        column: field_for(column[len(PREFIX) :].strip("_"), str(sheet.path))
        for column in sheet.columns
        if column.startswith((PREFIX, "expected_"))
    }
    taken: dict[int, dict[Field, Any]] = {}
    numbers: dict[tuple[int, str], tuple[float, str]] = {}
    for number, row in sheet.rows.items():
        place, given = sheet.place(number), row.pop("expected", {})
        given = _record_in(given.strip(), sheet, number) if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise InputError(f"{place}: expected must be an object of fields and their values.")
        taken[number] = {field_for(name, place, value): value for name, value in given.items()}
        for column, field in columns.items():
            cell = row.pop(column, None)
            if isinstance(cell, int | float):
                numbers[number, field.path] = cell, sheet.formats.get(column, {}).get(number, "")
            if isinstance(cell, str) and _MATCHER_CELL.match(cell):
                cell = json_in(cell, sheet.path, number)
            is_empty = cell is None or (takes_no_text(field) and not is_filled(cell))
            if not is_empty:
                taken[number][field] = cell_value(cell, field, sheet, number)
            elif field.path not in demanded:
                taken[number].setdefault(field, None)
    vetting = Vetting(record, field_paths(settings["schema"], settings.get("match")))
    return _typed(taken, sheet, numbers, vetting.allows)


def _record_in(cell: str, sheet: Sheet, number: int) -> Any:
    """Read the JSON that a cell holds, or that of the file which it names."""
    if not cell.casefold().endswith(".json"):
        return json_in(cell, sheet.path, number)
    try:
        return read_json(sheet.path.parent / cell.replace("\\", "/"))
    except InputError as error:
        raise InputError(f"{sheet.place(number)}: {error}") from None


def _misspelt(name: str, names: Iterable[str]) -> bool:
    return bool(difflib.get_close_matches(column_key(name), list(map(column_key, names)), cutoff=0.8))


def _typed(
    taken: dict[int, dict[Field, Any]],
    sheet: Sheet,
    formatted: Mapping[tuple[int, str], tuple[float, str]],
    allows: Allows,
) -> dict[int, dict[str, Any]]:
    """Type every leaf. All of them are seen first, since 25/4/2026 settles 3/4/2026, and 9,50 settles 1,234.

    `formatted` has each cell that holds a number, with its format.
    """
    texts: dict[str, list[str]] = defaultdict(list)
    numeric: dict[str, Field] = {}
    leaves = replace(sheet, data={})
    found: dict[tuple[int, str], Leaf] = {}
    # The items of a tuple share a path, and may differ in type.
    alike: dict[tuple[str, ...], tuple[Field, list[Leaf]]] = {}

    def note(number: int, leaf: Any, field: Field, place: str) -> None:
        texts[field.path].append(label(leaf))
        if takes_no_text(field):
            numeric[f"the expected {place}"], leaves.row(number)[f"the expected {place}"] = field, leaf

    def typed(number: int, leaf: Any, field: Field, place: str) -> Any:
        if takes_no_text(field):
            return numbers[number].get(f"the expected {place}")
        try:
            return _typed_leaf(leaf, field, day_first[field.path])
        except ValueError as error:
            raise ValueError(f"{place} {error}") from None

    def gather(number: int, leaf: Any, field: Field, place: str) -> None:
        cell, number_format = formatted.get((number, field.path), (leaf, ""))
        found[number, place] = Leaf(number, cell, typed(number, leaf, field, place), number_format)
        alike.setdefault((field.path, *sorted(field.types)), (field, []))[1].append(found[number, place])

    def changed(number: int, change: Callable[..., Any]) -> dict[str, Any]:
        try:
            return {
                field.path: _map_leaves(value, field, field.path, partial(change, number))
                for field, value in taken[number].items()
            }
        except ValueError as error:
            raise InputError(f"{sheet.place(number)}: the expected {error}") from None

    for number in taken:
        changed(number, note)
    numbers = typed_numbers(leaves, numeric)
    day_first = {path: dates.is_day_first(each) for path, each in texts.items()}
    for number in taken:
        changed(number, gather)
    meant = {key: meanings(each, field, sheet, allows) for key, (field, each) in alike.items()}

    def settled(number: int, leaf: Any, field: Field, place: str) -> Any:
        return meant[field.path, *sorted(field.types)].get(own := found[number, place], own.value)

    return {number: changed(number, settled) for number in taken}


def _map_leaves(value: Any, field: Field, place: str, change: Change) -> Any:
    """Change each leaf, and name the fields as the schema does. What cannot be graded raises ValueError."""
    form = form_of(value, field)
    if form in MATCHERS and not listed_in(value):
        raise ValueError(f"{place} has an empty {form}.")
    if form == "blank":
        return None
    if form == "mentions":
        return value
    if form == "any_of":
        options = enumerate(listed_in(value))
        return {form: [_map_leaves(each, field, f"{place}.any_of[{at}]", change) for at, each in options]}
    if form != "list" and field.types - {"null"} == {"array"}:
        value, form = [value], "list"
    if form == "list":
        return [_map_leaves(each, field.item(at), f"{place}[{at}]", change) for at, each in enumerate(value)]
    if form == "leaf":
        return change(value, field, place)
    names, mapped = {column_key(name): name for name in field.names}, {}
    for key, each in value.items():
        name = key if key in field.names else names.get(column_key(key), key)
        is_unnamed = name not in field.names and not field.child(name).parts
        if is_unnamed and _misspelt(name, absent := field.names.keys() - value.keys()):
            raise ValueError(f"{place} has {quote(name)}, which is no field. {suggest(name, absent)}")
        mapped[name] = _map_leaves(each, field.child(name), f"{place}.{name}", change)
    return mapped


def _typed_leaf(leaf: Any, field: Field, day_first: bool | None) -> Any:
    """Type a leaf of a field that can hold text."""
    text = cell_text(leaf)
    if leaf in field.choices:
        return leaf
    if same := [choice for choice in field.choices if choice is not None and is_same(choice, leaf, field)]:
        return same[0]
    if field.is_numeric and PLAIN_NUMBER.fullmatch(text) and ("number" in field.types or "." not in text):
        return tidy(json.loads(text))
    # A field that takes a date or any other text may expect the other text.
    takes_other_text = any(
        part.get("type") == "string" and not part.keys() & {"format", "enum", "const"}
        for part in field.parts[1:]
    )
    if field.time_format in dates.EXAMPLES and not (takes_other_text and not re.search(r"\d", text)):
        return dates.spelt(text, field.time_format, day_first)
    if field.types - {"null"} == {"string"} and not isinstance(leaf, str):
        return json.dumps(leaf) if isinstance(leaf, bool) else text
    return leaf
