"""Numbers and lists as a reader wants them."""

from collections.abc import Iterable

import pandas as pd

from flowassay.kind import Metric

NOT_RECORDED = "not recorded"


def number(value: float) -> str:
    if pd.isna(value):
        return NOT_RECORDED
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def percent(value: float) -> str:
    return NOT_RECORDED if pd.isna(value) else f"{value:.1%}"


def amount(value: float, metric: Metric) -> str:
    if metric.top == 1:
        return percent(value)
    return f"{value:.1f}" if metric.top and pd.notna(value) else number(value)


def signed(value: float, metric: Metric) -> str:
    """A difference. For a rate it is in percentage points."""
    if pd.isna(value):
        return NOT_RECORDED
    size = f"{abs(value) * 100 / metric.top:.1f}" if metric.top else number(abs(value))
    return size if not size.strip("0.") else f"{'−' if value < 0 else '+'}{size}"


def points(value: float, metric: Metric) -> str:
    return signed(abs(value), metric).lstrip("+") + " points" * bool(metric.top)


def p_value(value: float) -> str:
    if pd.isna(value):
        return NOT_RECORDED
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def p_is(value: float) -> str:
    return f"p = {p_value(value)}".replace("= <", "<")


def count(how_many: int, noun: str) -> str:
    return f"{int(how_many):,} {noun}{'s' * (int(how_many) != 1)}"


def listing(names: Iterable[str], last: str = "and") -> str:
    *first, final = list(names) or ["none"]
    return f"{', '.join(first)} {last} {final}" if first else final
