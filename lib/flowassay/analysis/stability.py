"""What repeats show: cases that flip, the spread within a case, and pass^k."""

from collections.abc import Iterable

import pandas as pd

from flowassay.analysis.ranking import measured
from flowassay.records import Metric
from flowassay.runs.results import KEY, Results
from flowassay.stats.reliability import pass_all, pass_any, time_steadiness

MOST_K = 50


def per_case(results: Results, metric: Metric) -> pd.DataFrame:
    """One row for each arm and case."""
    trials = measured(results.scores, metric).merge(results.trials[[*KEY, "seconds"]], on=KEY)
    return trials.groupby(["arm", "case"], sort=False, as_index=False).agg(
        repeats=("value", "size"),
        mean=("value", "mean"),
        sd=("value", "std"),
        best=("value", "max" if metric.higher_is_better else "min"),
        worst=("value", "min" if metric.higher_is_better else "max"),
        seconds=("seconds", "mean"),
        seconds_sd=("seconds", "std"),
    )


def spread(results: Results, metric: Metric) -> pd.DataFrame:
    """The mean beside the best and worst of a case's repeats, and the typical spread within a case."""
    return (
        per_case(results, metric)
        .groupby("arm", sort=False)[["mean", "sd", "worst", "best"]]
        .mean()
        .reset_index()
    )


def stability(results: Results, metrics: Iterable[Metric]) -> pd.DataFrame:
    """Counts of the cases with two or more answers, and the stability coefficient with its two factors."""
    rows = []
    for metric in (metric for metric in metrics if metric.yes_no):
        for arm, cases in per_case(results, metric).query("repeats > 1").groupby("arm", sort=False):
            share = cases["mean"] if metric.higher_is_better else 1 - cases["mean"]
            steady = pd.Series(time_steadiness(cases["seconds"], cases["seconds_sd"]), cases.index)
            counts = (share == 1).sum(), share.between(0, 1, "neither").sum(), (share == 0).sum()
            rows.append((arm, metric.name, *counts, (share * steady).mean(), share.mean(), steady.mean()))
    columns = [
        "arm",
        "metric",
        "always_pass",
        "mixed",
        "always_fail",
        "sc",
        "success_share",
        "time_steadiness",
    ]
    return pd.DataFrame(rows, columns=columns)


def pass_k(results: Results, metrics: Iterable[Metric]) -> pd.DataFrame:
    """For each k, the mean over the cases that have at least k answers."""
    rows = []
    for metric in (metric for metric in metrics if metric.yes_no):
        for arm, cases in per_case(results, metric).groupby("arm", sort=False):
            share = cases["mean"] if metric.higher_is_better else 1 - cases["mean"]
            counts = list(zip((share * cases["repeats"]).round().astype(int), cases["repeats"], strict=True))
            for k in range(1, min(cases["repeats"].max(), MOST_K) + 1):
                enough = [count for count in counts if count[1] >= k]
                means = (
                    sum(chance(*count, k) for count in enough) / len(enough)
                    for chance in (pass_all, pass_any)
                )
                rows.append((arm, metric.name, k, *means, len(enough)))
    return pd.DataFrame(rows, columns=["arm", "metric", "k", "pass_all", "pass_any", "cases"])
