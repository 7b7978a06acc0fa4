"""Numbers and yes/no values in a sheet's columns, however they are spelt."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from flowassay.errors import InputError, quote
from flowassay.inputs.columns import Cells
from flowassay.inputs.sheets import Sheet

_PASSED = {"pass", "passed", "ok", "success", "correct", "通过"}
_FAILED = {"fail", "failed", "failure", "incorrect", "不通过"}
# These say which way is good, as yes and no do not.
VERDICTS = _PASSED | _FAILED
YES = _PASSED | {
    "true",
    "yes",
    "y",
    "t",
    "是",
    "对",
    "✓",
    "✅",
    "☑",
    "✔\ufe0f",
    "✔",
    "wahr",
    "vrai",
    "verdadero",
    "ja",
    "oui",
    "sí",
}
NO = _FAILED | {
    "false",
    "no",
    "n",
    "f",
    "否",
    "错",
    "未通过",
    "✗",
    "❌",
    "✖",
    "×",
    "✘",
    "falsch",
    "faux",
    "falso",
    "nein",
    "non",
}
MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "not recorded"}

_POINT, _COMMA = (
    re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
)
_PLAIN = str.maketrans({"−": "-", **dict.fromkeys("$€£¥")})


class _Reading(NamedTuple):
    """What a cell would mean under each decimal mark, or None under one that it does not fit."""

    point: float | None
    comma: float | None


# A mark for a missing value, which is no stray text.
_BLANK = _Reading(None, None)


def _reading(cell: Any) -> _Reading | None:
    if isinstance(cell, (int, float)):
        return _Reading(number := float(cell), number)
    text = str(cell).strip()
    return _text_reading(text) if len(text) < 200 else None


@lru_cache(maxsize=2**17)
def _text_reading(cell: str) -> _Reading | None:
    text = unicodedata.normalize("NFKC", cell).casefold().translate(_PLAIN).strip()
    if text in YES or text in NO or text in MISSING:
        return _BLANK if text in MISSING else _reading(text in YES)
    digits, whole = text.removesuffix("%").strip(), 100 if text.endswith("%") else 1

    def under(spelling: re.Pattern[str], group: str) -> float | None:
        if len(digits) >= 100 or not spelling.fullmatch(digits):
            return None
        bare = digits.replace(group, "").replace(" ", "").replace("'", "").replace("’", "")
        number = float(bare.replace(",", "."))
        return number / whole if math.isfinite(number) else None

    reading = _Reading(under(_POINT, ","), under(_COMMA, "."))
    return None if reading == _BLANK else reading


def number_in(value: Any) -> float | None:
    """Read one value as a number, with the point as its decimal mark where both would fit."""
    point, comma = _reading(value) or _BLANK
    return comma if point is None else point


def is_stray(cell: Any) -> bool:
    """Tell whether a cell is not a number, yes/no or a mark for a missing value."""
    return _reading(cell) is None


def is_filled(cell: Any) -> bool:
    """Tell whether a cell holds more than a mark for a missing value."""
    return cell is not None and str(cell).strip().casefold() not in MISSING


def are_verdicts(cells: Iterable[Any]) -> bool:
    """Tell whether the cells say "pass" and "fail". Passing is then better, even under the name `toxicity`."""
    return all(str(cell).strip().casefold() in VERDICTS or not is_filled(cell) for cell in cells)


def currency_in(text: str) -> str:
    """Find the first currency sign in the text, if it has one."""
    normal = unicodedata.normalize("NFKC", text)
    return next((sign for sign in normal if unicodedata.category(sign) == "Sc"), "")


def _currencies(cells: Cells) -> dict[str, int]:
    """Each currency sign in these cells, with the first row that has it."""
    signs = filter(currency_in, set("".join(cell for cell in cells.distinct() if isinstance(cell, str))))
    return {
        currency_in(sign): next(row for row, cell in cells.items() if sign in str(cell)) for sign in signs
    }


def refuse_other_currencies(sheet: Sheet, column: str) -> None:
    """Refuse a column of dollars in which a cell has another currency's sign."""
    cells = sheet.cells(column)
    if rows := [row for sign, row in _currencies(cells).items() if sign != "$"]:
        raise InputError(
            f"{sheet.place(min(rows))}: {column} is {quote(cells[min(rows)])}, but costs are in dollars. "
            f"Convert the column, or add --ignore {column}."
        )


def refuse_mixed_units(sheet: Sheet, column: str, values: Cells) -> None:
    """Refuse a column with two currencies, or with both 90% and 40. A share such as 0.4 fits with either."""
    cells = sheet.cells(column)
    if len(rows := sorted(_currencies(cells).values())) > 1:
        raise InputError(
            f"{sheet.place(rows[1])}: {column} is {quote(cells[rows[1]])}, but {quote(cells[rows[0]])} on "
            f"{sheet.row_word} {rows[0]}. Write all of the column in one currency."
        )
    marked = cells.where(lambda cell: isinstance(cell, str) and ("%" in cell or "％" in cell))
    bare = (number for number, value in values.items() if number not in marked and abs(value or 0) > 1)
    if marked and (number := next(bare, None)):
        raise InputError(
            f"{sheet.place(number)}: {column} is {quote(cells[number])}, but {quote(cells[min(marked)])} on "
            f"{sheet.row_word} {min(marked)}. Write all of the column with a percent sign, or none of it."
        )


def numeric_columns(
    sheet: Sheet, columns: Iterable[str], required: Collection[str] = (), counts: Collection[str] = ()
) -> dict[str, Cells]:
    """Read the columns that hold numbers or yes/no, each by row number.

    A column that is mostly numbers, or `required`, must be all numbers. `counts` are whole numbers,
    which settles what 1,234 means.
    """
    read = {}
    for column in columns:
        cells = sheet.cells(column)
        readings = cells.mapped(_reading)
        found = readings.distinct()
        if None in found:
            unread = readings.where(lambda reading: reading is None)
            if column in required or len(readings.where(lambda each: each and each != _BLANK)) >= len(unread):
                raise InputError(
                    f"{sheet.place(min(unread))}: {column} is {quote(cells[min(unread)])}, "
                    "which is neither a number nor yes/no."
                )
        elif any(reading != _BLANK for reading in found):
            # A cell that fits only one mark shows which the column uses.
            read[column] = readings, {each.point is None for each in found if each.count(None) == 1}
    in_file = set().union(*(commas for _, commas in read.values()))
    return {
        column: _settled(sheet, column, readings, commas or in_file, column in counts)
        for column, (readings, commas) in read.items()
    }


def _settled(sheet: Sheet, column: str, readings: Cells, commas: set[bool], is_count: bool) -> Cells:
    """Choose between the two readings of 1,234 or 1.234, by whether other cells have decimal `commas`."""

    def settle(reading: _Reading) -> float | None:
        point, comma = reading
        if point is None or comma is None or point == comma:
            return comma if point is None else point
        if len(commas) == 1:
            return comma if True in commas else point
        if is_count:
            return max(point, comma)
        # Read with a decimal point, 1.234 is the smaller of its two numbers, and 1,234 the larger.
        if abs(point) < abs(comma) and not commas and sheet.separator != ";":
            return point
        number = min(readings.where(lambda each: each == reading))
        raise InputError(
            f"{sheet.place(number)}: {column} is {quote(str(sheet.cells(column)[number]))}, which could be "
            f"{point:g} or {comma:g}. Write it without a thousands separator, or with other than three decimals."
        )

    return readings.mapped(settle)
