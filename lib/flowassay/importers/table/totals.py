"""Rows of a spreadsheet that sum up the others."""

import re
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
        for number in _totals(sheet, key, within) if key in sheet.columns else ():
            del sheet.rows[number]
            found.append(number)
    return sorted(found)


def _totals(sheet: Sheet, key: str, within: str) -> list[int]:
    groups: dict[str, list[int]] = {}
    for number, row in sheet.rows.items():
        groups.setdefault(cell_text(row.get(key)), []).append(number)
    texts = {number: map(cell_text, sheet.rows[number].values()) for number in groups.get("", ())}
    totals = [number for number, own in texts.items() if any(map(is_total, own))]
    suspects = [numbers for name, numbers in groups.items() if is_total(name)]
    if not 0 < len(suspects) < len(groups):
        return totals
    ordinary: Numbers = {}
    for number in sheet.rows.keys() - set(totals).union(*suspects):
        row = sheet.rows[number]
        for column, cell in row.items():
            if column not in _KEYS and (value := number_in(cell)) is not None:
                ordinary.setdefault(column, {}).setdefault(cell_text(row.get(within)), []).append(value)
    for numbers in suspects:
        rows = [sheet.rows[number] for number in numbers]
        lacks_a_key = any(name in sheet.columns and name not in row for row in rows for name in _KEYS)
        if lacks_a_key or _are_totals(rows, ordinary, within):
            totals += numbers
    return totals


def _are_totals(rows: list[dict[str, Any]], ordinary: Numbers, within: str) -> bool:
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
