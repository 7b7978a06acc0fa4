"""Reading a table as people save it: CSV with any usual separator, xlsx, JSON Lines or Parquet."""

import csv
import io
import json
import re
import warnings
import zipfile
from array import array
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cached_property
from itertools import compress, count, islice, zip_longest
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from flowassay.errors import InputError, quote, refuse_unknown, suggest
from flowassay.inputs.columns import Cells, CellWriter, is_empty
from flowassay.inputs.files import JSON_SUFFIXES, MAX_FILE_BYTES, opened_text, read_bytes, read_json_rows
from flowassay.inputs.jsontext import tidy
from flowassay.work.progress import progress

if TYPE_CHECKING:
    import pandas as pd

HEADER_WITHIN_ROWS = 50
# Each key of a JSON row is a column, with a place for every row.
MOST_KEYS = 5000

_FENCE = re.compile(r"(```+|~~~+) ?\w*")

_ROWS_AT_ONCE = 2000

RawRow = tuple[int, Sequence[Any]]
RawRows = list[RawRow]
# A worksheet's number formats, by the column's index and the row's number.
Formats = dict[int, dict[int, str]]


class MissingColumn(InputError):
    """No row has the columns that are needed. `tops` has the first rows, under each way to read the file."""

    tops: Sequence[Sequence[Sequence[Any]]] = ()


class Row(MutableMapping[str, Any]):
    """One row's filled cells. Changing it changes the sheet."""

    def __init__(self, sheet: "Sheet", number: int) -> None:
        self._sheet, self._number = sheet, number

    def __getitem__(self, column: str) -> Any:
        return self._sheet.data[column][self._number]

    def __setitem__(self, column: str, cell: Any) -> None:
        if column not in self._sheet.data:
            self._sheet.data[column] = self._sheet.cells(column)
        self._sheet.data[column][self._number] = cell

    def __delitem__(self, column: str) -> None:
        del self._sheet.data[column][self._number]

    def __iter__(self) -> Iterator[str]:
        return (column for column, cells in self._sheet.data.items() if self._number in cells)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass
class Sheet:
    """A table's cells, by `column_key` and by the `numbers` that its rows have in the file. Empty ones are left out.

    `headings` has each key as the file writes it. Every row's number is under `size`. A table in several files
    has `parts`: each file, with the number of the row before its first. `formats` has those of a workbook's numbers.
    `above` are the rows over the header.
    """

    path: Path
    columns: list[str]
    separator: str = ""
    row_word: str = "row"
    headings: dict[str, str] = field(default_factory=dict)
    data: dict[str, Cells] = field(default_factory=dict)
    numbers: Sequence[int] = ()
    size: int = 0
    parts: Sequence[tuple[int, Path]] = ()
    formats: dict[str, dict[int, str]] = field(default_factory=dict)
    above: Sequence[Sequence[Any]] = ()

    def cells(self, column: str) -> Cells:
        """Give a column's filled cells by their rows' numbers."""
        return self.data[column] if column in self.data else Cells.empty(self.size)

    def texts(self, column: str) -> list[Any]:
        """List a column's cells as text, so that a row's number is its index. An empty one is None."""
        return self.cells(column).mapped(cell_text).by_row()

    def row(self, number: int) -> Row:
        return Row(self, number)

    @cached_property
    def rows(self) -> dict[int, Row]:
        return {number: Row(self, number) for number in self.numbers}

    def drop(self, numbers: Collection[int]) -> None:
        """Remove these rows."""
        if gone := set(numbers):
            self.numbers = array("I", (number for number in self.numbers if number not in gone))
            vars(self).pop("rows", None)
            for cells in self.data.values():
                for number in gone:
                    del cells[number]

    def place(self, number: int) -> str:
        within = (f" ({path}, {self.row_word} {number - at})" for at, path in self.parts[::-1] if at < number)
        return f"{self.path}, {self.row_word} {number}{next(within, '')}"


def stacked(parts: Iterable[Sheet], path: Path) -> Sheet:
    """Put sheets under each other, as one table that messages call `path`."""
    whole, numbers, before = Sheet(path, []), array("I"), 0
    writers: dict[str, CellWriter] = defaultdict(CellWriter)
    starts = []
    for part in parts:
        whole.columns += [key for key in part.columns if key not in whole.columns]
        whole.headings = part.headings | whole.headings
        whole.separator, whole.row_word = part.separator, part.row_word
        for key, cells in part.data.items():
            writers[key].write(before + 1, cells.by_row()[1:])
        numbers.extend(before + number for number in part.numbers)
        starts.append((before, part.path))
        before += max(part.size - 1, 0)
    whole.numbers, whole.size, whole.parts = numbers, before + 1, starts
    for key, writer in writers.items():
        writer.write(whole.size)
        whole.data[key] = writer.cells
    return whole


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


