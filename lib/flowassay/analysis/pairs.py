"""Paired comparisons. A pair has one verdict, and the interval and p-value beside it agree with it."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from math import inf, isinf, nan, sqrt

import numpy as np
import pandas as pd

from flowassay.analysis.grid import Grid, at_best, is_corrected, uncorrected
from flowassay.records import Metric
from flowassay.stats import ALPHA
from flowassay.stats.clusters import joined
from flowassay.stats.corrections import holm_factors, leader_factors
from flowassay.stats.intervals import Floats, Interval, cluster_sums, difference_interval, labelled_difference
from flowassay.stats.paired import PairedTest, least_p, least_shift, sign_flip_p

Pair = tuple[str, str]

EFFECT = {
    **dict.fromkeys(["difference", "low", "high", "p", "p_holm"], float),
    "real": bool,
    "min_p": float,
    **dict.fromkeys(["cases", "dropped", "clusters", "differing"], int),
    **dict.fromkeys(["family", "spread", "alpha"], float),
}


class Paired:
    """The paired test of arm b against arm a, which are columns of the grid."""

    def __init__(self, grid: Grid, a: int, b: int, test: PairedTest) -> None:
        self.grid, self.a, self.b = grid, a, b
        self.cases = cases = grid.cases_of(a, b)
        self.clusters = joined(grid.clusters[:, a], grid.clusters[:, b])
        self.p = nan
        if not cases.any():
            return
        differences = [grid.means[cases, b] - grid.means[cases, a]]
        if not np.array_equal(grid.counts[cases, a], grid.counts[cases, b]):
            # A mean of many repeats less a mean of few is lopsided even between equal arms, which the test
            # would take for a difference. So it must also show with as many repeats on each side.
            repeats = np.minimum(grid.counts[cases, a], grid.counts[cases, b])
            differences.append(grid.first_repeats(b, cases, repeats) - grid.first_repeats(a, cases, repeats))
        self.views = [cluster_sums(each, self.clusters[cases]) for each in differences]
        self.difference = float(differences[0].mean())
        weakest = max((sums for sums, _ in self.views), key=test) if len(self.views) > 1 else self.views[0][0]
        self.differing = int(np.count_nonzero(np.abs(weakest) > 1e-12))
        self.views += self._if_outages_hid_failures()
        agree = all(sums.sum() * self.difference > 0 for sums, _ in self.views)
        self.p = max(float(test(sums)) for sums, _ in self.views) if agree else 1.0
        self.p = max([self.p, *(p for _, p in self._by_labels(self.views, ALPHA))])

    def _by_labels(self, views: list[tuple[Floats, Floats]], alpha: float) -> list[tuple[Interval, float]]:
        """The test takes each cluster for evidence, so a corrected lead must also stand on the labelled ones."""
        doubts = self.grid.doubts(self.a, self.b)
        return [labelled_difference(sums, sizes, doubts, alpha) for sums, sizes in views if doubts]

    def _if_outages_hid_failures(self) -> list[tuple[Floats, Floats]]:
        """Time-outs and errors fall on answers that were going badly, so a lead must also stand if its own were.

        It must stand, too, if the other arm's unchecked answers were at their best.
        """
        grid = self.grid
        ahead, behind = (self.b, self.a) if grid.metric.sign * self.difference > 0 else (self.a, self.b)
        cases = (grid.counts[:, behind] > 0) & grid.planned(ahead)
        if not grid.unknown[cases, ahead].any() and not grid.unchecked[cases, behind].any():
            return []
        lead = grid.filled(ahead, grid.least if grid.metric.higher_is_better else grid.most) - grid.hopeful(
            behind
        )
        return [cluster_sums(lead[cases] if ahead == self.b else -lead[cases], self.clusters[cases])]

    def effect(self, family: float, alpha: float) -> dict[str, float]:
        """The columns of EFFECT, with the p-value and the interval both corrected by the factor `family`."""
        cases = int(self.cases.sum())
        dropped = int(self.grid.counts[:, [self.a, self.b]].any(axis=1).sum()) - cases
        if not cases:
            return {"real": False, "cases": 0, "dropped": dropped, "clusters": 0, "differing": 0}
        real = self.p * family < alpha
        low, high = self._agreeing(*self._bounds(alpha / family), real, alpha / family)
        sums, sizes = self.views[0]
        residuals = sums - sums.sum() / cases * sizes
        return {
            "difference": self.difference,
            "low": low,
            "high": high,
            "p": self.p,
            "p_holm": min(1, self.p * family),
            "real": real,
            "min_p": least_p(self.differing),
            "cases": cases,
            "dropped": dropped,
            "clusters": len(sums),
            "differing": self.differing,
            "family": family,
            "alpha": alpha,
            "spread": sqrt(residuals @ residuals / cases),
        }

    def _bounds(self, alpha: float) -> tuple[float, float]:
        """The interval, wide enough for whatever the missing answers would have been."""
        grid, views = self.grid, list(self.views)
        if grid.has_gaps(self.a, self.b):
            cases = grid.planned(self.a, self.b)
            for of_a, of_b in ((grid.least, grid.most), (grid.most, grid.least)):
                differences = grid.filled(self.b, of_b) - grid.filled(self.a, of_a)
                views.append(cluster_sums(differences[cases], self.clusters[cases]))
        intervals = [difference_interval(sums, sizes, self._unseen(sums), alpha) for sums, sizes in views]
        intervals += [interval for interval, _ in self._by_labels(views, alpha)]
        return min(each.low for each in intervals), max(each.high for each in intervals)

    def _unseen(self, sums: Floats) -> float:
        """How large a difference the sample may have missed.

        It could be the whole range where few clusters differ. It is also large where scores crowd the top of
        their scale, since an outright failure is then rare and far below them.
        """
        grid, metric = self.grid, self.grid.metric
        width = grid.most - grid.least
        if metric.yes_no:
            return width
        sparse = width / sqrt(1 + (np.count_nonzero(np.abs(sums) > 1e-12) / 5) ** 3)
        levels = grid.means[self.cases][:, [self.a, self.b]].mean(axis=0)
        if not metric.scale:
            return sparse
        above_the_middle = max(0, (metric.sign * (2 * levels - grid.most - grid.least)).max())
        return max(sparse, float(above_the_middle**2 / width))

    def _agreeing(self, low: float, high: float, real: bool, alpha: float) -> tuple[float, float]:
        """The approximate interval gives way where it and the exact test disagree about zero."""
        if not real:
            low, high = min(low, 0), max(high, 0)
        elif low <= 0 <= high:
            shifts = [least_shift(sums, sizes, alpha) for sums, sizes in self.views]
            shifts += [end for each, _ in self._by_labels(self.views, alpha) for end in (each.low, each.high)]
            nearest = min(shifts, key=abs)
            if self.grid.has_gaps(self.a, self.b):
                # On the cases that were left out, the arms may be level.
                nearest *= float(self.cases.mean())
            low, high = (nearest, high) if nearest > 0 else (low, nearest)
        width = self.grid.most - self.grid.least if self.grid.metric.scale else inf
        low, high = max(low, -width), min(high, width)
        return nan if isinf(low) else low, nan if isinf(high) else high


def _table(rows: Iterable[dict[str, object]], labels: Sequence[str]) -> pd.DataFrame:
    """A table of rows that each hold some `labels` and a `Paired.effect`."""
    return pd.DataFrame(rows, columns=[*labels, *EFFECT]).astype(EFFECT)


def comparisons(
    scores: pd.DataFrame,
    metrics: Iterable[Metric],
    pairs: Sequence[Pair] | None = None,
    planned: Sequence[Pair] = (),
    alpha: float = ALPHA,
    test: PairedTest = sign_flip_p,
) -> pd.DataFrame:
    """Test the differences between arms, corrected for the number of pairs within each metric.

    `test` gives a two-sided p-value for an array of each cluster's difference. A verdict does not depend on which
    `pairs` are asked for: the `planned` pairs are one family, the leader's another, and any other pair is judged
    among all.

    The result has a row for each `metric` and each of the pairs, or of all, as `arm_a` and `arm_b`. `difference`
    is b less a. `real`, `p_holm`, `low` and `high` agree at the level `alpha`, and `p` is the pair's value before
    it was multiplied by `family`. Of the `clusters`, so many are `differing`, which allows no p under `min_p`.
    `cases` were compared and `dropped` were not, and `spread` is a case's standard deviation.
    """
    rows: list[dict[str, object]] = []
    for metric in metrics:
        grid = Grid(scores, metric)
        columns = {arm: column for column, arm in enumerate(grid.arms) if grid.counts[:, column].any()}
        wanted = _present(combinations(columns, 2) if pairs is None else pairs, columns)
        tests, families = _tested(grid, wanted, _present(planned, columns), list(columns.values()), test)
        for a, b in wanted:
            labels = {"metric": metric.name, "arm_a": grid.arms[a], "arm_b": grid.arms[b]}
            key = frozenset((a, b))
            rows.append({**labels, **tests[key].effect(families[key], alpha)})
    return _table(rows, ["metric", "arm_a", "arm_b"])


def _present(pairs: Iterable[Pair], columns: dict[str, int]) -> list[tuple[int, int]]:
    return [(columns[a], columns[b]) for a, b in pairs if a in columns and b in columns]


def _tested(
    grid: Grid,
    wanted: list[tuple[int, int]],
    planned: list[tuple[int, int]],
    arms: list[int],
    test: PairedTest,
) -> tuple[dict[frozenset[int], Paired], dict[frozenset[int], float]]:
    """Each pair's test, facing the way that it is wanted, and its factor. A later family overrules an earlier."""
    families = [(planned, holm_factors)]
    if not set(map(frozenset, wanted)) <= set(map(frozenset, planned)):
        order = grid.order()
        leaders = [(order[0], arm) for arm in order[1:]]
        families = [(list(combinations(arms, 2)), holm_factors), (leaders, leader_factors), *families]
    facing = {frozenset(pair): pair for family, _ in [*families, (wanted, None)] for pair in family}
    tests = {key: Paired(grid, *pair, test) for key, pair in facing.items()}
    factors: dict[frozenset[int], float] = {}
    for family, factors_of in families:
        keys = [frozenset(pair) for pair in family]
        factors |= zip(keys, factors_of([tests[key].p for key in keys]).tolist(), strict=True)
    return tests, factors


