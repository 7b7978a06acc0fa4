"""A judge against people's labels: how well they agree, and which way it leans."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd

from flowassay.analysis.estimates import means
from flowassay.analysis.grid import Grid, is_corrected, is_judged, uncorrected
from flowassay.analysis.ranking import leaderboard
from flowassay.records import Metric
from flowassay.runs.trialtables import KEY
from flowassay.stats.agreement import icc
from flowassay.stats.intervals import slope_interval

LENGTHS = ["shortest third", "middle third", "longest third"]


@dataclass(frozen=True)
class JudgeChecks:
    """The tables of `judge_agreement`, `judge_lean` and `judge_means`, with rows for each `metric`."""

    agreement: pd.DataFrame
    lean: pd.DataFrame
    means: pd.DataFrame


def check_judges(
    scores: pd.DataFrame, labels: pd.DataFrame, lengths: pd.DataFrame, metrics: Iterable[Metric]
) -> JudgeChecks:
    """Hold the judge of each metric that has labels against people. The tables are a run's of those names.

    The result has the tables `agreement`, `lean` (by arm and by answer length) and `means` (raw and corrected).
    """
    checked = [metric for metric in metrics if is_corrected(scores, metric)]
    if not checked:
        return JudgeChecks(*[pd.DataFrame(columns=["metric", "by"])] * 3)
    return JudgeChecks(
        judge_agreement(scores, labels, checked),
        pd.concat([judge_lean(scores, lengths, metric) for metric in checked], ignore_index=True),
        pd.concat([judge_means(scores, metric) for metric in checked], ignore_index=True),
    )


def _labelled(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """The answers that both the judge and people scored, with the `gap` by which the judge is above."""
    rows = scores[(scores["metric"] == metric.name) & is_judged(scores)]
    return rows.assign(gap=rows["value"] - rows["people"]).dropna(subset="gap")


def judge_agreement(scores: pd.DataFrame, labels: pd.DataFrame, metrics: Iterable[Metric]) -> pd.DataFrame:
    """Measure how well the judge agrees with people, and each person with the mean of the others.

    The arguments are a run's `scores` and `labels`. The result has a row for each `metric` and `who`, with the
    `answers` that both scored, the share on which they `agree` to within an eighth of the scale, the `mean_gap`,
    the `correlation`, and the `icc`, which for yes/no is nearly Cohen's kappa.
    """
    rows = []
    for metric in metrics:
        labelled = _labelled(scores, metric)
        sides = [("the judge", labelled["value"], labelled["people"])]
        own = labels[labels["metric"] == metric.name].merge(labelled[KEY])
        raters = own.pivot(index=KEY, columns="rater", values="value")
        sides += [(name, raters[name], raters.drop(columns=name).mean(axis=1)) for name in raters]
        low, high = metric.scale or (labelled["people"].min(), labelled["people"].max())
        for who, first, second in sides:
            if (both := first.notna() & second.notna()).any():
                first, second = first[both], second[both]
                gaps = (first - second).abs()
                correlation = first.corr(second) if min(first.nunique(), second.nunique()) > 1 else nan
                agree = (gaps <= (high - low) / 8 + 1e-9).mean()
                rows.append(
                    (metric.name, who, len(gaps), agree, gaps.mean(), correlation, icc(first, second))
                )
    return pd.DataFrame(rows, columns=["metric", "who", "answers", "agree", "mean_gap", "correlation", "icc"])


def judge_lean(scores: pd.DataFrame, lengths: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Estimate how far the judge scores above people, with 95% intervals.

    `lengths` is a run's. The result has the `difference`, `low`, `high` and `answers` of each `group`, and `by`
    says what those are: "all", "arm", "length", or "doubling". That last is the change in the lean when an answer
    is twice as long as another of the same arm, so that an arm's lean is not taken for one towards its length.
    """
    rows = _labelled(scores, metric).merge(lengths, "left", KEY).assign(all="all answers")
    sized = rows.dropna(subset="characters").sort_values("characters")
    third = np.minimum(3 * sized["characters"].rank(pct=True), 2.5).astype(int)
    sized = sized.assign(length=[LENGTHS[each] for each in third])
    scale = (metric.scale[0] - metric.scale[1], metric.scale[1] - metric.scale[0]) if metric.scale else None
    found = [
        (by, *row)
        for by, table in {"all": rows, "arm": rows, "length": sized}.items()
        if by != "length" or sized["characters"].nunique() > 2
        for row in means(table, "gap", [by], scale).itertuples(index=False)
    ]
    both = sized[["gap"]].assign(size=np.log2(1 + sized["characters"]))
    both -= both.groupby(sized["arm"]).transform("mean")
    if slope := slope_interval(both["size"], both["gap"], sized["cluster"]):
        found.append(("doubling", "twice as long", slope.estimate, slope.low, slope.high, len(sized)))
    table = pd.DataFrame(found, columns=["by", "group", "difference", "low", "high", "answers"])
    table.insert(0, "metric", metric.name)
    return table


def judge_means(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Set each arm's mean by the `judge` alone beside the corrected `mean`, with its `low` and `high`.

    Of the `judged` answers so many are `labelled`. `problem` is "few" or "not random" if those cannot stand for
    the others, which then count as unknown.
    """
    raw = leaderboard(uncorrected(scores), [metric]).set_index("arm")["mean"].rename("judge")
    board = leaderboard(scores, [metric]).join(raw, "arm")[["metric", "arm", "judge", "mean", "low", "high"]]
    board = board.merge(label_counts(scores, metric), "left", "arm")
    return board.fillna({"judged": 0, "labelled": 0, "problem": ""}).astype({"judged": int, "labelled": int})


def label_counts(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Give each `arm` with answers to correct, and the `judged`, `labelled` and `problem` of `judge_means`."""
    grid = Grid(scores, metric)
    rows = [
        (grid.arms[arm], len(answers.judge), int(answers.labelled.sum()), answers.problem)
        for arm, answers in grid.judged.items()
    ]
    return pd.DataFrame(rows, columns=["arm", "judged", "labelled", "problem"])
