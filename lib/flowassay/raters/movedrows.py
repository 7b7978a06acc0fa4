"""Noticing that a filled sheet's rows have come apart from their codes, as when only some columns were sorted."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.cells import number_in
from flowassay.inputs.sheets import Sheet, cell_text, unescaped

_LONGEST_DATE = 40


def refuse_moved(
    sheet: Sheet, rows: Mapping[str, int], items: Collection[str], written: Callable[[str], Mapping[str, str]]
) -> None:
    """Refuse a row that shows what was `written` for another of the `items`. `rows` has each code's row.

    A text that is nobody's was changed by the rater or the spreadsheet, and tells nothing.
    """
    written = cache(written)

    @cache
    def owners(column: str) -> dict[str | float, str]:
        return {_gist(written(item)[column]): item for item in items if column in written(item)}

    @cache
    def present(column: str) -> set[str | float]:
        return set(map(_gist, sheet.cells(column).values()))

    for item, number in rows.items():
        for column, own in written(item).items():
            cell = sheet.rows[number].get(column)
            if cell is None or _gist(cell) == _gist(own) or _gist(cell) not in owners(column):
                continue
            # "5 March" may be retyped as another answer's "2024-03-05", but then it is so on every row.
            if _gist(own) in present(column) or not _may_be_retyped(own):
                raise InputError(
                    f"{sheet.place(number)}: under {quote(sheet.headings[column])} is {quote(cell, 60)}, which "
                    f"belongs to another item than {item}. This happens when only some columns are sorted or "
                    "pasted. Undo that, or copy the entries to the right rows of a newly exported sheet."
                )


def _gist(cell: Any) -> str | float:
    """Keep what survives a spreadsheet, which changes spacing, guards formulas and respells numbers."""
    text = unescaped(cell_text(cell)).lstrip("'")
    return re.sub(r"[\s\x00-\x1f]+", "", text) if (number := number_in(text)) is None else number


def _may_be_retyped(text: str) -> bool:
    """Tell whether a spreadsheet may take the text for a formula, a number or a date."""
    text = text.strip()
    return text.startswith("=") or (len(text) <= _LONGEST_DATE and any(map(str.isdigit, text)))
