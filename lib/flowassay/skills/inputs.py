"""A skill's input records. All of them are checked before any call is made."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowassay.defence.contracts import SchemaContract
from flowassay.errors import InputError, quote
from flowassay.inputs.cells import numeric_columns
from flowassay.inputs.files import JSON_SUFFIXES, json_in, read_json_rows, read_text
from flowassay.inputs.jsontext import find_json
from flowassay.inputs.schemas import Schema, fields_of, types_of
from flowassay.inputs.sheets import cell_text, column_key, read_sheet
from flowassay.records import Record

MOST_PROBLEMS = 10


class Item(Record, frozen=True):
    id: str
    fields: dict[str, Any]

    @property
    def text(self) -> str:
        """The raw text: a lone text field as it is, anything else as JSON."""
        values = list(self.fields.values())
        return (
            values[0]
            if len(values) == 1 and isinstance(values[0], str)
            else json.dumps(self.fields, ensure_ascii=False)
        )


def as_record(value: Any, schema: Schema) -> Any:
    """Plain text is the record's first required field, unless it spells out a whole record."""
    if not isinstance(value, str):
        return value
    names = [name for name in [*schema.get("required", ()), *fields_of(schema, schema)] if name != "id"]
    found = find_json(value)
    spelt_out = len(set(names)) > 1 and isinstance(found.value, dict) and found.text == value.strip()
    return found.value if spelt_out else {names[0] if names else "input": value}


def checked_items(rows: Iterable[tuple[str, str, Any]], schema: Schema) -> list[Item]:
    """Each row is its place, the id to use if it has none, and the record. Undeclared fields are not sent."""
    contract, declared = SchemaContract(schema), fields_of(schema, schema)
    items, places, problems = [], dict[str, str](), []
    for place, default_id, value in rows:
        record = as_record(value, schema)
        if not isinstance(record, dict):
            problems.append(f"{place}: a record is an object or a text, not {quote(record)}.")
            continue
        item = Item(
            cell_text(record.get("id")) or default_id,
            {k: v for k, v in record.items() if k in declared and k != "id"},
        )
        seen = {key: value for key, value in record.items() if key != "id" or "id" in declared}
        problems += [f"{place}: {each.message}" for each in contract.of_value(seen)]
        if places.setdefault(item.id, place) != place:
            problems.append(f"{place}: the id {quote(item.id)} is also at {places[item.id]}.")
        items.append(item)
    if problems:
        more = [f"… and {len(problems) - MOST_PROBLEMS:,} more."] * (len(problems) > MOST_PROBLEMS)
        raise InputError("\n".join([*problems[:MOST_PROBLEMS], *more, "No call was made."]))
    return items


def read_items(path: Path, schema: Schema) -> list[Item]:
    suffix = path.suffix.lower()
    rows: Iterable[tuple[int, Any]]
    if suffix in (".txt", ".log", ".md"):
        lines = enumerate(read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        word, rows = "line", [(number, line.strip()) for number, line in lines if line.strip()]
    elif suffix in JSON_SUFFIXES:
        word, rows = read_json_rows(path)
    else:
        word, rows = "row", _sheet_records(path, schema)
    items = checked_items(
        ((f"{path}, {word} {number}", f"{word}-{number}", value) for number, value in rows), schema
    )
    if not items:
        raise InputError(f"{path}: there are no records.")
    return items


def _sheet_records(path: Path, schema: Schema) -> Iterable[tuple[int, dict[str, Any]]]:
    """Cells typed as the schema says. Other columns are the spreadsheet's own business."""
    fields = {column_key(name): (name, types_of(field)) for name, field in fields_of(schema, schema).items()}
    sheet = read_sheet(path, [column_key(name) for name in schema.get("required", ())] or list(fields)[:1])
    numeric = [
        key
        for key, (_, types) in fields.items()
        if "string" not in types and {"number", "integer", "boolean"} & {*types}
    ]
    numbers = numeric_columns(
        sheet, numeric, numeric, [key for key in numeric if "integer" in fields[key][1]]
    )
    for number, row in sheet.rows.items():
        record: dict[str, Any] = {"id": cell_text(row["id"])} if "id" in row else {}
        for key, (name, types) in fields.items():
            if key in numeric:
                if (value := numbers.get(key, {}).get(number)) is not None:
                    record[name] = (
                        bool(value) if "boolean" in types else int(value) if value.is_integer() else value
                    )
            elif key in row:
                text = cell_text(row[key]).replace("\r\n", "\n")
                record[name] = json_in(text, path, number) if types and "string" not in types else text
        yield number, record