def read_sheet(
    path: Path, required: Collection[str], rename: Mapping[str, str] | None = None, tab: str = ""
) -> Sheet:
    """Read the table under the first row that has the `required` columns, after `rename` (theirs to ours).

    `tab` names a workbook's sheet.
    """
    names, suffix = _names(rename), path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        from flowassay.inputs.frames import read_parquet

        return frame_sheet(read_parquet(path), path, required, rename)
    if suffix in JSON_SUFFIXES:
        row_word, objects = read_json_rows(path)
        return _from_objects(path, objects, required, names, row_word)
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: cannot read {suffix} files. Save the table as .xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm"):
        grids, formats, uncomputed = _worksheets(path)
        if tab:
            tab = next((name for name in grids if column_key(name) == column_key(tab)), tab)
            refuse_unknown(tab, grids, f"{path}: there is no sheet {quote(tab)}.")
            grids = {tab: grids[tab]}
        name, header = _find_header(path, grids, required, names)
        if name in uncomputed:
            raise InputError(
                f"{path}, cell {uncomputed[name]}: this formula has no stored value. "
                "Open the workbook in a spreadsheet program, and save it again."
            )
        sheet = _from_grid(path, grids[name], header, names)
        sheet.formats = {
            key: formats[name][at] for at, key in enumerate(_keys(grids[name][header][1], names))
        }
        return sheet
    with opened_text(path) as text:
        samples = {each: list(_csv_rows(path, text, each, HEADER_WITHIN_ROWS)) for each in ",;\t|"}
        separator, header = _find_header(path, samples, required, names)
        return _from_grid(path, _csv_rows(path, text, separator), header, names, separator)


def frame_sheet(
    frame: "pd.DataFrame", path: Path, required: Collection[str], rename: Mapping[str, str] | None = None
) -> Sheet:
    """Read a DataFrame as `read_sheet` reads a file. Messages call it `path`, and its first row 1."""
    from flowassay.inputs.frames import numbered_rows

    names, rows = _names(rename), numbered_rows(frame, path)
    header = next(rows)
    _find_header(path, {"": [header]}, required, names)
    sheet, keys = _headed(path, header[1], names, str(path))
    return _with_rows(sheet, keys, rows)


def _names(rename: Mapping[str, str] | None) -> dict[str, str]:
    return {column_key(theirs): ours for theirs, ours in (rename or {}).items()}


def _keys(cells: Iterable[Any], names: Mapping[str, str]) -> list[str]:
    """A column whose name was given to another one steps aside."""
    keys = [column_key(cell_text(cell)) for cell in cells]
    return [names.get(key) or (f"{key}_column" if key in names.values() else key) for key in keys]


def _missing(
    path: Path, found: list[str], required: Collection[str], names: Mapping[str, str], tops: Sequence[Any]
) -> InputError:
    if not any(found):
        return InputError(f"{path}: the file holds no table.")
    theirs = {ours: name for name, ours in names.items()}
    column = next(theirs.get(name, name) for name in [*required, *theirs] if name not in found)
    others = [key[:40] for key in found if key and key not in required]
    error = MissingColumn(f"{path}: there is no column {quote(column)}. {suggest(column, others)}".strip())
    error.tops = tops
    return error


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
    tops = [[cells for _, cells in grid[:HEADER_WITHIN_ROWS]] for grid in grids.values()]
    raise _missing(path, nearest, required, names, tops)


def _csv_rows(path: Path, text: IO[str], separator: str, sample: int | None = None) -> Iterator[RawRow]:
    csv.field_size_limit(MAX_FILE_BYTES)
    text.seek(0)
    reader, number = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=sample is None), 0
    try:
        for number, cells in enumerate(islice(reader, sample), 1):
            yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: broken quoting: {error}.") from None


def _worksheets(path: Path) -> tuple[dict[str, RawRows], dict[str, Formats], dict[str, str]]:
    """Each worksheet's values, their formats, and its first formula with no value, as a script writes one."""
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
            formats: dict[str, Formats] = {}
            uncomputed = {}
            for sheet in book.worksheets:
                grids[sheet.title], formats[sheet.title] = [], defaultdict(dict)
                blank: set[str] = set()
                for number, row in enumerate(rows_of(sheet), 1):
                    grids[sheet.title].append((number, [value(cell) for cell in row]))
                    for at, cell in enumerate(row):
                        if type(cell.value) in (int, float) and cell.number_format != "General":
                            formats[sheet.title][at][number] = cell.number_format
                    blank.update(cell.coordinate for cell in row if _is_blank_number(cell))
                if blank:
                    written = rows_of(openpyxl.load_workbook(content, read_only=True)[sheet.title])
                    formulas = (cell.coordinate for row in written for cell in row if cell.data_type == "f")
                    if first := next((place for place in formulas if place in blank), None):
                        uncomputed[sheet.title] = first
            return grids, formats, uncomputed
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError):
        raise InputError(f"{path}: this is not a readable .xlsx workbook.") from None


