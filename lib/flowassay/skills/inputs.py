"""A skill's input records. All of them are checked before any call is made."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowassay.defence.contracts import SchemaContract
from flowassay.errors import InputError, quote
from flowassay.inputs.files import JSON_SUFFIXES, read_json_rows, read_text
from flowassay.inputs.jsontext import find_json
from flowassay.inputs.schemas import Schema, fields_of, types_of
from flowassay.inputs.sheets import Sheet, cell_text, column_key, read_sheet
from flowassay.inputs.totals import labelled_totals
from flowassay.inputs.typedcells import typed_rows
from flowassay.records import Record

MOST_PROBLEMS = 10


class Item(Record, frozen=True):
    id: str
    fields: dict[str, Any]

    @property
    def text(self) -> str:
        """The raw text: a lone text field as it is, anything else as JSON."""
        values = list(self.fields.values())
        is_lone_text = len(values) == 1 and isinstance(values[0], str)
        return values[0] if is_lone_text else json.dumps(self.fields, ensure_ascii=False)


def as_record(value: Any, schema: Schema) -> Any:
    """Make a record of plain text: it is the first required field, unless it spells out a whole record."""
    if not isinstance(value, str):
        return value
    names = [name for name in [*schema.get("required", ()), *fields_of(schema, schema)] if name != "id"]
    found = find_json(value)
    spelt_out = len(set(names)) > 1 and isinstance(found.value, dict) and found.text == value.strip()
    return found.value if spelt_out else {names[0] if names else "input": value}


def checked_items(rows: Iterable[tuple[str, str, Any]], schema: Schema) -> list[Item]:
    """Check rows of a place, an id to fall back on and a record. Undeclared fields are not sent."""
    contract, declared = SchemaContract(schema), fields_of(schema, schema)
    items, places, problems = [], dict[str, str](), []
    for place, default_id, value in rows:
        record = as_record(value, schema)
        if not isinstance(record, dict):
            problems.append(f"{place}: a record is an object or a text, not {quote(record)}.")
            continue
        sent = {key: value for key, value in record.items() if key in declared and key != "id"}
        item = Item(cell_text(record.get("id")) or default_id, sent)
        seen = {key: value for key, value in record.items() if key != "id" or "id" in declared}
        problems += [f"{place}: {each.message}" for each in contract.of_value(seen)]
        if places.setdefault(item.id, place) != place:
            problems.append(f"{place}: the id {quote(item.id)} is also at {places[item.id]}.")
        items.append(item)
    if problems:
        more = [f"… and {len(problems) - MOST_PROBLEMS:,} more."] if len(problems) > MOST_PROBLEMS else []
        raise InputError("\n".join([*problems[:MOST_PROBLEMS], *more, "No call was made."]))
    return items


def read_items(path: Path, schema: Schema) -> list[Item]:
    """Read and check the records in a file of lines, JSON or a sheet."""
    suffix = path.suffix.lower()
    rows: Iterable[tuple[int, Any]]
    if suffix in (".txt", ".log", ".md"):
        lines = enumerate(read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        word, rows = "line", [(number, line.strip()) for number, line in lines if line.strip()]
    elif suffix in JSON_SUFFIXES:
        word, rows = read_json_rows(path)
    else:
        word, rows = "row", _sheet_records(path, schema)
    placed = ((f"{path}, {word} {number}", f"{word}-{number}", value) for number, value in rows)
    if not (items := checked_items(placed, schema)):
        raise InputError(f"{path}: there are no records.")
    return items


def _refuse_non_records(sheet: Sheet) -> None:
    """Ask about a row of totals. Passing it over could lose a real record."""
    if totals := labelled_totals(sheet):
        raise InputError(
            f"{sheet.place(min(totals))}: this seems to sum up the other rows. Delete it, or give the records as "
            "JSON Lines if it is one of them. No call was made."
        )


def _sheet_records(path: Path, schema: Schema) -> Iterable[tuple[int, dict[str, Any]]]:
    """Cells typed as the schema says. Other columns are the spreadsheet's own business."""
    fields = {column_key(name): (name, field) for name, field in fields_of(schema, schema).items()}
    sheet = read_sheet(path, [column_key(name) for name in schema.get("required", ())] or list(fields)[:1])
    _refuse_non_records(sheet)
    # What may be text is sent as it was written, even "n/a".
    others = {
        key: field for key, (_, field) in fields.items() if "string" not in (types_of(field) or ["string"])
    }
    for number, typed in typed_rows(sheet, others, schema).items():
        row = sheet.rows[number]
        record: dict[str, Any] = {"id": cell_text(row["id"])} if "id" in row else {}
        for key, (name, _) in fields.items():
            if key in typed:
                record[name] = typed[key]
            elif key in row and key not in others:
                record[name] = cell_text(row[key]).replace("\r\n", "\n")
        yield number, record
