"""Clustered intervals for any column of a table, by group."""

from collections.abc import Sequence

import pandas as pd

from flowassay.stats.intervals import Scale, mean_interval, ratio_interval


def means(
    table: pd.DataFrame, value: str, by: Sequence[str], scale: Scale | None = (0, 1), yes_no: bool = False
) -> pd.DataFrame:
    """Estimate the mean of the column `value` in each group of rows, with a 95% interval.

    The table needs a `cluster` column. `scale` is None for unbounded values, and `yes_no` says that they are
    rates of yes/no outcomes. The result has the columns `by`, and `mean`, `low`, `high` and `rows`.
    """
    by, rows = [by] if isinstance(by, str) else list(by), []
    for group, own in table.dropna(subset=value).groupby(by, sort=False):
        found = mean_interval(own[value], own["cluster"], len(own) if yes_no else None, scale)
        rows.append((*group, found.estimate, found.low, found.high, len(own)))
    return pd.DataFrame(rows, columns=[*by, "mean", "low", "high", "rows"])


def ratios(table: pd.DataFrame, above: str, below: str, by: Sequence[str]) -> pd.DataFrame:
    """Divide one column's total by another's in each group, as cost by successes, with a bootstrap interval.

    The table needs a `cluster` column. A group with an unknown value, or nothing to divide by, is left out.
    The result has the columns `by`, and `value`, `low` and `high`.
    """
    by, rows = [by] if isinstance(by, str) else list(by), []
    for group, own in table.groupby(by, sort=False):
        if own[[above, below]].notna().all(axis=None) and own[below].sum():
            found = ratio_interval(own[above], own[below], own["cluster"])
            rows.append((*group, found.estimate, found.low, found.high))
    return pd.DataFrame(rows, columns=[*by, "value", "low", "high"])