def _is_blank_number(cell: Any) -> bool:
    """Whether the file lists the cell with no value. A formula that gave empty text has another type."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")


def _has_content(cells: Iterable[Any]) -> bool:
    return not all(map(is_empty, cells))


def _is_fence(cells: Sequence[Any]) -> bool:
    return bool(_FENCE.fullmatch(",".join(cell_text(cell) for cell in cells if not is_empty(cell))))


def _body(sheet: Sheet, rows: Iterator[RawRow], is_fenced: bool) -> Iterator[RawRow]:
    """Give the rows under the header, up to the end of a Markdown code block that was copied with the table."""
    last: deque[RawRow] = deque()
    for index, row in enumerate(rows):
        if (
            not index
            and sheet.separator == "|"
            and re.fullmatch(r"[:-]{3,}", "".join(map(cell_text, row[1])))
        ):
            continue  # The rule under a Markdown table's header.
        if is_fenced and _is_fence(row[1]):
            break
        last.append(row)
        if len(last) > HEADER_WITHIN_ROWS:
            yield last.popleft()
    if after := next((number for number, cells in rows if _has_content(cells)), None):
        raise InputError(
            f"{sheet.place(after)}: this follows the table's closing code fence. Keep only the table."
        )
    filled = [row for row in last if _has_content(row[1])]
    # A copy may start below the opening fence. In a table of one column, this could be a value.
    is_closed = not is_fenced and len(sheet.columns) > 1 and filled and _is_fence(filled[-1][1])
    yield from filled[:-1] if is_closed else filled


def _headed(
    path: Path, header: Sequence[Any], names: Mapping[str, str], place: str
) -> tuple[Sheet, list[str]]:
    """Start a sheet under this header, and give each cell's key."""
    keys = _keys(header, names)
    if twice := next((key for key in keys if key and keys.count(key) > 1), None):
        raise InputError(f"{place}: two columns are named {quote(twice)}.")
    headings = dict(zip(keys, map(cell_text, header), strict=True))
    return Sheet(path, [key for key in keys if key], headings=headings), keys


def _from_grid(
    path: Path, grid: Iterable[RawRow], header: int, names: Mapping[str, str], separator: str = ""
) -> Sheet:
    rows = iter(grid)
    *above, (number, headings) = islice(rows, header + 1)
    sheet, keys = _headed(path, headings, names, f"{path}, row {number}")
    sheet.separator, sheet.above = separator, [cells for _, cells in above if _has_content(cells)]

    def checked() -> Iterator[RawRow]:
        for number, cells in _body(sheet, rows, any(_is_fence(cells) for _, cells in above)):
            if separator and len(cells) > len(keys) and _has_content(cells[len(keys) :]):
                raise InputError(
                    f"{sheet.place(number)}: {len(cells)} cells under {len(keys)} headings. "
                    f"Put quotes around a value that contains {quote(separator)}."
                )
            if cells[:1] != headings[:1] or _keys(cells, names) != keys:  # Or it repeats the header.
                yield number, cells

    return _with_rows(sheet, keys, checked())


def _from_objects(
    path: Path,
    objects: Iterable[tuple[int, Any]],
    required: Collection[str],
    names: Mapping[str, str],
    row_word: str,
) -> Sheet:
    sheet = Sheet(path, [], row_word=row_word)
    layouts: dict[tuple[str, ...], list[int]] = {}

    def rows() -> Iterator[RawRow]:
        for number, item in objects:
            if not isinstance(item, dict):
                raise InputError(
                    f"{sheet.place(number)}: expected an object for each row, not {quote(item)}."
                )
            if (layout := tuple(item)) not in layouts:
                keys = _keys(item, names)
                sheet.headings.update(zip(keys, item, strict=True))
                sheet.columns[:] = sheet.headings
                if len(sheet.columns) > MOST_KEYS:
                    raise InputError(
                        f"{sheet.place(number)}: the rows have over {MOST_KEYS:,} different keys."
                    )
                layouts[layout] = list(map(sheet.columns.index, keys))
            cells = [None] * len(sheet.columns)
            for place, cell in zip(layouts[layout], item.values(), strict=True):
                if cells[place] is None or not is_empty(cell):
                    cells[place] = cell
            yield number, cells

    _with_rows(sheet, sheet.columns, rows())
    if not {*required, *names.values()} <= {*sheet.columns}:
        raise _missing(path, sheet.columns, required, names, [[[*sheet.headings.values()]]])
    return sheet


def _with_rows(sheet: Sheet, keys: list[str], rows: Iterable[RawRow]) -> Sheet:
    """Fill the sheet's columns from rows whose cells are in the order of the `keys`."""
    writers: dict[str, CellWriter] = defaultdict(CellWriter)
    unread = iter(progress(rows, f"Reading {sheet.path.name}", f"{sheet.row_word}s"))
    while batch := dict(islice(unread, _ROWS_AT_ONCE)):
        start, sheet.size = min(batch), max(batch) + 1
        columns = zip_longest(*(batch.get(number, ()) for number in range(start, sheet.size)))
        for key, cells in zip(keys, columns, strict=False):
            writers[key].write(start, cells)
    for key in sheet.columns:
        writers[key].write(sheet.size)
        sheet.data[key] = writers[key].cells
    is_filled = map(any, zip(*(cells.codes for cells in sheet.data.values()), strict=True))
    sheet.numbers = array("I", compress(count(), is_filled))
    return sheet
