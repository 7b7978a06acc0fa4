"""How well the static verdict foretells what a real server did with the same answers."""

import pandas as pd
from scipy.stats import spearmanr

from flowassay.runs.results import Results

OUTCOMES = {
    "rejected": "never ran: no JSON, no conversion, or the wrong inputs or outputs",
    "judged out": "never ran: a judge model found it at odds with the request",
    "no output": "ran, and failed on every input",
    "wrong output": "ran, and no output was accepted",
    "resolved": "ran, and an output was accepted",
}


def confusion(results: Results) -> pd.DataFrame:
    """For each recorded outcome, the answers that are flagged (`executable` is 0) and those that are not."""
    rows = [
        (trial.outcome, results.assessments[trial.key].metrics["executable"] == 0)
        for trial in results.run.trials
        if trial.outcome and trial.key in results.assessments
    ]
    table = (
        pd.DataFrame(rows, columns=["outcome", "flagged"]).groupby("outcome")["flagged"].agg(["size", "sum"])
    )
    table = table.reindex([name for name in OUTCOMES if name in table.index]).set_axis(
        ["answers", "flagged"], axis=1
    )
    return table.assign(
        not_flagged=table["answers"] - table["flagged"],
        share_flagged=table["flagged"] / table["answers"],
        meaning=table.index.map(OUTCOMES),
    ).reset_index()


def rates_by_arm(results: Results) -> pd.DataFrame:
    """Each arm's mean of `executable` and of `recorded_resolve`."""
    metrics = ["executable", "recorded_resolve"]
    scores = results.scores[results.scores["metric"].isin(metrics)]
    return scores.pivot_table("value", "arm", "metric").reindex(columns=metrics).dropna()


def rank_correlation(rates: pd.DataFrame) -> float | None:
    """Spearman's, across arms. It needs three arms, and some spread in both rates."""
    if len(rates) < 3 or rates.nunique().min() < 2:
        return None
    return float(spearmanr(rates["executable"], rates["recorded_resolve"]).statistic)
