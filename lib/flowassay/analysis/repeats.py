"""What repeats show: cases that flip, the spread within a case, and pass^k."""

import pandas as pd

from flowassay.analysis.ranking import counted
from flowassay.records import Metric
from flowassay.stats.reliability import pass_all, pass_any, time_steadiness

MOST_K = 50


def per_case(scores: pd.DataFrame, trials: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Sum up the repeats of each case in each arm, on one metric.

    The result has `arm`, `metric`, `case`, `cluster`, the number of `repeats`, and their `mean`, `sd`, `best` and
    `worst`. `passes` is the share that went well, for a yes/no metric. `time_steadiness` is 1 − sd / mean of the
    `trials`' seconds, and not below 0.
    """
    key = ["case", "arm", "repeat"]
    timed = counted(scores, metric).merge(trials[[*key, "seconds"]], on=key)
    cases = timed.groupby(["arm", "metric", "case", "cluster"], sort=False, as_index=False).agg(
        repeats=("value", "size"),
        mean=("value", "mean"),
        sd=("value", "std"),
        best=("value", "max" if metric.higher_is_better else "min"),
        worst=("value", "min" if metric.higher_is_better else "max"),
        seconds=("seconds", "mean"),
        seconds_sd=("seconds", "std"),
    )
    passes = cases["mean"] if metric.higher_is_better else 1 - cases["mean"]
    steadiness = time_steadiness(cases.pop("seconds"), cases.pop("seconds_sd"))
    return cases.assign(passes=passes if metric.yes_no else float("nan"), time_steadiness=steadiness)


def stability(cases: pd.DataFrame) -> pd.DataFrame:
    """Count the repeated cases that `always_pass`, are `mixed` or `always_fail`, for each `arm` and yes/no `metric`.

    `cases` are rows of `per_case`. The stability coefficient `sc` is the mean over cases of the product of their
    `success_share` and `time_steadiness`.
    """
    repeated = cases[(cases["repeats"] > 1) & cases["passes"].notna()]
    share = repeated["passes"]
    flags = repeated.assign(
        always=share == 1,
        mixed=share.between(0, 1, "neither"),
        never=share == 0,
        sc=share * repeated["time_steadiness"],
    )
    return flags.groupby(["arm", "metric"], sort=False, as_index=False).agg(
        always_pass=("always", "sum"),
        mixed=("mixed", "sum"),
        always_fail=("never", "sum"),
        sc=("sc", "mean"),
        success_share=("passes", "mean"),
        time_steadiness=("time_steadiness", "mean"),
    )


def pass_k(cases: pd.DataFrame) -> pd.DataFrame:
    """Estimate the chances that all of k tries pass, and that any does, for each `arm`, yes/no `metric` and `k`.

    `cases` are rows of `per_case`. `pass_all` and `pass_any` are means over the `cases` with at least k answers.
    """
    rows = []
    for group, own in cases.dropna(subset="passes").groupby(["arm", "metric"], sort=False):
        counts = list(zip((own["passes"] * own["repeats"]).round().astype(int), own["repeats"], strict=True))
        for k in range(1, min(own["repeats"].max(), MOST_K) + 1):
            enough = [count for count in counts if count[1] >= k]
            means = (
                sum(chance(*count, k) for count in enough) / len(enough) for chance in (pass_all, pass_any)
            )
            rows.append((*group, k, *means, len(enough)))
    return pd.DataFrame(rows, columns=["arm", "metric", "k", "pass_all", "pass_any", "cases"])
