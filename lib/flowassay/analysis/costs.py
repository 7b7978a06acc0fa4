"""What was run, and what it cost."""

from collections.abc import Collection

import pandas as pd

from flowassay.analysis.ranking import measured
from flowassay.records import MEASURES, Metric
from flowassay.runs.results import KEY, Results


def coverage(results: Results) -> pd.DataFrame:
    """Each arm's trials: answered, lost to a provider's error, or missing. A refused input counts as answered."""
    trials = results.trials
    failed = trials["termination"] == "provider_error"

    def count(rows: pd.Series) -> pd.Series:
        return trials["arm"][rows].value_counts().reindex(results.arms, fill_value=0)

    table = pd.DataFrame({"answered": count(~failed), "provider_errors": count(failed)})
    if results.study.sources:
        # Imported arms may differ in their repeats, so only a case with no trial is missing.
        table["missing"] = len(results.cases) - trials.groupby("arm")["case"].nunique()
    else:
        table["missing"] = len(results.cases) * results.study.repeats - table.sum(axis=1)
    table["refused_inputs"] = count(~failed & trials["error"].notna())
    cut_off = count(trials["finish_reason"] == "length")
    table["cut_off"] = cut_off if trials["finish_reason"].notna().any() else None
    return table.rename_axis("arm").reset_index()


def spending(results: Results, metric: Metric) -> pd.DataFrame:
    """Means for an answered trial. The cost of a success includes the failures around it."""
    trials = results.trials[results.trials["termination"] != "provider_error"]
    table = trials.groupby("arm", sort=False)[["tokens", "seconds", "cost"]].mean()
    if metric.yes_no and metric.higher_is_better:
        successes = measured(results.scores, metric).merge(trials[KEY], on=KEY).groupby("arm")["value"].mean()
        for measure in ("tokens", "cost"):
            table[f"{measure}_per_success"] = table[measure] / successes.where(successes > 0)
    return table.reset_index()


def prices(results: Results, arms: Collection[str]) -> pd.Series:
    """What an answer takes in each of these arms, on the cases for which all of them have a figure.

    The result is named after the first of cost, tokens and seconds that they have for half of the cases.
    """
    trials = results.trials
    answered = trials[
        trials["arm"].isin(arms) & trials["error"].isna() & (trials["termination"] != "provider_error")
    ]
    by_case = answered.groupby(["case", "arm"])[list(MEASURES)].mean()
    common = (by_case.groupby("case").size() == len(arms)).sum()
    for measure in MEASURES:
        known = by_case[measure].unstack().reindex(columns=list(arms)).dropna()
        if 2 * len(known) >= common and known.any(axis=None):
            return known.mean().rename(measure)
    return pd.Series(dtype=float)
