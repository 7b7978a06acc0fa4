"""What was run, and what it cost."""

import pandas as pd

from flowassay.analysis.ranking import measured
from flowassay.records import Metric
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


def prices(results: Results) -> pd.Series:
    """What an answer takes in each arm. It is named after the first of cost, tokens and seconds that all have."""
    answered = results.trials[results.trials["termination"] != "provider_error"]
    answered = answered[answered["error"].isna()]
    means = answered.groupby("arm", sort=False)[["cost", "tokens", "seconds"]].mean()
    known = (column for _, column in means.items() if column.notna().all() and column.any())
    return next(known, pd.Series(dtype=float))
