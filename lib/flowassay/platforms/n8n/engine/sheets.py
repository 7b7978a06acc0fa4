"""The `sheet` service, as Google Sheets' API. Each fixture is a tab, whose first row names the columns."""

import re
from typing import Any
from urllib.parse import unquote

from openpyxl.utils import column_index_from_string

from flowassay.errors import quote
from flowassay.inputs.jsontext import at, tidy
from flowassay.platforms.n8n.engine.database import columns_of
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.services import Services, Slot
from flowassay.platforms.testing.values import NodeFailure, Unserved, as_text
from flowassay.platforms.testing.web import Request

MAX_ROWS = 10_000
_PATH = re.compile(r"/v4/spreadsheets/([^/:]+)(?::(\w+)|/values(?::(\w+)|/(.+?)(?::(append|clear))?))?")
_CELLS = re.compile(r"([A-Z]{0,3})(\d*)(?::([A-Z]{0,3})(\d*))?")
_NUMBER = re.compile(r"[+-]?(\d{1,3}(,\d{3})+|\d+|(?=\.\d))(\.\d*)?([eE][+-]?\d{1,2})?")


class Sheets:
    """`names` gives the tab that an export means by a number."""

    def __init__(self, services: Services, names: dict[str, str]) -> None:
        self.services, self.node, self.document = services, "", ""
        self.headers = {tab: list(columns_of(services, "sheet", tab)) for tab in services.targets("sheet")}
        # An export that picks a tab by its number, and not from a list, knows no other name for it.
        known = [*((tab, tab) for tab in self.headers), *names.items()]
        numbers = {name: key.removeprefix("gid=") for key, name in known if re.fullmatch(r"(gid=)?\d+", key)}
        unused = (number for number in range(10**6) if str(number) not in numbers.values())
        self.tabs = {int(numbers[tab]) if tab in numbers else next(unused): tab for tab in self.headers}

    def serve(self, request: Request) -> Any:
        if not (path := _PATH.fullmatch(request.parts.path)):
            raise Unserved(f"the stand-in for Google Sheets has no {request.method} {request.parts.path}")
        document, on_document, on_values, cells, on_cells = path.groups()
        documents = as_dict(self.services.holding("ids", "sheet")[1])
        if documents and document not in documents:
            raise self.services.lacks(f"spreadsheet {quote(document)}")
        self.node, self.document, body = request.node, document, as_dict(request.body)
        if on_document == "batchUpdate":
            for change in map(as_dict, as_list(body.get("requests"))):
                self._change(change)
        elif on_values == "batchUpdate":
            for each in map(as_dict, as_list(body.get("data"))):
                self._write(str(each.get("range")), each.get("values"), body.get("valueInputOption"))
        elif on_document or on_values or on_cells == "clear":
            raise Unserved(f"the stand-in for Google Sheets has no {on_document or on_values or on_cells}")
        elif not cells:
            return {"sheets": [{"properties": self._properties(number)} for number in self.tabs]}
        elif request.method == "GET":
            return self._read(unquote(cells), request.query.get("valueRenderOption", "FORMATTED_VALUE"))
        else:
            self._write(
                unquote(cells), body.get("values"), request.query.get("valueInputOption"), bool(on_cells)
            )
        return {"spreadsheetId": document}

    def _properties(self, number: int) -> dict[str, Any]:
        return {
            "sheetId": number,
            "title": self.tabs[number],
            "gridProperties": {"rowCount": 1000, "columnCount": 26},
        }

    def _rows(self, tab: str) -> list[Slot]:
        return [slot for slot in self.services.slots("sheet", tab) if slot.after is not None]

    def _place(self, cells: str, given: Any) -> tuple[str, slice, slice]:
        """Give the tab, the rows and the columns of a range such as Tab!B2:C."""
        tab, _, area = cells.rpartition("!") if "!" in cells else (cells, "", "")
        tab, corners = tab.strip("'"), _CELLS.fullmatch(area)
        if tab not in self.headers:
            raise self.services.lacks(f"sheet {quote(tab)}")
        if not corners:
            raise NodeFailure(f"Unable to parse range: {cells}")
        self.services.reach("sheet", tab, given)
        left, top, right, bottom = corners.groups() if ":" in area else corners.groups()[:2] * 2
        first, last = (column_index_from_string(each) if each else None for each in (left, right))
        return (
            tab,
            slice(max(0, int(top or 1) - 1), int(bottom) if bottom else None),
            slice((first or 1) - 1, last),
        )

    def _read(self, cells: str, rendering: str) -> dict[str, Any]:
        tab, rows, columns = self._place(cells, cells)
        header = self.headers[tab]
        grid: list[list[Any]] = [
            header,
            *([as_dict(slot.after).get(name) for name in header] for slot in self._rows(tab)),
        ]
        shown = [_without_blanks([_shown(cell, rendering) for cell in row[columns]]) for row in grid[rows]]
        return {"range": cells} | ({"values": shown} if _without_blanks(shown) else {})

    def _write(self, cells: str, values: Any, mode: Any, append: bool = False) -> None:
        tab, rows, columns = self._place(cells, values)
        header, slots = self.headers[tab], self._rows(tab)
        top = len(slots) + 1 if append else rows.start
        if top > MAX_ROWS:
            raise NodeFailure(f"Range ({cells}) exceeds grid limits")
        for number, row in enumerate(as_list(values), top):
            while len(slots) < number:
                slots.append(Slot(None, {}, self.node, self.document))
                self.services.slots("sheet", tab).append(slots[-1])
            for column, cell in enumerate(as_list(row), columns.start):
                header += [f"col_{each}" for each in range(len(header), column + 1)]
                if isinstance(cell, dict | list):
                    raise NodeFailure(f"Invalid values[{number}][{column}]: a cell cannot hold {quote(cell)}")
                if number == 0:
                    header[column] = as_text(cell)
                elif cell is not None:
                    slot = slots[number - 1]
                    if cell != "" or slot.before is None or slot.before.get(header[column]) is not None:
                        value = _as_typed(cell) if mode == "USER_ENTERED" else cell
                        slot.write({**as_dict(slot.after), header[column]: value}, self.node, self.document)

    def _change(self, change: dict[str, Any]) -> None:
        if "appendDimension" in change:
            return
        area = as_dict(at(change, "deleteDimension", "range"))
        if area.get("dimension") != "ROWS":
            raise Unserved(f"the stand-in for Google Sheets cannot make the change {quote(change)}")
        tab = self.tabs.get(int(area["sheetId"]), "")
        self.services.reach("sheet", tab, area)
        start, end = area.get("startIndex"), area.get("endIndex")
        if not (isinstance(start, int) and isinstance(end, int) and 0 <= start <= end):
            raise NodeFailure(f"Invalid requests[0].deleteDimension: {quote(area)}")
        if start == 0:
            raise NodeFailure("that would delete the row with the columns' names")
        for slot in self._rows(tab)[start - 1 : end - 1]:
            slot.write(None, self.node, self.document)


def _as_typed(cell: Any) -> Any:
    """Read a cell as Sheets reads what a person types. A date stays text, which is how it is read back."""
    if not isinstance(cell, str):
        return cell
    if cell.startswith("'"):
        return cell[1:]
    if _NUMBER.fullmatch(cell.strip()):
        return tidy(float(cell.replace(",", "")))
    return {"true": True, "false": False}.get(cell.lower(), cell)


def _shown(cell: Any, rendering: str) -> Any:
    if isinstance(cell, bool | int | float) and rendering != "FORMATTED_VALUE":
        return cell
    return as_text(cell).upper() if isinstance(cell, bool) else as_text(cell)


def _without_blanks(cells: list[Any]) -> list[Any]:
    """Drop the empty cells or rows at the end, as the API does."""
    while cells and cells[-1] in ("", []):
        cells.pop()
    return cells
