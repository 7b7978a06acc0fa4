"""One metric's scores as a table of cases by arms, with what is missing and which cases the arms share."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flowassay.records import OUTAGE, UNMEASURED, Metric
from flowassay.stats.intervals import Doubt, Floats
from flowassay.stats.labels import Judged, corrected

# An arm with less than this share of the fullest arm's cases would leave too little to rank the others on.
FEWEST_CASES = 0.25
# So that arrays stay in the processor's cache, and memory does not grow with the number of pairs.
CELLS_IN_A_BLOCK = 100_000

Mask = NDArray[np.bool_]
Columns = NDArray[np.intp]


def rows_of(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Take one metric's rows."""
    own = scores["metric"] == metric.name
    return scores if own.all() else scores[own]


class Cells:
    """Where in a table of scores each metric's rows for each arm are."""

    def __init__(self, scores: pd.DataFrame) -> None:
        self._places = scores.groupby(["metric", "arm"]).indices

    def places(self, metric: Metric, arm: str) -> NDArray[np.intp]:
        return self._places.get((metric.name, arm), np.zeros(0, np.intp))


def is_unmeasured(scores: pd.DataFrame) -> pd.Series:
    """Mark the rows of answers in which no fault was found, but which no check could pass either."""
    return scores["value"].isna() & (scores["source"] == UNMEASURED)


def has_unmeasured(scores: pd.DataFrame, metrics: Iterable[Metric]) -> bool:
    """Tell whether any answer was not measured on one of these metrics."""
    return bool(scores["metric"][is_unmeasured(scores)].isin([each.name for each in metrics]).any())


def is_judged(scores: pd.DataFrame) -> pd.Series:
    """Mark the rows whose value people's labels correct."""
    if "lean" not in scores:
        return pd.Series(False, scores.index)
    return scores["lean"].notna() & scores["value"].notna() & (scores["source"] != OUTAGE)


def is_corrected(scores: pd.DataFrame, metric: Metric) -> bool:
    return bool((scores["metric"][is_judged(scores)] == metric.name).any())


def uncorrected(scores: pd.DataFrame) -> pd.DataFrame:
    """Leave out people's labels, so that a judge's scores count as they are."""
    return scores.drop(columns=["people", "lean"], errors="ignore")


