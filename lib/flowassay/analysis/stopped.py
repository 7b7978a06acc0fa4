"""Means and paired tests of arms that a race has stopped. They hold at whichever look each arm was stopped.

So they do not ask why it was, and serve any metric, bar or margin. Whatever is missing counts against each claim.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations
from math import comb, inf, nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from flowassay.analysis.grid import Grid, rows_of
from flowassay.records import Metric
from flowassay.stats.clusters import joined
from flowassay.stats.intervals import cluster_sums, labelled_difference, mean_interval
from flowassay.stats.paired import least_p
from flowassay.stats.sequential import LeastMean


def is_raced(scores: pd.DataFrame) -> bool:
    return "look" in scores


def looked_at(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows of a raced run that lie past their arm's last look."""
    return rows.dropna(subset="look") if is_raced(rows) else rows


def last_looks(scores: pd.DataFrame) -> pd.Series:
    """Give each arm's last look, as a share of the study's cases. It is 0 for an arm that has had none."""
    return scores.groupby("arm", sort=False, observed=True)["look"].max().fillna(0)


def at_shared_look(scores: pd.DataFrame, arms: tuple[str, ...]) -> pd.DataFrame:
    """Take the rows on which a race compares these arms. Any other run's scores stay whole."""
    if not is_raced(scores):
        return scores
    scores = scores[scores["arm"].isin(arms)]
    looks = last_looks(scores)
    return _at_look(scores, looks, looks.reindex(arms, fill_value=0).min())


def _at_look(scores: pd.DataFrame, looks: pd.Series, look: float) -> pd.DataFrame:
    kept = scores["look"].to_numpy() <= look
    if (looks < look).any():
        kept &= scores["arm"].isin(looks.index[looks >= look]).to_numpy()
    return scores if kept.all() else scores[kept]


class _Look:
    """One metric at a look: the `grid` of the arms that reached it, and the columns of those that `stopped` there.

    An arm or a pair is judged on all the cases that it has, whatever a third arm lacks.
    """

    def __init__(self, rows: pd.DataFrame, metric: Metric, looks: pd.Series, share: float) -> None:
        self.share, self.grid = share, Grid(_at_look(rows, looks, share), metric)
        self.grid.on_shared[:] = False
        self.factor, self.heaviest = rows["looks_factor"].max(), rows["largest_cluster"].max()
        self.scored = np.flatnonzero(self.grid.counts.any(axis=0)).tolist()
        self.fullest = max(self.scored, key=lambda arm: np.count_nonzero(self.grid.counts[:, arm]), default=0)
        self.stopped = [arm for arm in self.scored if looks[self.grid.arms[arm]] == share]

    def merit(self, arm: int) -> float:
        """The arm's mean, with more as better, less what it gains by lacking cases that the fullest arm has."""
        grid = self.grid
        cases = grid.cases_of(arm)
        mean, both = grid.mean(arm, cases), grid.cases_of(arm, self.fullest)
        if both.any() and not grid.metric.is_occasional:
            mean -= grid.mean(self.fullest, both) - grid.mean(self.fullest, grid.cases_of(self.fullest))
        return round(grid.metric.sign * mean, 12)

    def standing(self, arm: int, alpha: float) -> dict[str, Any]:
        grid, alpha = self.grid, alpha / self.factor
        cases, planned, clusters = grid.cases_of(arm), grid.planned[:, arm], grid.clusters[:, arm]
        low, high = (
            sign
            * LeastMean(
                *cluster_sums(sign * grid.filled(arm, end)[planned], clusters[planned]),
                sign * end,
                self.heaviest,
            ).bound(alpha / 2)
            for sign, end in ((1, grid.least), (-1, grid.most))
        )
        scale, doubts = grid.metric.scale, grid.doubts(arm)
        if doubts or not scale:
            # The ends of what was seen bound no mean, and a sample of labels has its own error.
            least = 0 if grid.metric.is_spending else -inf
            usual = mean_interval(grid.means[cases, arm], clusters[cases], None, scale, alpha, doubts)
            low, high = np.clip(
                [np.minimum(low, usual.low), np.maximum(high, usual.high)], *(scale or (least, inf))
            )
        return {
            "arm": grid.arms[arm],
            "metric": grid.metric.name,
            "mean": grid.mean(arm, cases) if grid.ranked[arm] else nan,
            "low": low + 0.0,
            "high": high + 0.0,
            "cases": int(cases.sum()),
            "trials": int(grid.counts[cases, arm].sum()),
            "clusters": len(set(clusters[cases])),
            "look": self.share,
        }


def _looks(scores: pd.DataFrame, metric: Metric) -> Iterator[_Look]:
    """Each look at which some arm stopped, earliest first."""
    rows = rows_of(scores, metric)
    looks = last_looks(rows)
    return (_Look(rows, metric, looks, share) for share in sorted(set(looks) - {0}))


def stopped_leaderboard(scores: pd.DataFrame, metrics: Iterable[Metric], alpha: float) -> pd.DataFrame:
    """Give the `leaderboard` of a raced run. Each arm has its mean at its own last `look`.

    Means on different cases do not compare, so an arm's place goes by how far it was behind at that look.
    """
    columns = ["arm", "metric", "mean", "low", "high", "cases", "trials", "clusters", "look"]
    return pd.DataFrame([row for each in metrics for row in _standings(scores, each, alpha)], columns=columns)


