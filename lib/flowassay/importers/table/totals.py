"""Rows of a spreadsheet that sum up the others."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from flowassay.inputs.cells import number_in
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.inputs.totals import is_total, sums_up

_KEYS = ("case", "arm", "repeat")
_UNLIKELY_CASE = re.compile(r"\W*(grand |sub)?(totals?|average|avg|overall|合计|总计|小计|平均值?)\W*", re.I)

# The ordinary rows' numbers, by column and then by the group that a total would sum up.
Numbers = dict[str, dict[str, list[float]]]


def take_totals(sheet: Sheet) -> list[int]:
    """Remove the rows of totals and averages, over an arm's cases or a case's arms, and return their numbers."""
    found = []
    for key, within in (("case", "arm"), ("arm", "case")):
        found += (numbers := _totals(sheet, key, within) if key in sheet.columns else [])
        sheet.drop(numbers)
    return sorted(found)


def _totals(sheet: Sheet, key: str, within: str) -> list[int]:
    names = sheet.cells(key).mapped(cell_text)
    unnamed = [number for number in sheet.numbers if not names.codes[number]]
    totals = [number for number in unnamed if any(map(is_total, map(cell_text, sheet.row(number).values())))]
    suspects: dict[str, list[int]] = {}
    for number, name in names.where(is_total).items():
        suspects.setdefault(name, []).append(number)
    if not 0 < len(suspects) < len({*names.distinct()}) + bool(unnamed):
        return totals
    ordinary: Numbers = {}
    others, groups = set(totals).union(*suspects.values()), sheet.texts(within)
    for column in (column for column in sheet.columns if column not in _KEYS):
        for number, value in enumerate(sheet.cells(column).mapped(number_in).by_row()):
            if value is not None and number not in others:
                ordinary.setdefault(column, {}).setdefault(groups[number] or "", []).append(value)
    for numbers in suspects.values():
        rows = [sheet.row(number) for number in numbers]
        lacks_a_key = any(name in sheet.columns and name not in row for row in rows for name in _KEYS)
        if lacks_a_key or _are_totals(rows, ordinary, within):
            totals += numbers
    return totals


def _are_totals(rows: Sequence[Mapping[str, Any]], ordinary: Numbers, within: str) -> bool:
    """Tell totals from a case that is called "sum", whose values are like any other's and do not add up."""
    like_a_case = False
    for column, groups in ordinary.items():
        values = [value for row in rows if (value := number_in(row.get(column))) is not None]
        if len(values) < len(rows):
            continue
        seen = {value for group in groups.values() for value in group}
        pairs = list(zip(values, (groups.get(cell_text(row.get(within))) for row in rows), strict=True))
        add_up = all(group and sums_up(value, group) for value, group in pairs)
        are_new = not seen.issuperset(values)
        breaks_yes_no = within == "arm" and seen <= {0, 1} and not {*values} <= {0, 1}
        if (add_up and are_new) or breaks_yes_no:
            return True
        # Any value of a yes/no column is some rounded mean, so only an exact one counts against it.
        exact = all(group and value in (sum(group), fmean(group)) for value, group in pairs)
        like_a_case = like_a_case or not (exact or are_new)
    name = cell_text(rows[0].get("case"))
    return within == "arm" and not like_a_case and bool(_UNLIKELY_CASE.fullmatch(name))