def changes(
    before: pd.DataFrame,
    after: pd.DataFrame,
    metrics: Iterable[Metric],
    pairs: Sequence[Pair],
    alpha: float = ALPHA,
) -> pd.DataFrame:
    """Test how arms changed from one table of scores to another, with Holm's correction over all the rows.

    In each pair, arm_a is an arm of `before` and arm_b one of `after`. The result has the columns of
    `comparisons`, and the two means on the cases that they share as `old` and `new`. A row is `corrected` by
    people's labels only if both arms have enough of them, and otherwise compares the judge's own scores.
    """
    rows, tests = [], []
    for metric in metrics:
        for a, b in pairs:
            old = before[(before["arm"] == a) & (before["metric"] == metric.name)].dropna(subset="value")
            new = after[(after["arm"] == b) & after["case"].isin(old["case"])]
            grid = Grid(both := pd.concat([old.assign(arm="old"), new.assign(arm="new")]), metric)
            if grid.judged and (len(grid.judged) < 2 or grid.unchecked.any()):
                grid = Grid(uncorrected(both), metric)
            if len(grid.arms) == 2 and (paired := Paired(grid, 0, 1, sign_flip_p)).cases.any():
                labels = {"metric": metric.name, "arm_a": a, "arm_b": b, "corrected": bool(grid.judged)}
                rows.append(
                    labels | {name: grid.mean(arm, paired.cases) for arm, name in enumerate(grid.arms)}
                )
                tests.append(paired)
    for row, paired, family in zip(rows, tests, holm_factors([each.p for each in tests]), strict=True):
        row |= paired.effect(family, alpha)
    return _table(rows, ["metric", "arm_a", "arm_b", "old", "new", "corrected"])


