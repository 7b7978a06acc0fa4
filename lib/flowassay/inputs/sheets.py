"""Reading a table as people save it: CSV with any usual separator, xlsx or JSON Lines."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.files import JSON_SUFFIXES, MAX_FILE_BYTES, read_bytes, read_json_rows, read_text
from flowassay.inputs.jsontext import tidy

HEADER_WITHIN_ROWS = 50

_FENCE = re.compile(r"(```+|~~~+) ?\w*")

RawRows = list[tuple[int, list[Any]]]


@dataclass
class Sheet:
    """Rows by their number in the file, keyed by `column_key`. Empty cells are left out.

    `headings` has each key as the file writes it.
    """

    path: Path
    columns: list[str]
    rows: dict[int, dict[str, Any]]
    separator: str = ""
    row_word: str = "row"
    headings: dict[str, str] = field(default_factory=dict)

    def cells(self, column: str) -> dict[int, Any]:
        """Give a column's filled cells by their rows' numbers."""
        return {number: row[column] for number, row in self.rows.items() if column in row}

    def place(self, number: int) -> str:
        return f"{self.path}, {self.row_word} {number}"


def column_key(header: object) -> str:
    return re.sub(r"\s+", "_", str(header).strip().casefold())


def cell_text(value: Any) -> str:
    """Give a cell as text. Spreadsheets turn the id 7 into 7.0."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(tidy(value)).strip()


def unescaped(text: str) -> str:
    """Undo Excel's escapes of control characters, such as _x000D_ for a carriage return, and of "_" itself."""
    return re.sub(r"_x(00[01][0-9A-F]|005F)_", lambda found: chr(int(found[1], 16)), text, flags=re.I)


def read_sheet(path: Path, required: Collection[str], rename: Mapping[str, str] | None = None) -> Sheet:
    """Read the table under the first row that has the `required` columns, after `rename` (theirs to ours)."""
    names = {column_key(theirs): ours for theirs, ours in (rename or {}).items()}
    suffix = path.suffix.lower()
    if suffix in JSON_SUFFIXES:
        row_word, objects = read_json_rows(path)
        return _from_objects(path, objects, required, names, row_word)
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: cannot read {suffix} files. Save the table as .xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm"):
        grids, uncomputed = _worksheets(path)
        name, header = _find_header(path, grids, required, names)
        if name in uncomputed:
            raise InputError(
                f"{path}, cell {uncomputed[name]}: this formula has no stored value. "
                "Open the workbook in a spreadsheet program, and save it again."
            )
        return _from_grid(path, grids[name], header, names)
    text = read_text(path)
    samples = {separator: _csv_rows(path, text, separator, HEADER_WITHIN_ROWS) for separator in ",;\t|"}
    separator, header = _find_header(path, samples, required, names)
    return _from_grid(path, _csv_rows(path, text, separator), header, names, separator)


def _keys(cells: Iterable[Any], names: Mapping[str, str]) -> list[str]:
    """A column whose name was given to another one steps aside."""
    keys = [column_key(cell_text(cell)) for cell in cells]
    return [names.get(key) or (f"{key}_column" if key in names.values() else key) for key in keys]


def _missing(path: Path, found: list[str], required: Collection[str], names: Mapping[str, str]) -> InputError:
    if not any(found):
        return InputError(f"{path}: the file holds no table.")
    theirs = {ours: name for name, ours in names.items()}
    column = next(theirs.get(name, name) for name in [*required, *theirs] if name not in found)
    others = [key[:40] for key in found if key and key not in required]
    return InputError(f"{path}: there is no column {quote(column)}. {suggest(column, others)}".strip())


def _find_header(
    path: Path, grids: Mapping[str, RawRows], required: Collection[str], names: Mapping[str, str]
) -> tuple[str, int]:
    wanted = {*required, *names.values()}
    rows = [
        (name, index, _keys(cells, names))
        for name, grid in grids.items()
        for index, (_, cells) in enumerate(grid[:HEADER_WITHIN_ROWS])
    ]
    matches = [(name, index) for name, index, keys in rows if wanted <= set(keys)]
    if len(worksheets := dict(matches)) > 1 and path.suffix.lower().startswith(".xls"):
        raise InputError(f"{path}: the sheets {', '.join(worksheets)} all hold such a table. Keep one.")
    if matches:
        return matches[0]
    candidates = [keys for *_, keys in rows]
    nearest = max(candidates, key=lambda keys: (len(wanted & {*keys}), len(keys)), default=[])
    raise _missing(path, nearest, required, names)


def _csv_rows(path: Path, text: str, separator: str, sample: int | None = None) -> RawRows:
    csv.field_size_limit(MAX_FILE_BYTES)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=sample is None
    )
    grid: RawRows = []
    try:
        for number, cells in enumerate(islice(reader, sample), 1):
            grid.append((number, cells))
    except csv.Error as error:
        raise InputError(f"{path}, row {len(grid) + 1}: broken quoting: {error}.") from None
    return grid


