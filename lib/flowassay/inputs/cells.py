"""Numbers and yes/no values in a sheet's columns, however they are spelt."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from flowassay.errors import InputError, quote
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
    "✘",
    "falsch",
    "faux",
    "falso",
    "nein",
    "non",
}
MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "not recorded"}

_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_PLAIN = str.maketrans({"−": "-", **dict.fromkeys("$€£¥")})


def _readings(cell: Any) -> dict[str, float | None]:
    """What the cell would mean under each decimal mark that it fits."""
    if isinstance(cell, (int, float)):
        return dict.fromkeys(_SPELLINGS, float(cell))
    text = str(cell).strip()
    return _text_readings(text) if len(text) < 200 else {}


@lru_cache(maxsize=2**17)
def _text_readings(cell: str) -> dict[str, float | None]:
    text = unicodedata.normalize("NFKC", cell).casefold().translate(_PLAIN).strip()
    if text in YES or text in NO or text in MISSING:
        return dict.fromkeys(_SPELLINGS, None if text in MISSING else float(text in YES))
    digits = text.removesuffix("%").strip()
    readings: dict[str, float | None] = {}
    for mark, spelling in _SPELLINGS.items():
        if len(digits) < 100 and spelling.fullmatch(digits):
            number = float(re.sub(rf"[^\de{mark}+-]", "", digits).replace(mark, "."))
            if math.isfinite(number):
                readings[mark] = number / 100 if text.endswith("%") else number
    return readings


def number_in(value: Any) -> float | None:
    """Read one value as a number, with the point as its decimal mark where both would fit."""
    readings = _readings(value)
    return readings.get(".", readings.get(","))


def is_filled(cell: Any) -> bool:
    """Tell whether a cell holds more than a mark for a missing value."""
    return cell is not None and str(cell).strip().casefold() not in MISSING


def are_verdicts(cells: Iterable[Any]) -> bool:
    """Tell whether the cells say "pass" and "fail". Passing is then better, even under the name `toxicity`."""
    return all(str(cell).strip().casefold() in VERDICTS or not is_filled(cell) for cell in cells)


def _texts(cells: Mapping[int, Any]) -> dict[int, str]:
    return {number: str(cell) for number, cell in cells.items() if not isinstance(cell, int | float)}


def strays(cells: Mapping[int, Any]) -> list[int]:
    """List the rows whose cell is not a number, yes/no or a mark for a missing value."""
    texts = _texts(cells)
    unread = {text for text in set(texts.values()) if not _readings(text)}
    return [number for number, text in texts.items() if text in unread]


def currency_in(text: str) -> str:
    """Find the first currency sign in the text, if it has one."""
    normal = unicodedata.normalize("NFKC", text)
    return next((sign for sign in normal if unicodedata.category(sign) == "Sc"), "")


def _currencies(cells: Mapping[int, Any]) -> dict[str, int]:
    """Each currency sign in these cells, with the first row that has it."""
    signs = filter(currency_in, set("".join(map(str, cells.values()))))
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


def refuse_mixed_units(sheet: Sheet, column: str, values: Mapping[int, float | None]) -> None:
    """Refuse a column with two currencies, or with both 90% and 40. A share such as 0.4 fits with either."""
    cells = sheet.cells(column)
    if len(rows := sorted(_currencies(cells).values())) > 1:
        raise InputError(
            f"{sheet.place(rows[1])}: {column} is {quote(cells[rows[1]])}, but {quote(cells[rows[0]])} on "
            f"{sheet.row_word} {rows[0]}. Write all of the column in one currency."
        )
    marked = {number for number, cell in cells.items() if isinstance(cell, str) and re.search("[%％]", cell)}
    bare = (number for number, value in values.items() if number not in marked and abs(value or 0) > 1)
    if marked and (number := next(bare, None)):
        raise InputError(
            f"{sheet.place(number)}: {column} is {quote(cells[number])}, but {quote(cells[min(marked)])} on "
            f"{sheet.row_word} {min(marked)}. Write all of the column with a percent sign, or none of it."
        )


def numeric_columns(
    sheet: Sheet, columns: Iterable[str], required: Collection[str] = (), counts: Collection[str] = ()
) -> dict[str, dict[int, float | None]]:
    """Read the columns that hold numbers or yes/no, each by row number.

    A column that is mostly numbers, or `required`, must be all numbers. `counts` are whole numbers,
    which settles what 1,234 means.
    """
    texts, read = {}, {}
    for column in columns:
        cells = sheet.cells(column)
        # Each spelling is read once. A number that the file holds as a number needs no reading.
        texts[column] = _texts(cells)
        readings = {text: _readings(text) for text in dict.fromkeys(texts[column].values())}
        unread = [number for number, text in texts[column].items() if not readings[text]]
        blank = {text for text, reading in readings.items() if None in reading.values()}
        numbers = len(cells) - len(unread) - sum(text in blank for text in texts[column].values())
        if unread and (column in required or numbers >= len(unread)):
            raise InputError(
                f"{sheet.place(unread[0])}: {column} is {quote(cells[unread[0]])}, "
                "which is neither a number nor yes/no."
            )
        if numbers and not unread:
            read[column] = cells, readings
    marks = {
        column: {next(iter(each)) for each in readings.values() if len(each) == 1}
        for column, (_, readings) in read.items()
    }
    in_file = set().union(*marks.values())
    values = {}
    for column, (cells, readings) in read.items():
        first_row = {text: number for number, text in reversed(texts[column].items())}
        settled = {
            text: _settle(sheet, first_row[text], column, reading, marks[column] or in_file, column in counts)
            for text, reading in readings.items()
        }
        values[column] = {
            number: float(cell) if isinstance(cell, int | float) else settled[str(cell)]
            for number, cell in cells.items()
        }
    return values


def _settle(
    sheet: Sheet, number: int, column: str, reading: dict[str, float | None], marks: set[str], count: bool
) -> float | None:
    """Choose between the two readings of 1,234 or 1.234, by the marks that other cells use."""
    values = set(reading.values())
    if len(values) == 1:
        return values.pop()
    if len(marks) == 1:
        return reading[next(iter(marks))]
    if count:
        return max(value or 0 for value in values)
    cell = str(sheet.rows[number][column])
    if "." in cell and not marks and sheet.separator != ";":
        return reading["."]
    raise InputError(
        f"{sheet.place(number)}: {column} is {quote(cell)}, which could be {reading['.']:g} or "
        f"{reading[',']:g}. Write it without a thousands separator, or with other than three decimals."
    )
