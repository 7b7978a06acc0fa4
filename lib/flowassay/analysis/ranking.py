"""Means with intervals, tiers, and slices by tag."""

from collections.abc import Iterable, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from flowassay.analysis.grid import Columns, Grid, at_best, rows_of
from flowassay.analysis.pairs import Pair, comparisons, verdicts
from flowassay.analysis.stopped import is_raced, stopped_leaderboard
from flowassay.records import Metric
from flowassay.stats import ALPHA
from flowassay.stats.clusters import Clusters
from flowassay.stats.intervals import mean_bounds
from flowassay.stats.paired import PairedTest, sign_flip_p

BOARD = ["arm", "metric", "mean", "low", "high", "cases", "trials", "clusters"]


def measured(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Take the metric's rows that have a value."""
    return scores[(scores["metric"] == metric.name) & scores["value"].notna()]


def counted(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Take the metric's rows that count towards a mean. One that was not measured has the best value."""
    return at_best(rows_of(scores, metric), metric).dropna(subset="value")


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
    In a raced run each arm has its mean at its last `look`, and the intervals allow for the stopping.
    """
    if is_raced(scores):
        return stopped_leaderboard(scores, metrics, alpha)
    return pd.DataFrame(
        [row for metric in metrics for row in _standings(Grid(scores, metric), alpha)], columns=BOARD
    )


def _standings(grid: Grid, alpha: float = ALPHA) -> list[tuple[Any, ...]]:
    order = [*grid.order(), *np.flatnonzero(~grid.ranked & grid.counts.any(axis=0)).tolist()]
    # Arms are worked out together if they have the same clusters, and rest on no labels of their own.
    groups: dict[tuple[int, int], list[int]] = {}
    for arm in order:
        groups.setdefault((grid.clustered_like[arm], arm if grid.doubts(arm) else -1), []).append(arm)
    rows = {}
    for alike in groups.values():
        for arms in grid.in_blocks(np.array(alike)):
            for arm, figures in zip(arms, zip(*_figures(grid, arms, alpha), strict=True), strict=True):
                rows[arm] = grid.arms[arm], grid.metric.name, *figures
    return [rows[arm] for arm in order]


def _figures(grid: Grid, arms: Columns, alpha: float) -> list[list[Any]]:
    metric, cases, doubts = grid.metric, grid.cases_of_pairs(arms, arms), grid.doubts(arms[0])
    clusters, trials = Clusters(grid.clusters[:, arms[0]]), grid.counts[:, arms].sum(axis=0, where=cases)
    sums, sizes = clusters.sums(grid.means[:, arms], cases)
    low, high = mean_bounds(sums, sizes, trials if metric.yes_no else None, metric.scale, alpha, doubts)
    if (gaps := grid.has_gaps(cases, arms)).any():
        own = arms[gaps]
        planned = (grid.counts[:, own] + grid.lost[:, own]).sum(axis=0) if metric.yes_no else None
        for value in (grid.least, grid.most):
            filled = clusters.sums(grid.filled(own, value), grid.planned[:, own])
            least, most = mean_bounds(*filled, planned, metric.scale, alpha, doubts)
            low[gaps], high[gaps] = np.minimum(low[gaps], least), np.maximum(high[gaps], most)
    mean = np.where(grid.ranked[arms], sums.sum(axis=0) / sizes.sum(axis=0), nan)
    if metric.scale and doubts:
        mean, low, high = np.clip([mean, low, high], *metric.scale)
    if metric.is_spending:
        low = np.maximum(low, 0)
    counts = cases.sum(axis=0), trials, np.count_nonzero(sizes, axis=0)
    return [each.tolist() for each in (mean, low, high, *counts)]


def tiered_leaderboard(
    scores: pd.DataFrame,
    metric: Metric,
    planned: Sequence[Pair] = (),
    alpha: float = ALPHA,
    test: PairedTest = sign_flip_p,
) -> pd.DataFrame:
    """Give one metric's `leaderboard` with its `tiers`, whose tests are at the level `alpha`."""
    if is_raced(scores):
        return tiers(leaderboard(scores, [metric]), comparisons(scores, [metric], alpha=alpha), metric)
    grid = Grid(scores, metric)
    return tiers(pd.DataFrame(_standings(grid), columns=BOARD), verdicts(grid, planned, alpha, test), metric)


def tiers(board: pd.DataFrame, tests: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Add a `tier` to one metric's rows of a `leaderboard`.

    A tier is the best arm left, and every arm not shown to be worse than it.
    `tests` holds its `comparisons` of all pairs. Tier 1 holds the arms that could be best.
    """
    real = tests[tests["real"] & (tests["metric"] == metric.name)]
    beats = {
        (b, a) if metric.sign * difference > 0 else (a, b)
        for a, b, difference in real[["arm_a", "arm_b", "difference"]].to_numpy()
    }
    board = board[board["metric"] == metric.name]
    tier: dict[str, int] = {}
    left = list(board["arm"][board["mean"].notna()])
    while left:
        number = max(tier.values(), default=0) + 1
        # In a race, an arm may have left for one that was overtaken later.
        ahead = left if is_raced(board) else left[:1]
        unbeaten = [arm for arm in left if not any((other, arm) in beats for other in ahead)]
        tier |= dict.fromkeys(unbeaten or left, number)
        left = [arm for arm in left if arm not in tier]
    board = board.assign(tier=board["arm"].map(tier))
    return board.sort_values("tier", kind="stable") if is_raced(board) else board


def by_tag(scores: pd.DataFrame, metrics: Sequence[Metric], tags: pd.DataFrame) -> pd.DataFrame:
    """Make a leaderboard for each value of each tag. Slices are exploratory.

    `tags` has a row for each case and a column for each tag. The result has the columns of `leaderboard`, and
    `tag` and `level`.
    """
    boards, labels = [], []
    for metric in metrics:
        rows = rows_of(scores, metric)
        for tag in tags:
            for level, part in _parts(rows, tags[tag]):
                boards.append(board := leaderboard(part, [metric]))
                labels += [(tag, level)] * len(board)
    table = pd.concat(boards or [leaderboard(scores, [])], ignore_index=True)
    return table.join(pd.DataFrame(labels, columns=["tag", "level"]))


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
    shares = levels.reindex(scores["case"].unique()).nunique()
    boards = []
    for level, part in _parts(rows_of(scores, metric), levels) or [("", scores[:0])]:
        board = tiered_leaderboard(part, metric, planned, alpha / max(1, shares), test).dropna(subset="mean")
        means = board["mean"].astype(float).round(12)
        if is_raced(board):  # Only means on the same cases can be ranked.
            means = means.where(board["look"] == board["look"][board["tier"] == 1].max())
        rank = means.rank(method="min", ascending=not metric.higher_is_better, na_option="bottom")
        board = board.assign(level=level, rank=rank)
        boards.append(board.sort_values(["tier", "rank"], kind="stable") if is_raced(board) else board)
    return pd.concat(boards, ignore_index=True)


def _parts(scores: pd.DataFrame, levels: pd.Series) -> list[tuple[str, pd.DataFrame]]:
    codes, cases = pd.factorize(scores["case"])
    return list(scores.groupby(levels.reindex(cases).array.take(codes), observed=True))
