"""Means with intervals, paired comparisons, and tiers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from flowassay.kind import Metric
from flowassay.results import Results
from flowassay.stats import ALPHA
from flowassay.stats.intervals import cluster_sums, difference_interval, mean_interval
from flowassay.stats.paired import holm, mcnemar_p, sign_flip

Pair = tuple[str, str]

EFFECT = ["difference", "low", "high", "p", "min_p", "cases", "dropped", "clusters", "differing"]
_LEVEL_ORDER = {"easy": 0, "medium": 1, "hard": 2}
_MOST_LEVELS = 12


def measured(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    return scores[(scores["metric"] == metric.name) & scores["value"].notna()]


def case_means(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """A row for each (cluster, case) and a column for each arm."""
    return measured(scores, metric).pivot_table("value", ["cluster", "case"], "arm", "mean", sort=False)


def leaderboard(scores: pd.DataFrame, metrics: Iterable[Metric]) -> pd.DataFrame:
    """Best first. Each case counts once, however many of its repeats were answered."""
    rows: list[dict[str, Any]] = []
    for metric in metrics:
        board = []
        cases = (
            measured(scores, metric)
            .groupby(["arm", "cluster", "case"], sort=False)["value"]
            .agg(["mean", "size"])
        )
        for code in pd.unique(cases.index.codes[0]):
            arm, own = cases.index.levels[0][code], cases.index.codes[0] == code
            means, clusters = cases["mean"].to_numpy()[own], cases.index.codes[1][own]
            trials = int(cases["size"].to_numpy()[own].sum())
            interval = mean_interval(means, clusters, trials, metric.top)
            board.append(
                {"arm": arm, "metric": metric.name, "mean": interval.estimate, "low": interval.low}
                | {
                    "high": interval.high,
                    "cases": len(means),
                    "trials": trials,
                    "clusters": len(set(clusters)),
                }
            )
        rows += sorted(board, key=lambda row: round(row["mean"], 12), reverse=metric.higher_is_better)
    return pd.DataFrame(rows, columns=["arm", "metric", "mean", "low", "high", "cases", "trials", "clusters"])


def paired_effect(first: pd.Series, second: pd.Series, metric: Metric) -> dict[str, float]:
    """Second minus first, on the cases that both have. Both are columns of one `case_means` table."""
    before, after = first.to_numpy(), second.to_numpy()
    shared = ~np.isnan(after - before)
    differences, clusters = (after - before)[shared], first.index.codes[0][shared]
    dropped = int((np.isnan(before) != np.isnan(after)).sum())
    if not len(differences):
        return {"cases": 0, "dropped": dropped, "clusters": 0, "differing": 0}
    sums, _ = cluster_sums(differences, clusters)
    interval, test = difference_interval(differences, clusters, metric.top), sign_flip(sums)
    values = [interval.estimate, interval.low, interval.high, test.p, test.min_p]
    return dict(zip(EFFECT, [*values, len(differences), dropped, len(sums), test.differing], strict=True))


def planned_pairs(results: Results) -> list[Pair]:
    return list(results.study.compare or combinations(results.arms, 2))


def comparisons(scores: pd.DataFrame, metrics: Iterable[Metric], pairs: Sequence[Pair]) -> pd.DataFrame:
    """The sign-flip test of each pair, with Holm's correction within each metric."""
    rows = [
        {"metric": metric.name, "arm_a": a, "arm_b": b, **paired_effect(means[a], means[b], metric)}
        for metric in metrics
        for means in [dict(case_means(scores, metric).items()) if pairs else {}]
        for a, b in pairs
        if a in means and b in means
    ]
    table = pd.DataFrame(rows, columns=["metric", "arm_a", "arm_b", *EFFECT]).astype({"p": float})
    table.insert(7, "p_holm", table.groupby("metric")["p"].transform(holm))
    return table


def tiers(results: Results, metric: Metric, scores: pd.DataFrame | None = None) -> pd.DataFrame:
    """The leaderboard with a tier: the best arm left, and every arm not shown to be worse than it.

    A pair that the study planned to compare is judged among the planned ones, any other among all pairs.
    """
    scores = results.scores if scores is None else scores
    board = leaderboard(scores, [metric])
    ranked = list(combinations(board["arm"], 2))
    planned = [pair for pair in ranked if {pair, pair[::-1]} & set(results.study.compare)]
    tests = pd.concat([comparisons(scores, [metric], pairs) for pairs in (planned, ranked)])
    tests = tests.drop_duplicates(["arm_a", "arm_b"])
    worse = tests["difference"] < 0 if metric.higher_is_better else tests["difference"] > 0
    beaten = tests[(tests["p_holm"] < ALPHA) & worse].groupby("arm_a")["arm_b"].agg(set)
    tier: dict[str, int] = {}
    left = list(board["arm"])
    while left:
        number = max(tier.values(), default=0) + 1
        tier |= {arm: number for arm in left if arm not in beaten.get(left[0], ())}
        left = [arm for arm in left if arm not in tier]
    return board.assign(tier=board["arm"].map(tier))


def mcnemar_tables(
    scores: pd.DataFrame, metric: Metric, pairs: Sequence[Pair], pooled: bool = False
) -> pd.DataFrame:
    """2×2 counts by case, where a case passes if all its repeats do. `pooled` counts repeats, and overstates."""
    index = ["case", "repeat"] if pooled else ["case"]
    table = measured(scores, metric).pivot_table("value", index, "arm", "min")
    passed = {arm: column.to_numpy() for arm, column in table.items()}
    rows = []
    for a, b in pairs:
        if a in passed and b in passed:
            cells = [int(((passed[a] == x) & (passed[b] == y)).sum()) for x in (1, 0) for y in (1, 0)]
            rows.append((metric.name, a, b, *cells, mcnemar_p(cells[1], cells[2])))
    return pd.DataFrame(
        rows, columns=["metric", "arm_a", "arm_b", "both", "only_a", "only_b", "neither", "p"]
    )


def slicing_tags(results: Results) -> list[str]:
    """The tags with few enough values to slice by, scenario and difficulty first."""
    usable = [tag for tag in results.tags if 2 <= results.tags[tag].nunique() <= _MOST_LEVELS]
    return sorted(usable, key=lambda tag: (tag != "scenario", tag != "difficulty"))


def slices(
    results: Results, tag: str, scores: pd.DataFrame | None = None
) -> Iterator[tuple[str, pd.DataFrame]]:
    scores = results.scores if scores is None else scores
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