def at_best(rows: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Give the best value to those of one metric's rows that were not measured.

    Only failures can be seen among such answers, so a mean that left the others out would be too low.
    """
    if rows["value"].notna().all() or not (unmeasured := is_unmeasured(rows)).any():
        return rows
    return rows.assign(
        value=rows["value"].mask(unmeasured, extremes(rows["value"], metric)[:: metric.sign][1])
    )


def applicable(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Take the metric's rows that have a value or ought to. An empty one is a missing answer.

    A metric does not apply to a case that was answered and has a value in no arm, unless it was not measured.
    """
    rows = rows_of(scores, metric)
    scored = rows["value"].notna()
    if scored.all():
        return rows
    scored |= is_unmeasured(rows)
    outage = rows["source"] == OUTAGE
    case = pd.factorize(rows["case"])[0]  # `isin` is slow with many texts.
    applies = np.isin(case, case[scored]) | ~np.isin(case, case[~outage])
    return rows[scored | (outage & applies)] if metric.is_occasional else rows[applies]


def extremes(values: pd.Series, metric: Metric) -> tuple[float, float]:
    """Give the least and most that a missing value could be: the ends of the scale, or else of what was seen."""
    return metric.scale or (float(values.min()), float(values.max()))


class Grid:
    """One metric as arrays with a row for each case and a column for each arm. An empty cell's mean is NaN.

    An answer that was not measured counts at its best in the `means`, and could be anything in `filled`.
    People's labels correct a judge's scores, so that an arm's `means` average to people's, and one case's says
    little. Where an arm's labels cannot do that, its `unchecked` answers could be anything too.
    """

    def __init__(self, scores: pd.DataFrame, metric: Metric) -> None:
        rows = applicable(scores, metric)
        unmeasured = np.isnan(rows["value"].to_numpy(float))
        if unmeasured.any():
            unmeasured, rows = is_unmeasured(rows).to_numpy(), at_best(rows, metric)
            if metric.is_occasional:
                kept = rows["value"].notna().to_numpy()
                unmeasured, rows = unmeasured[kept], rows[kept]
        (case, self.cases), (arm, arms) = pd.factorize(rows["case"]), pd.factorize(rows["arm"])
        self.metric, self.arms, self.shape = metric, list(arms), (len(self.cases), len(arms))
        self.least, self.most = extremes(rows["value"], metric)
        cell, values = arm * len(self.cases) + case, rows["value"].to_numpy(float)
        scored = ~np.isnan(values)
        cluster = pd.factorize(rows["cluster"])[0]
        self.counts = self._totals(cell[scored])
        self.judged: dict[int, Judged] = {}
        self._doubts: dict[int, Doubt] = {}
        unchecked = np.zeros(len(rows), bool)
        if "lean" in rows and is_judged(rows).any():
            values, unchecked = self._correct(rows, case, arm, cluster)
        self._cell, self._values, self._repeat = (
            cell[scored],
            values[scored],
            rows["repeat"].to_numpy()[scored],
        )
        self._sums = self._totals(self._cell, self._values)
        self.means = self._sums / np.where(self.counts, self.counts, np.nan)
        self.lost = self._totals(cell[~scored])
        if not metric.is_occasional:
            self.lost[self.counts + self.lost == 0] = 1
        self.unmeasured = self._totals(cell[unmeasured])
        self.unchecked, guessed = self._totals(cell[unchecked]), unmeasured | unchecked
        self._known_sums = self._sums - self._totals(cell[guessed], values[guessed])
        self.unknown = self.lost + self.unmeasured + self.unchecked
        self.planned = self.counts + self.lost > 0
        self.clusters = np.zeros(self.shape, int, order="F")
        self.clusters[case] = cluster[:, None]
        self.clusters[case, arm] = cluster

        cases = np.count_nonzero(self.counts - self.unmeasured, axis=0)
        self.ranked = cases >= FEWEST_CASES * cases.max(initial=1)
        self.shared = self._scored_by(np.flatnonzero(self.ranked).tolist())
        if metric.is_occasional:
            # Such a rate is mostly about the very thing that was not measured, so its best case is no estimate.
            self.ranked = (cases > 0) & ~self.unmeasured.any(axis=0)
        elif not self.shared.any():
            self.ranked[:] = False
        self.on_shared = self.ranked & (not metric.is_occasional)
        self._has_lost = np.count_nonzero(self.lost, axis=0) > 0
        self._has_guessed = np.count_nonzero(self.unmeasured + self.unchecked, axis=0) > 0
        self.is_certain = ~self._has_lost & ~self._has_guessed

    def _correct(
        self, rows: pd.DataFrame, case: NDArray[np.intp], arm: NDArray[np.intp], cluster: NDArray[np.intp]
    ) -> tuple[Floats, Mask]:
        """Give the rows' values as people's labels correct them, and mark those that are only a guess."""
        values, people, lean = (rows[name].to_numpy(float, copy=True) for name in ("value", "people", "lean"))
        ends = self.least, self.most = extremes(pd.concat([rows["value"], rows["people"]]), self.metric)
        judged, unchecked = is_judged(rows).to_numpy(), np.zeros(len(rows), bool)
        for column in np.unique(arm[judged]).tolist():
            own, repeats = np.flatnonzero(judged & (arm == column)), self.counts[:, column]
            shares = 1 / repeats[case[own]] / np.count_nonzero(repeats)
            answers = self.judged[column] = Judged(values[own], people[own], case[own], cluster[own], shares)
            if answers.problem:
                guess = np.clip(np.average(values[own] - lean[own], weights=shares), *ends)
                values[own], unchecked[own] = (
                    np.where(answers.labelled, people[own], guess),
                    ~answers.labelled,
                )
                continue
            values[own], doubt = corrected(answers, ends, self.metric.yes_no)
            if doubt:
                self._doubts[column] = doubt
        return values, unchecked

    def doubts(self, *arms: int) -> list[Doubt]:
        """What the means of these arms owe to resting on samples of labels."""
        return [self._doubts[arm] for arm in arms if arm in self._doubts]

    def _totals(self, cell: NDArray[np.intp], weights: Floats | None = None) -> NDArray:
        return np.bincount(cell, weights, self.shape[0] * self.shape[1]).reshape(self.shape, order="F")

    def _scored_by(self, arms: list[int]) -> Mask:
        return np.count_nonzero(self.counts[:, arms], axis=1) == len(arms)

    def cases_of(self, *arms: int) -> Mask:
        """The cases on which these arms are judged: those of every ranked arm, or else just their own."""
        if self.on_shared[list(arms)].all():
            return self.shared
        return self._scored_by(list(arms))

    def cases_of_pairs(self, a: Columns, b: Columns) -> Mask:
        """The `cases_of` each pair of arms, as a column."""
        cases = np.tile(self.shared, (len(a), 1)).T
        own = ~(self.on_shared[a] & self.on_shared[b])
        cases[:, own] = (self.counts[:, a[own]] > 0) & (self.counts[:, b[own]] > 0)
        return cases

    def in_blocks(self, columns: Columns) -> list[Columns]:
        """Split a list of arms or pairs into parts that are small enough to work on at once."""
        size = max(1, CELLS_IN_A_BLOCK // len(self.cases))
        return [columns[start : start + size] for start in range(0, len(columns), size)]

    def has_gaps(self, cases: Mask, arms: Columns) -> Mask:
        """Whether each arm, on its column of `cases`, is judged on less than all its answers to all cases."""
        is_partial = ~cases.all(axis=0) | self._has_lost[arms]
        return (is_partial & (not self.metric.is_occasional)) | self._has_guessed[arms]

    @cached_property
    def has_equal_repeats(self) -> bool:
        """Whether the arms that have a case have it equally often."""
        return bool(((self.counts == self.counts.max(axis=1, keepdims=True)) | (self.counts == 0)).all())

    @cached_property
    def clustered_like(self) -> Columns:
        """For each arm, the first one whose cases fall into the same clusters."""
        first: dict[bytes, int] = {}
        return np.array(
            [first.setdefault(own.tobytes(), arm) for arm, own in enumerate(self.clusters.T)], int
        )

    def filled(self, arms: int | Columns, value: float) -> Floats:
        """Each case's mean, if every answer of these arms that is missing or was not measured had this value."""
        answers = self.counts[:, arms] + self.lost[:, arms]
        return (self._known_sums[:, arms] + value * self.unknown[:, arms]) / np.where(
            answers, answers, np.nan
        )

    @cached_property
    def hopeful(self) -> Floats:
        """The `means`, with the answers that were not measured or are unchecked at their best."""
        best = (self.least, self.most)[self.metric.higher_is_better]
        sums = self._known_sums + best * (self.unmeasured + self.unchecked)
        return np.where(
            self.unchecked.any(axis=0), sums / np.where(self.counts, self.counts, np.nan), self.means
        )

    def mean(self, arm: int, cases: Mask) -> float:
        """The arm's mean on these cases. On a part of them, corrected values could take it off the scale."""
        mean = self.means[cases, arm].mean()
        return float(np.clip(mean, self.least, self.most) if arm in self._doubts else mean)

    def order(self) -> list[int]:
        """The ranked arms, best first."""
        arms = np.flatnonzero(self.ranked)
        means = self.means[:, arms].mean(axis=0, where=self.cases_of_pairs(arms, arms)) if len(arms) else arms
        return list(arms[np.argsort(-self.metric.sign * means.round(12), kind="stable")].tolist())

    @cached_property
    def _running_sums(self) -> tuple[Floats, NDArray[np.intp]]:
        order = np.lexsort((self._repeat, self._cell))
        sums = pd.Series(self._values[order]).groupby(self._cell[order]).cumsum().to_numpy()
        return sums, self.counts.ravel("F").cumsum().reshape(self.shape, order="F") - self.counts

    def first_repeats(self, arms: Columns, repeats: NDArray[np.intp]) -> Floats:
        """The mean of so many of each case's first repeats, with a column for each of these arms."""
        sums, starts = self._running_sums
        return sums[starts[:, arms] + repeats - 1] / np.where(repeats, repeats, np.nan)