def pick(tests: pd.DataFrame, pairs: Iterable[Pair]) -> pd.DataFrame:
    """Take the rows of a table of `comparisons` for these pairs, each turned to read as its second less its first."""
    turned = tests.assign(
        arm_a=tests["arm_b"],
        arm_b=tests["arm_a"],
        difference=0 - tests["difference"],
        low=0 - tests["high"],
        high=0 - tests["low"],
    )
    metrics = tests[["metric"]].drop_duplicates()
    wanted = metrics.merge(pd.DataFrame(list(pairs), columns=["arm_a", "arm_b"], dtype="str"), "cross")
    return wanted.merge(pd.concat([tests, turned]).astype(wanted.dtypes))[tests.columns]


def paired_levels(scores: pd.DataFrame, metric: Metric, pair: Pair) -> dict[str, float]:
    """Give the two arms' means over the cases on which they are compared."""
    grid = Grid(scores, metric)
    columns = [grid.arms.index(arm) for arm in pair]
    return {grid.arms[arm]: grid.mean(arm, grid.cases_of(*columns)) for arm in columns}


def paired_means(scores: pd.DataFrame, metric: Metric, pair: Pair) -> pd.DataFrame:
    """Give the two arms' means, with a row for each case on which they are compared. A judge's are its own."""
    grid = Grid(uncorrected(scores), metric)
    columns = [grid.arms.index(arm) for arm in pair]
    means = pd.DataFrame(grid.means[:, columns], pd.Index(grid.cases, name="case"), list(pair))
    return means[grid.cases_of(*columns)]


def two_by_two(
    scores: pd.DataFrame, metric: Metric, pairs: Sequence[Pair], pooled: bool = False
) -> pd.DataFrame:
    """Count the cases that both arms pass, that only one does, and that neither does.

    A case passes if all its repeats do. With `pooled`, each repeat is counted in place of each case. The result
    has `metric`, `arm_a`, `arm_b`, `both`, `only_a`, `only_b` and `neither`. It is empty for a metric that
    people's labels correct, as the counts would be the judge's.
    """
    if is_corrected(scores, metric):
        pairs = []
    rows = at_best(scores[scores["metric"] == metric.name], metric).dropna(subset="value")
    table = rows.pivot_table("value", ["case", "repeat"] if pooled else ["case"], "arm", "min")
    passed = {arm: column.to_numpy() for arm, column in table.items()}
    cells = [
        (
            metric.name,
            a,
            b,
            *(int(((passed[a] == x) & (passed[b] == y)).sum()) for x in (1, 0) for y in (1, 0)),
        )
        for a, b in pairs
        if a in passed and b in passed
    ]
    return pd.DataFrame(cells, columns=["metric", "arm_a", "arm_b", "both", "only_a", "only_b", "neither"])
