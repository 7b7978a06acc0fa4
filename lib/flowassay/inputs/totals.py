"""Telling whether a spreadsheet's row or column sums up the others."""

import re
from collections.abc import Sequence
from statistics import fmean, median

from flowassay.inputs.cells import is_stray, number_in
from flowassay.inputs.sheets import Sheet, cell_text

_TOTAL = re.compile(
    r"((grand|sub|macro|micro|weighted|overall|row)\W*)?"
    r"(totals?|sum|average|avg|mean|median|overall|all|summary|count|min|max|accuracy|pass\Wrate"
    r"|std|std?\W*dev|standard\Wdeviation"
    r"|gesamt|summe|合计|总计|小计|平均值?)(\W+(score|cases|tasks|models|rows))?\W*(\(.*\))?"
    r"|(total|average|mean)( for| of|:| -) .+|.+ (total|average)"
)


def is_total(text: str) -> bool:
    """Tell whether a spreadsheet's row or column of this name may sum up the others."""
    return len(text) < 100 and bool(_TOTAL.fullmatch(text.casefold().replace("_", " ").strip("*= ")))


def sums_up(value: float, others: Sequence[float]) -> bool:
    """Tell whether the value is the others' sum, mean, median or percentage, to the decimals that it shows."""
    rounding = 0.51 / 10 ** len(f"{value:.6f}".rstrip("0").partition(".")[2])
    mean = fmean(others)
    return any(abs(value - figure) <= rounding for figure in (sum(others), mean, 100 * mean, median(others)))


def labelled_totals(sheet: Sheet) -> set[int]:
    """Find the rows whose only text is a word such as "Total", beside a new number that sums up its column."""
    suspects = set()
    for number, row in sheet.rows.items():
        if (texts := list(filter(is_stray, row.values()))) and all(
            is_total(cell_text(each)) for each in texts
        ):
            suspects.add(number)
    totals: set[int] = set()
    for column in sheet.columns if suspects else ():
        cells = sheet.cells(column)
        values = {number: value for number in cells if (value := number_in(cells[number])) is not None}
        others = [value for number, value in values.items() if number not in suspects]
        new = [number for number in suspects & values.keys() if values[number] not in others]
        totals.update(number for number in new if len(others) > 1 and sums_up(values[number], others))
    return totals
