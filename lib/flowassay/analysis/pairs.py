"""Paired comparisons. A pair has one verdict, and the interval and p-value beside it agree with it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from flowassay.analysis.differences import Paired
from flowassay.analysis.grid import Cells, Columns, Grid, at_best, is_corrected, rows_of, uncorrected
from flowassay.analysis.stopped import at_shared_look, is_raced, looked_at, stopped_effects
from flowassay.records import Metric
from flowassay.stats import ALPHA
from flowassay.stats.corrections import holm_factors, leader_factors
from flowassay.stats.intervals import Floats
from flowassay.stats.paired import PairedTest, sign_flip_p

Pair = tuple[str, str]

EFFECT = {
    **dict.fromkeys(["difference", "low", "high", "p", "p_holm"], float),
    "real": bool,
    "min_p": float,
    **dict.fromkeys(["cases", "dropped", "clusters", "differing"], int),
    **dict.fromkeys(["family", "spread", "alpha"], float),
}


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
    A raced run has a test and families of its own, which allow for the stopping. Its pairs are compared up to
    a `look`, and their `p` and `min_p` have been multiplied by the `looks_factor`.
    """
    columns, parts = ["metric", "arm_a", "arm_b", *EFFECT], []
    if is_raced(scores):
        columns += ["look", "looks_factor"]
        found = [row for metric in metrics for row in stopped_effects(scores, metric, alpha)]
        table = (
            pd.DataFrame(found, columns=columns) if found else pd.DataFrame(columns=columns).astype(EFFECT)
        )
        return table if pairs is None else pick(table, pairs)
    for metric in metrics:
        tests, families, wanted = _tested(Grid(scores, metric), pairs, planned, test)
        if len(wanted):
            parts.append(
                pd.DataFrame(_labels(tests, wanted) | tests.effects(wanted, families, alpha))[columns]
            )
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns).astype(EFFECT)


def verdicts(grid: Grid, planned: Sequence[Pair], alpha: float, test: PairedTest) -> pd.DataFrame:
    """Give the `comparisons` of all pairs as far as `difference` and `real`, which spares their intervals."""
    tests, families, wanted = _tested(grid, None, planned, test)
    found = {"difference": tests.difference[wanted], "real": tests.is_real(families, alpha)[wanted]}
    return pd.DataFrame(_labels(tests, wanted) | found)


def _labels(tests: Paired, pairs: Columns) -> dict[str, Any]:
    names = np.array(tests.grid.arms, object)
    return {"metric": tests.grid.metric.name, "arm_a": names[tests.a[pairs]], "arm_b": names[tests.b[pairs]]}


def _present(pairs: Iterable[Pair], columns: dict[str, int]) -> list[tuple[int, int]]:
    return [(columns[a], columns[b]) for a, b in pairs if a in columns and b in columns]


def _tested(
    grid: Grid, pairs: Sequence[Pair] | None, planned: Sequence[Pair], test: PairedTest
) -> tuple[Paired, Floats, Columns]:
    """The tests that these pairs' verdicts need, their factors, and which of them the pairs are.

    A test faces the way that it is wanted. A later family overrules an earlier.
    """
    columns = {arm: column for column, arm in enumerate(grid.arms) if grid.counts[:, column].any()}
    every = list(combinations(columns.values(), 2))
    wanted = every if pairs is None else _present(pairs, columns)
    families = [(_present(planned, columns), holm_factors)]
    if not set(map(frozenset, wanted)) <= set(map(frozenset, families[0][0])):
        order = grid.order()
        leaders = [(order[0], arm) for arm in order[1:]]
        families = [(every, holm_factors), (leaders, leader_factors), *families]
    facing = {frozenset(pair): pair for family, _ in [*families, (wanted, None)] for pair in family}
    numbers = {key: number for number, key in enumerate(facing)}

    def numbered(some: list[tuple[int, int]]) -> Columns:
        return np.array([numbers[frozenset(pair)] for pair in some], int)

    a, b = np.array(list(facing.values()), int).reshape(-1, 2).T
    tests, factors = Paired(grid, a, b, test), np.full(len(facing), np.nan)
    for family, factors_of in families:
        members = numbered(family)
        factors[members] = factors_of(tests.p[members])
    return tests, factors, numbered(wanted)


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
    rows, tests, only = [], [], np.array([0])
    olds, news = Cells(before := before.dropna(subset="value")), Cells(after)
    runs = pd.concat([before.assign(arm=0), after.assign(arm=1)], ignore_index=True)
    # Rows of numbers are far quicker to pick out than rows of text.
    runs = runs.filter(["arm", "repeat", "value", "people", "lean"]).assign(
        **{name: pd.factorize(runs[name])[0] for name in ("case", "cluster")},
        **{name: pd.Categorical(runs[name]) for name in ("metric", "source")},
    )
    case = runs["case"].to_numpy()
    for metric in metrics:
        for a, b in pairs:
            old, new = olds.places(metric, a), news.places(metric, b) + len(before)
            grid = Grid(both := runs.take(np.append(old, new[np.isin(case[new], case[old])])), metric)
            if grid.judged and (len(grid.judged) < 2 or grid.unchecked.any()):
                grid = Grid(uncorrected(both), metric)
            if len(grid.arms) == 2 and (cases := grid.cases_of(0, 1)).any():
                labels = {"metric": metric.name, "arm_a": a, "arm_b": b, "corrected": bool(grid.judged)}
                rows.append(labels | {"old": grid.mean(0, cases), "new": grid.mean(1, cases)})
                tests.append(Paired(grid, only, only + 1, sign_flip_p))
    for row, paired, family in zip(rows, tests, holm_factors([each.p[0] for each in tests]), strict=True):
        row |= {name: values[0] for name, values in paired.effects(only, np.array([family]), alpha).items()}
    columns = ["metric", "arm_a", "arm_b", "old", "new", "corrected", *EFFECT]
    return pd.DataFrame(rows, columns=columns).astype(EFFECT)