def _standings(scores: pd.DataFrame, metric: Metric, alpha: float) -> list[dict[str, Any]]:
    placed = []
    for look in _looks(scores, metric):
        merits = {arm: look.merit(arm) for arm in look.scored if look.grid.ranked[arm]}
        further = max((merits[arm] for arm in merits if arm not in look.stopped), default=inf)
        for arm in look.stopped:
            behind = max(merits.values()) - merits[arm] if arm in merits else inf
            # An arm that is only level with one that went further comes after it.
            placed.append(
                ((behind, merits.get(arm, -inf) <= further, -look.share), look.standing(arm, alpha))
            )
    return [row for _, row in sorted(placed, key=lambda each: each[0])]


class _Pair:
    """The test of arm b against arm a at the last look that both reached. `p` allows for all the looks."""

    def __init__(self, look: _Look, a: int, b: int) -> None:
        self.look, grid = look, look.grid
        self.names = grid.arms[a], grid.arms[b]
        cases, planned = grid.cases_of(a, b), grid.planned[:, a] & grid.planned[:, b]
        self.cases = int(cases.sum())
        self.dropped = int(grid.counts[:, [a, b]].any(axis=1).sum()) - self.cases
        self.p, self.loser = nan, ""
        if not self.cases:
            return
        clusters, self.doubts = joined(grid.clusters[:, a], grid.clusters[:, b]), grid.doubts(a, b)
        self.sums, self.sizes = cluster_sums(grid.means[cases, b] - grid.means[cases, a], clusters[cases])
        self.difference = float(self.sums.sum() / self.cases)
        # What b has over a at the least, and then what a has over b.
        self.leads = [
            cluster_sums(
                (grid.filled(ahead, grid.least) - grid.filled(behind, grid.most))[planned], clusters[planned]
            )
            for ahead, behind in ((b, a), (a, b))
        ]
        self.least = [LeastMean(*lead, grid.least - grid.most, look.heaviest) for lead in self.leads]
        side = int(self.difference < 0)
        p = 2 * self.least[side].p(0) if self.difference else 1
        if self.doubts:
            p = max(p, labelled_difference(*self.leads[side], self.doubts)[1])
        self.p = min(1, p * look.factor)
        self.loser = self.names[grid.metric.sign * self.difference < 0]

    def effect(self, family: float, alpha: float) -> dict[str, Any]:
        """The row of `comparisons`, with the p-value and the interval both corrected by the factor `family`."""
        row = {"arm_a": self.names[0], "arm_b": self.names[1], "cases": self.cases, "dropped": self.dropped}
        row |= {"look": self.look.share, "looks_factor": self.look.factor}
        if not self.cases:
            return row | {"real": False, "clusters": 0, "differing": 0}
        level = alpha / family / self.look.factor
        ends = [each.bound(level / 2) for each in self.least]
        if self.doubts:
            by_labels = [labelled_difference(*lead, self.doubts, level)[0].low for lead in self.leads]
            grid = self.look.grid
            ends = np.maximum(np.minimum(ends, by_labels), grid.least - grid.most).tolist()
        differing = int(np.count_nonzero(np.abs(self.sums) > 1e-12))
        residuals = self.sums - self.difference * self.sizes
        return row | {
            "difference": self.difference,
            "low": min(ends[0], self.difference),
            "high": max(0 - ends[1], self.difference),
            "p": self.p,
            "p_holm": min(1, self.p * family),
            "real": self.p * family < alpha,
            "min_p": min(1, least_p(differing) * self.look.factor),
            "clusters": len(self.sums),
            "differing": differing,
            "family": family,
            "spread": sqrt(residuals @ residuals / self.cases),
            "alpha": alpha,
        }


def stopped_effects(scores: pd.DataFrame, metric: Metric, alpha: float) -> list[dict[str, Any]]:
    """Give one metric's rows of `comparisons`, for all pairs in the order of the arms."""
    position = {arm: place for place, arm in enumerate(scores["arm"].unique())}
    pairs: dict[tuple[str, str], _Pair] = {}
    arms: list[str] = []
    for look in _looks(scores, metric):
        names = look.grid.arms
        arms += [names[arm] for arm in sorted(look.stopped, key=look.merit)]
        for a, b in combinations(sorted(look.scored, key=lambda arm: position[names[arm]]), 2):
            if a in look.stopped or b in look.stopped:
                pairs[names[a], names[b]] = _Pair(look, a, b)
    families = _families(pairs, arms, alpha)
    return [
        {"metric": metric.name, **pairs[key].effect(families[key], alpha)}
        for key in sorted(pairs, key=lambda key: (position[key[0]], position[key[1]]))
    ]


def _families(
    pairs: dict[tuple[str, str], _Pair], arms: list[str], alpha: float
) -> dict[tuple[str, str], int]:
    """Give each pair the number of pairs that were left when the first of its arms was beaten.

    This is the model confidence set again. The `arms` go in the order in which they stopped, worst first, so that
    no later case changes what an earlier look has shown.
    """
    families, left = dict[tuple[str, str], int](), dict(pairs)
    while left:
        family = comb(len(arms), 2)
        families |= dict.fromkeys(left, family)
        beaten = {pair.loser for pair in left.values() if pair.p * family < alpha}
        if not beaten:
            break
        first = min(beaten, key=arms.index)
        arms = [arm for arm in arms if arm != first]
        left = {key: pair for key, pair in left.items() if first not in key}
    return families
