"""A run's decision: its policy from the study, and its scores with a row for every missing answer."""

from collections.abc import Mapping
from math import nan

import pandas as pd

from flowassay.analysis import costs, ranking
from flowassay.analysis.decision import Level, Policy, decide
from flowassay.errors import InputError
from flowassay.records import MEASURES, OUTAGE, Metric, policy_problem
from flowassay.runs.results import KEY, Results


def policy_of(
    results: Results, require: Mapping[str, float] | None = None, margin: float | None = None
) -> Policy:
    """The study's bar and margin, or these in their place."""
    study, metric = results.study, results.metric
    if problem := policy_problem(require or {}, margin or 0, metric, results.metrics):
        raise InputError(problem)
    if margin is None:
        # The margin is on the scale of the study's own metric.
        margin = study.margin if results.study_metric.scale == metric.scale else 0
    levels = study.require if require is None else require
    bar = [
        Level(results.metrics.get(name) or MEASURES.get(name) or Metric(name), value)
        for name, value in levels.items()
    ]
    if not bar and (success := results.success):
        bar = [Level(success, 0.5, exclusive=True)]
    return Policy(metric, tuple(bar), margin, study.compare)


def planned_scores(results: Results, policy: Policy) -> pd.DataFrame:
    """The scores that the policy reads, with an empty row wherever an arm has no trial of a case."""
    names = [metric.name for metric in policy.metrics]
    scores = results.scores[results.scores["metric"].isin(names)]
    trials = results.trials.assign(
        cluster=results.trials["case"].map(results.clusters),
        source=(results.trials["termination"] == "provider_error").map({True: OUTAGE, False: "automatic"}),
    )
    measures = [name for name in names if name in MEASURES and name not in results.metrics]
    spent = trials.melt([*KEY, "cluster", "source"], measures, var_name="metric")
    scores = pd.concat([scores, spent]) if measures else scores
    scored_arms = set(scores["arm"].unique())
    tried = {trial.key[:2] for trial in results.run.trials if trial.arm in scored_arms}
    untried = [
        (case, arm, 1, name, nan, OUTAGE, cluster)
        for arm in results.arms
        for case, cluster in results.clusters.items()
        if (case, arm) not in tried
        for name in names
    ]
    columns = ["case", "arm", "repeat", "metric", "value", "source", "cluster"]
    return pd.concat(
        [scores, pd.DataFrame(untried, columns=columns).astype(scores[columns].dtypes)], ignore_index=True
    )


def prices(results: Results, policy: Policy) -> pd.Series:
    board = ranking.leaderboard(results.scores, [policy.metric]).dropna(subset="mean")
    return costs.prices(results, list(board["arm"]))


def decision(results: Results, policy: Policy) -> pd.DataFrame:
    """The one row of `decide` for this run."""
    tests = ranking.verdicts(results, [policy.metric])
    return decide(planned_scores(results, policy), tests, policy, prices(results, policy).to_dict())


def by_scenario(results: Results, metric: Metric) -> pd.DataFrame:
    """For each scenario: the `best` arms by their mean, and the others that `could_be_best`."""
    rows = []
    for scenario, board in ranking.tiers_by_tag(results, metric, "scenario").groupby("level", sort=False):
        top = board[board["tier"] == 1]
        mean = top["mean"].iloc[0]
        leads = (top["mean"] - mean).abs() < 1e-9
        failed = metric.scale and metric.higher_is_better and mean == metric.bottom
        best, others = ([], []) if failed else (list(top["arm"][leads]), list(top["arm"][~leads]))
        rows.append(
            (scenario, top["cases"].iloc[0], *(", ".join(each) or "none" for each in (best, others)), mean)
        )
    table = pd.DataFrame(rows, columns=["scenario", "cases", "best", "could_be_best", "best_mean"])
    return table[["scenario", "cases", "best", "best_mean", "could_be_best"]]