def pick(tests: pd.DataFrame, pairs: Iterable[Pair]) -> pd.DataFrame:
    """Take the rows of a table of `comparisons` for these pairs, each turned to read as its second less its first."""
    wanted: dict[Pair, list[int]] = defaultdict(list)
    for place, (first, second) in enumerate(pairs):
        wanted[first, second].append(place)
    sides = zip(
        pd.factorize(tests["metric"])[0].tolist(),
        tests["arm_a"].tolist(),
        tests["arm_b"].tolist(),
        strict=True,
    )
    found = sorted(
        (metric, place, is_turned, row)
        for row, (metric, a, b) in enumerate(sides)
        for is_turned, pair in enumerate([(a, b), (b, a)])
        for place in wanted.get(pair, ())
    )
    rows = tests.take([each[3] for each in found]).reset_index(drop=True)
    is_turned = np.array([each[2] for each in found], bool)
    if not is_turned.any():
        return rows
    turned = {"arm_a": rows["arm_b"], "arm_b": rows["arm_a"], "difference": 0 - rows["difference"]}
    turned |= {"low": 0 - rows["high"], "high": 0 - rows["low"]}
    return rows.assign(**{name: rows[name].mask(is_turned, values) for name, values in turned.items()})


def paired_levels(scores: pd.DataFrame, metric: Metric, pair: Pair) -> dict[str, float]:
    """Give the two arms' means over the cases on which they are compared."""
    grid = Grid(at_shared_look(scores, pair), metric)
    columns = [grid.arms.index(arm) for arm in pair]
    return {grid.arms[arm]: grid.mean(arm, grid.cases_of(*columns)) for arm in columns}


def paired_means(scores: pd.DataFrame, metric: Metric, pair: Pair) -> pd.DataFrame:
    """Give the two arms' means, with a row for each case on which they are compared. A judge's are its own."""
    grid = Grid(uncorrected(at_shared_look(scores, pair)), metric)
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
    columns = ["metric", "arm_a", "arm_b", "both", "only_a", "only_b", "neither"]
    if not len(pairs) or is_corrected(scores, metric):
        return pd.DataFrame(columns=columns)
    rows = at_best(looked_at(rows_of(scores, metric)), metric).dropna(subset="value")
    table = rows.groupby(["case", "repeat", "arm"] if pooled else ["case", "arm"])["value"].min().unstack()
    present = _present(pairs, {arm: column for column, arm in enumerate(table.columns)})
    a, b = np.array(present, int).reshape(-1, 2).T
    outcomes = [(table.to_numpy() == value).astype(float) for value in (1, 0)]
    counts = [(first.T @ second).astype(int)[a, b] for first in outcomes for second in outcomes]
    return pd.DataFrame(
        dict(zip(columns, [metric.name, table.columns[a], table.columns[b], *counts], strict=True))
    )