def _worksheets(path: Path) -> tuple[dict[str, RawRows], dict[str, str]]:
    """Each worksheet's values, and its first formula that has none, as in a workbook that a script wrote."""
    import openpyxl

    def rows_of(sheet: Any) -> Any:
        sheet.reset_dimensions()
        return sheet.rows

    def value(cell: Any) -> Any:
        content = cell.value
        if isinstance(content, str):
            return unescaped(content)
        if isinstance(content, datetime):
            return content.date().isoformat() if content.time() == time() else content.isoformat()
        if type(content) is int and re.fullmatch("00+", cell.number_format or ""):
            return str(content).zfill(len(cell.number_format))
        return content if isinstance(content, int | float | None) else str(content)

    content = io.BytesIO(read_bytes(path))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_FILE_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_FILE_BYTES // 10**6:,} MB.")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            grids: dict[str, RawRows] = {}
            uncomputed = {}
            for sheet in book.worksheets:
                grids[sheet.title] = []
                blank: set[str] = set()
                for number, row in enumerate(rows_of(sheet), 1):
                    grids[sheet.title].append((number, [value(cell) for cell in row]))
                    blank.update(cell.coordinate for cell in row if _is_blank_number(cell))
                if blank:
                    written = rows_of(openpyxl.load_workbook(content, read_only=True)[sheet.title])
                    formulas = (cell.coordinate for row in written for cell in row if cell.data_type == "f")
                    if first := next((place for place in formulas if place in blank), None):
                        uncomputed[sheet.title] = first
            return grids, uncomputed
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError):
        raise InputError(f"{path}: this is not a readable .xlsx workbook.") from None


def _is_blank_number(cell: Any) -> bool:
    """Whether the file lists the cell with no value. A formula that gave empty text has another type."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")


def _filled(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and not value.strip())


def _is_fence(cells: list[Any]) -> bool:
    return bool(_FENCE.fullmatch(",".join(cell_text(cell) for cell in cells if _filled(cell))))


def _body(sheet: Sheet, grid: RawRows, header: int) -> RawRows:
    """Give the rows under the header, up to the end of a Markdown code block that was copied with the table."""
    rows = grid[header + 1 :]
    if sheet.separator == "|" and rows and re.fullmatch(r"[:-]{3,}", "".join(map(cell_text, rows[0][1]))):
        rows = rows[1:]  # The rule under a Markdown table's header.
    if not any(_is_fence(cells) for _, cells in grid[:header]):
        # A copy may start below the opening fence. In a table of one column, this could be a value.
        filled = [row for row in rows[-HEADER_WITHIN_ROWS:] if any(map(_filled, row[1]))]
        is_closed = len(sheet.columns) > 1 and filled and _is_fence(filled[-1][1])
        return rows[: rows.index(filled[-1])] if is_closed else rows
    end = next((index for index, (_, cells) in enumerate(rows) if _is_fence(cells)), len(rows))
    if after := next((number for number, cells in rows[end + 1 :] if any(map(_filled, cells))), None):
        raise InputError(
            f"{sheet.place(after)}: this follows the table's closing code fence. Keep only the table."
        )
    return rows[:end]


def _from_grid(
    path: Path, grid: RawRows, header: int, names: Mapping[str, str], separator: str = ""
) -> Sheet:
    keys = _keys(grid[header][1], names)
    headings = dict(zip(keys, map(cell_text, grid[header][1]), strict=True))
    sheet = Sheet(path, [key for key in keys if key], {}, separator, headings=headings)
    if twice := next((key for key in sheet.columns if keys.count(key) > 1), None):
        raise InputError(f"{sheet.place(grid[header][0])}: two columns are named {quote(twice)}.")
    for number, cells in _body(sheet, grid, header):
        if separator and any(map(_filled, cells[len(keys) :])):
            raise InputError(
                f"{sheet.place(number)}: {len(cells)} cells under {len(keys)} headings. "
                f"Put quotes around a value that contains {quote(separator)}."
            )
        row = {key: cell for key, cell in zip(keys, cells, strict=False) if key and _filled(cell)}
        repeats_header = cells[:1] == grid[header][1][:1] and _keys(cells, names) == keys
        if row and not repeats_header:
            sheet.rows[number] = row
    return sheet


def _from_objects(
    path: Path,
    objects: Iterable[tuple[int, Any]],
    required: Collection[str],
    names: Mapping[str, str],
    row_word: str,
) -> Sheet:
    columns: dict[str, str] = {}
    rows = {}
    for number, item in objects:
        if not isinstance(item, dict):
            raise InputError(
                f"{path}, {row_word} {number}: expected an object for each row, not {quote(item)}."
            )
        keys = _keys(item, names)
        columns.update(zip(keys, item, strict=True))
        if row := {key: value for key, value in zip(keys, item.values(), strict=True) if _filled(value)}:
            rows[number] = row
    if not {*required, *names.values()} <= columns.keys():
        raise _missing(path, list(columns), required, names)
    return Sheet(path, list(columns), rows, row_word=row_word, headings=columns)
