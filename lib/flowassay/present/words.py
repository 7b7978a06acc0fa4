"""Numbers and lists as a reader wants them."""

from collections.abc import Iterable, Sequence
from math import ceil

import pandas as pd

from flowassay.records import Metric
from flowassay.stats import ALPHA

NOT_RECORDED = "not recorded"
RATE = Metric("rate")
MOST_NAMED = 8


def number(value: float) -> str:
    """Write a number with three significant digits, or all of its whole part."""
    if pd.isna(value):
        return NOT_RECORDED
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def percent(value: float) -> str:
    """Write a share as a percentage."""
    return NOT_RECORDED if pd.isna(value) else f"{value:.1%}"


def rounded(value: float) -> int:
    """Round a rough size up to two digits."""
    step = 10 ** max(0, len(str(int(value))) - 2)
    return ceil(value / step) * step


def amount(value: float, metric: Metric) -> str:
    """Write a value of a metric."""
    if metric.maximum == 1:
        return percent(value)
    return f"{value:.1f}" if metric.maximum == 100 and pd.notna(value) else number(value)


def signed(value: float, metric: Metric) -> str:
    """Write a difference, in percentage points for a rate. One that is not zero never reads as zero."""
    if pd.isna(value):
        return NOT_RECORDED
    size = abs(value) * 100 if metric.maximum == 1 else abs(value)
    if size < 1e-9:
        return "0.0" if metric.maximum in (1, 100) else "0"
    text = f"{size:.1f}" if metric.maximum in (1, 100) and size >= 0.05 else number(size)
    return f"{'−' if value < 0 else '+'}{text}"


def points(value: float, metric: Metric) -> str:
    """Write the size of a difference, with its unit."""
    size = signed(abs(value), metric).lstrip("+")
    return f"{size} points" if metric.maximum else size


def p_value(value: float) -> str:
    """Write a p-value with three decimals."""
    if pd.isna(value):
        return NOT_RECORDED
    # Rounding must not carry a value across the line.
    shown = min(value, ALPHA - 0.001) if value < ALPHA else value
    return "< 0.001" if value < 0.001 else f"{shown:.3f}"


def p_is(value: float) -> str:
    """Write a p-value as in "p = 0.125" or "p < 0.001"."""
    return f"p = {p_value(value)}".replace("= <", "<")


def count(how_many: int, noun: str) -> str:
    """Write a number with its noun, as in "1 case" and "1,200 cases"."""
    return f"1 {noun}" if how_many == 1 else f"{int(how_many):,} {noun}s"


def listing(names: Iterable[str], last: str = "and") -> str:
    """Join names as in "a, b and c", with the word `last` before the final one."""
    *first, final = list(names) or ["none"]
    return f"{', '.join(first)} {last} {final}" if first else final


def some_arms(names: Sequence[str]) -> str:
    """Join arms as in "a, b or c", and of many name the first and count the rest."""
    if len(names) > MOST_NAMED + 1:
        names = [*names[:MOST_NAMED], count(len(names) - MOST_NAMED, "other arm")]
    return listing(names, "or")


def printable(text: str) -> str:
    """Drop the characters that would command a terminal."""
    return "".join(each for each in text if each.isprintable() or each == "\n")
