"""Means with intervals, tiers, and slices by tag."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from flowassay.analysis.grid import Grid
from flowassay.analysis.pairs import Pair, comparisons
from flowassay.records import Metric
from flowassay.runs.results import Results
from flowassay.stats import ALPHA
from flowassay.stats.intervals import mean_interval

_LEVEL_ORDER = {"easy": 0, "medium": 1, "hard": 2}
_MOST_LEVELS = 12


def measured(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    return scores[(scores["metric"] == metric.name) & scores["value"].notna()]


def case_means(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Each arm's mean on each case, with a row for each case and a column for each arm."""
    return measured(scores, metric).pivot_table("value", "case", "arm", "mean", sort=False)


def leaderboard(scores: pd.DataFrame, metrics: Iterable[Metric], alpha: float = ALPHA) -> pd.DataFrame:
    """Each arm's mean over the cases that the arms share, best first. A case counts once, whatever its repeats.

    The interval from `low` to `high` is for all cases, so it widens for whatever missing answers could have
    been. An arm with too few cases to be ranked comes last, and has no mean.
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
        views += [(grid.filled(arm, value), clusters, planned) for value in (grid.least, grid.most)]
    intervals = [
        mean_interval(means, labels, count if metric.yes_no else None, metric.scale, alpha)
        for means, labels, count in views
    ]
    mean = intervals[0].estimate if grid.ranked[arm] else nan
    low, high = min(each.low for each in intervals), max(each.high for each in intervals)
    return grid.arms[arm], metric.name, mean, low, high, int(cases.sum()), trials, len(set(clusters[cases]))


def with_tiers(board: pd.DataFrame, tests: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Add a `tier` to one metric's leaderboard: the best arm left, and every arm not shown to be worse than it.

    `tests` are the metric's `comparisons` of all pairs. Tier 1 holds the arms that could be best.
    """
    real = tests[tests["real"]]
    beats = {
        (b, a) if metric.sign * difference > 0 else (a, b)
        for a, b, difference in zip(real["arm_a"], real["arm_b"], real["difference"], strict=True)
    }
    tier: dict[str, int] = {}
    left = list(board["arm"][board["mean"].notna()])
    while left:
        number = max(tier.values(), default=0) + 1
        tier |= {arm: number for arm in left if (left[0], arm) not in beats}
        left = [arm for arm in left if arm not in tier]
    return board.assign(tier=board["arm"].map(tier))


def planned_pairs(results: Results) -> list[Pair]:
    return list(results.study.compare or combinations(results.arms, 2))


def verdicts(
    results: Results, metrics: Iterable[Metric], pairs: Sequence[Pair] | None = None
) -> pd.DataFrame:
    """The run's `comparisons` of these pairs, or of all."""
    return _verdicts(results, tuple(metrics), None if pairs is None else tuple(pairs)).copy()


@lru_cache(maxsize=16)
def _verdicts(results: Results, metrics: tuple[Metric, ...], pairs: tuple[Pair, ...] | None) -> pd.DataFrame:
    return comparisons(results.scores, metrics, pairs, results.study.compare)


def tiers(results: Results, metric: Metric) -> pd.DataFrame:
    """The run's leaderboard on one metric, with tiers."""
    return with_tiers(leaderboard(results.scores, [metric]), verdicts(results, [metric]), metric)


def tiers_by_tag(results: Results, metric: Metric, tag: str) -> pd.DataFrame:
    """A leaderboard with tiers for each `level` of the tag. The levels share one 5% chance of a false lead."""
    parts = list(slices(results, tag)) or [("", results.scores[:0])]
    boards = []
    for level, scores in parts:
        tests = comparisons(scores, [metric], None, results.study.compare, ALPHA / len(parts))
        boards.append(with_tiers(leaderboard(scores, [metric]), tests, metric).assign(level=level))
    return pd.concat(boards, ignore_index=True).dropna(subset="mean")


def slicing_tags(results: Results) -> list[str]:
    """The tags with few enough values to slice by, scenario and difficulty first."""
    usable = [tag for tag in results.tags if 2 <= results.tags[tag].nunique() <= _MOST_LEVELS]
    return sorted(usable, key=lambda tag: (tag != "scenario", tag != "difficulty"))


def slices(
    results: Results, tag: str, scores: pd.DataFrame | None = None
) -> Iterator[tuple[str, pd.DataFrame]]:
    scores = results.scores if scores is None else scores
    if tag not in results.tags:
        return
    levels = scores["case"].map(results.tags[tag])
    for level in sorted(
        levels.dropna().unique(), key=lambda level: (_LEVEL_ORDER.get(level.lower(), 3), level)
    ):
        yield level, scores[levels == level]


def by_tag(results: Results, metric: Metric, tag: str, scores: pd.DataFrame | None = None) -> pd.DataFrame:
    """A leaderboard for each value of the tag. Slices are exploratory."""
    parts = list(slices(results, tag, scores)) or [("", results.scores[:0])]
    return pd.concat(
        [leaderboard(part, [metric]).assign(tag=tag, level=level) for level, part in parts], ignore_index=True
    )
