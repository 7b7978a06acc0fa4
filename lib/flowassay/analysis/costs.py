"""What was run, what it cost, and which arm is the cheapest good one."""

import pandas as pd

from flowassay.analysis.ranking import measured, slices, tiers
from flowassay.kind import Metric
from flowassay.results import KEY, Results


def coverage(results: Results) -> pd.DataFrame:
    """Answered, failed and missing trials for each arm."""
    trials = results.trials
    failed = trials["termination"] == "provider_error"

    def count(rows: pd.Series) -> pd.Series:
        return trials["arm"][rows].value_counts().reindex(results.arms, fill_value=0)

    table = pd.DataFrame({"answered": count(~failed), "provider_errors": count(failed)})
    table["missing"] = len(results.study.cases) * results.study.repeats - table.sum(axis=1)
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


def price_measure(table: pd.DataFrame) -> str | None:
    """The first of cost, tokens and seconds that every arm of a `spending` table has."""
    return next(
        (name for name in ("cost", "tokens", "seconds") if table[name].notna().all() and table[name].any()),
        None,
    )


def recommendations(results: Results, metric: Metric, tag: str | None = None) -> pd.DataFrame:
    """The best arm and the cheapest of its tier, overall or for each value of a tag."""
    prices = spending(results, metric).set_index("arm")
    measure = price_measure(prices)
    rows = []
    for level, scores in slices(results, tag) if tag else [("all cases", results.scores)]:
        board = tiers(results, metric, scores)
        if board.empty:
            continue
        top = board[board["tier"] == 1].set_index("arm")
        leaders = list(top.index[(top["mean"] - top["mean"].iloc[0]).abs() < 1e-9])
        # An arm that never succeeded is no bargain, however little the data can tell.
        working = top.index[top["mean"] > 0] if metric.top and metric.higher_is_better else top.index
        cheapest = prices.loc[working, measure].idxmin() if measure and len(working) else None
        best = "none succeeded" if not len(working) else ", ".join(leaders)
        rows.append(
            (
                level,
                top["cases"].iloc[0],
                best,
                top["mean"].iloc[0],
                len(top) - 1,
                cheapest,
                top["mean"].get(cheapest),
            )
        )
    columns = [
        tag or "scope",
        "cases",
        "best",
        "best_mean",
        "others_not_separable",
        "cheapest",
        "cheapest_mean",
    ]
    return pd.DataFrame(rows, columns=columns).astype({"cheapest_mean": float})
