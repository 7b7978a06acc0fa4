"""Means with intervals, tiers, and slices by tag."""

from collections.abc import Iterable, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from flowassay.analysis.grid import Grid, at_best
from flowassay.analysis.pairs import Pair, comparisons
from flowassay.records import Metric
from flowassay.stats import ALPHA
from flowassay.stats.intervals import mean_interval
from flowassay.stats.paired import PairedTest, sign_flip_p


def measured(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Take the metric's rows that have a value."""
    return scores[(scores["metric"] == metric.name) & scores["value"].notna()]


def counted(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Take the metric's rows that count towards a mean. One that was not measured has the best value."""
    return at_best(scores[scores["metric"] == metric.name], metric).dropna(subset="value")


def case_means(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Average each arm's repeats of each case. The result has a row for each case and a column for each arm."""
    return counted(scores, metric).pivot_table("value", "case", "arm", "mean", sort=False)


def leaderboard(scores: pd.DataFrame, metrics: Iterable[Metric], alpha: float = ALPHA) -> pd.DataFrame:
    """Rank the arms on each metric, by their means over the cases that they share. A case counts once.

    The result has `arm`, `metric` and `mean`, best first, and the numbers of `cases`, `trials` and `clusters`.
    The interval from `low` to `high` is for all cases, so it widens for whatever missing answers could have been.
    An answer that was not measured counts at its best in the mean, and at any value in the interval.
    People's labels correct a judge's scores.
    An arm with too few cases to be ranked comes last, and has no mean.
    """
    rows = []
    for metric in metrics:
        grid = Grid(scores, metric)
        thin = np.flatnonzero(~grid.ranked & grid.counts.any(axis=0))
        rows += [_standing(grid, arm, alpha) for arm in [*grid.order(), *thin]]
    return pd.DataFrame(rows, columns=["arm", "metric", "mean", "low", "high", "cases", "trials", "clusters"])


def _standing(grid: Grid, arm: int, alpha: float) -> tuple[Any, ...]:
    metric, cases, clusters = grid.metric, grid.cases_of(arm), grid.clusters[:, arm]
    trials = int(grid.counts[cases, arm].sum())
    views = [(grid.means[cases, arm], clusters[cases], trials)]
    if grid.has_gaps(arm):
        planned = int(grid.counts[:, arm].sum() + grid.lost[:, arm].sum())
        own = grid.planned(arm)
        views += [(grid.filled(arm, value)[own], clusters[own], planned) for value in (grid.least, grid.most)]
    intervals = [
        mean_interval(means, labels, count if metric.yes_no else None, metric.scale, alpha, grid.doubts(arm))
        for means, labels, count in views
    ]
    mean = intervals[0].estimate if grid.ranked[arm] else nan
    low, high = min(each.low for each in intervals), max(each.high for each in intervals)
    if metric.scale and grid.doubts(arm):
        mean, low, high = np.clip([mean, low, high], *metric.scale).tolist()
    return grid.arms[arm], metric.name, mean, low, high, int(cases.sum()), trials, len(set(clusters[cases]))


def tiers(board: pd.DataFrame, tests: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Add a `tier` to one metric's rows of a `leaderboard`.

    A tier is the best arm left, and every arm not shown to be worse than it.
    `tests` holds its `comparisons` of all pairs. Tier 1 holds the arms that could be best.
    """
    real = tests[tests["real"] & (tests["metric"] == metric.name)]
    beats = {
        (b, a) if metric.sign * difference > 0 else (a, b)
        for a, b, difference in zip(real["arm_a"], real["arm_b"], real["difference"], strict=True)
    }
    board = board[board["metric"] == metric.name]
    tier: dict[str, int] = {}
    left = list(board["arm"][board["mean"].notna()])
    while left:
        number = max(tier.values(), default=0) + 1
        tier |= {arm: number for arm in left if (left[0], arm) not in beats}
        left = [arm for arm in left if arm not in tier]
    return board.assign(tier=board["arm"].map(tier))


def by_tag(scores: pd.DataFrame, metrics: Sequence[Metric], tags: pd.DataFrame) -> pd.DataFrame:
    """Make a leaderboard for each value of each tag. Slices are exploratory.

    `tags` has a row for each case and a column for each tag. The result has the columns of `leaderboard`, and
    `tag` and `level`.
    """
    boards = [
        leaderboard(part, [metric]).assign(tag=tag, level=level)
        for metric in metrics
        for tag in tags
        for level, part in _parts(scores[scores["metric"] == metric.name], tags[tag])
    ]
    return pd.concat(boards or [leaderboard(scores, []).assign(tag="", level="")], ignore_index=True)


def tiers_by_tag(
    scores: pd.DataFrame,
    metric: Metric,
    levels: pd.Series,
    planned: Sequence[Pair] = (),
    alpha: float = ALPHA,
    test: PairedTest = sign_flip_p,
) -> pd.DataFrame:
    """Rank the arms in tiers within each of the cases' `levels`, which share one chance `alpha` of a false lead.

    The result has the columns of `tiers`, and `level` and `rank`, which tied arms share.
    """
    parts, boards = _parts(scores, levels), []
    for level, part in parts or [("", scores[:0])]:
        tests = comparisons(part, [metric], None, planned, alpha / max(1, len(parts)), test)
        board = tiers(leaderboard(part, [metric]), tests, metric).dropna(subset="mean")
        rank = board["mean"].astype(float).round(12).rank(method="min", ascending=not metric.higher_is_better)
        boards.append(board.assign(level=level, rank=rank))
    return pd.concat(boards, ignore_index=True)


def _parts(scores: pd.DataFrame, levels: pd.Series) -> list[tuple[str, pd.DataFrame]]:
    return list(scores.groupby(levels.reindex(scores["case"]).array, observed=True))
