"""What repeats show: cases that flip, the spread within a case, and pass^k."""

import pandas as pd

from flowassay.analysis.ranking import counted
from flowassay.records import Metric
from flowassay.runs.trialtables import KEY
from flowassay.stats.reliability import pass_all, pass_any, time_steadiness

MOST_K = 50


def per_case(scores: pd.DataFrame, trials: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Sum up the repeats of each case in each arm, on one metric.

    The result has `arm`, `metric`, `case`, `cluster`, the number of `repeats`, and their `mean`, `sd`, `best` and
    `worst`. `passes` is the share that went well, for a yes/no metric. `time_steadiness` is 1 − sd / mean of the
    `trials`' seconds, and not below 0.
    """
    rows = counted(scores, metric).reset_index(drop=True)
    # The scores are usually in the trials' order, and a join on text would take most of the time.
    if rows[KEY].equals(trials[KEY].reset_index(drop=True)):
        rows = rows.assign(seconds=trials["seconds"].to_numpy())
    else:
        rows = rows.merge(trials[[*KEY, "seconds"]], on=KEY)
    (case, names), (arm, _) = pd.factorize(rows["case"]), pd.factorize(rows["arm"])
    cells = arm * len(names) + case
    values, seconds = (rows[name].groupby(cells, sort=False) for name in ("value", "seconds"))
    worst, best = (values.min(), values.max())[:: metric.sign]
    figures = {
        "repeats": values.size(),
        "mean": values.mean(),
        "sd": values.std(),
        "best": best,
        "worst": worst,
    }
    cases = rows.loc[~pd.Index(cells).duplicated(), ["arm", "metric", "case", "cluster"]].reset_index(
        drop=True
    )
    cases = cases.assign(**{name: each.to_numpy() for name, each in figures.items()})
    passes = cases["mean"] if metric.higher_is_better else 1 - cases["mean"]
    steadiness = time_steadiness(seconds.mean(), seconds.std())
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
    cases = cases.dropna(subset="passes")
    passed = (cases["passes"] * cases["repeats"]).round().astype(int).rename("passed")
    # Cases with the same counts have the same chances.
    tallies = cases.groupby(["arm", "metric", passed, "repeats"], sort=False).size().reset_index(name="cases")
    rows = [
        (arm, metric, k, size * pass_all(passes, repeats, k), size * pass_any(passes, repeats, k), size)
        for arm, metric, passes, repeats, size in tallies.to_numpy()
        for k in range(1, min(repeats, MOST_K) + 1)
    ]
    table = pd.DataFrame(rows, columns=["arm", "metric", "k", "pass_all", "pass_any", "cases"])
    table["place"] = table.groupby(["arm", "metric"], sort=False).ngroup()
    table = table.groupby(["place", "arm", "metric", "k"], as_index=False).sum().drop(columns="place")
    return table.assign(
        pass_all=table["pass_all"] / table["cases"], pass_any=table["pass_any"] / table["cases"]
    )
