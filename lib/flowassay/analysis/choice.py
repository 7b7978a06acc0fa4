"""What a run brings to its decision: the study's policy, a row for every missing answer, and the prices."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flowassay.analysis.decision import Level, Policy
from flowassay.analysis.grid import has_unmeasured
from flowassay.analysis.ranking import leaderboard
from flowassay.analysis.stopped import is_raced, looked_at
from flowassay.errors import InputError
from flowassay.records import MEASURES, OUTAGE, Metric, policy_problem
from flowassay.runs.details import Details
from flowassay.runs.results import KEY, Results

STANDARD_ERRORS = 3


def policy_of(
    results: Results, require: Mapping[str, float] | None = None, margin: float | None = None
) -> Policy:
    """Make the policy from the study's bar and margin, or from these in their place."""
    study, metric, success = results.study, results.metric, results.success
    first = results.kind.metrics[0] if results.kind else None
    if first and first.name not in results.metrics and has_unmeasured(results.scores, [first]):
        # It was never measured, and no lesser metric may decide in its place.
        metric, success = metric if results.chosen_metric or study.metric else first, first
    if problem := policy_problem(require or {}, margin or 0, metric, results.metrics):
        raise InputError(problem)
    if margin is None:
        # The margin is on the scale of the study's own metric.
        margin = study.margin if results.study_metric.scale == metric.scale and not metric.is_spending else 0
    levels = study.require if require is None else require
    bar = [
        Level(results.metrics.get(name) or MEASURES.get(name) or Metric(name), value)
        for name, value in levels.items()
    ]
    if not bar and success:
        bar = [Level(success, 0.5, exclusive=True)]
    if metric.is_spending and all(level.metric.is_spending for level in bar):
        bar.append(_least_quality(results, success or results.study_metric))
    return Policy(metric, tuple(bar), margin, study.compare)


def _least_quality(results: Results, metric: Metric) -> Level:
    """Give a bar to a decision by spending that has none, since an arm that fails is often the cheapest.

    It is the middle of the metric's scale. With no scale, it is the worse end of the best arm's interval.
    """
    if metric.scale:
        return Level(metric, sum(metric.scale) / 2, exclusive=metric.scale == (0, 1))
    best = leaderboard(results.scores, [metric]).iloc[0]
    worse_end = best["low" if metric.higher_is_better else "high"]
    return Level(metric, best["mean"] if pd.isna(worse_end) else worse_end)


def planned_scores(results: Results, scores: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """Take the scores that the policy reads, with an empty row wherever an arm has no trial of a case."""
    names = [metric.name for metric in policy.metrics]
    scores = scores[scores["metric"].isin(names)]
    scores, trials = results.with_spending(scores, policy.metrics), results.trials
    arms, cases = pd.Index(results.arms), pd.Index(list(results.clusters))
    lacking = np.ones(
        (len(arms) + 1, len(cases) + 1), bool
    )  # The last places take what the run does not name.
    scored = trials[trials["arm"].isin(scores["arm"].unique())]
    lacking[_places(arms, scored["arm"]), _places(cases, scored["case"])] = False
    arm, case = (np.repeat(places, len(names)) for places in np.nonzero(lacking[:-1, :-1]))
    untried = pd.DataFrame({"case": cases[case], "arm": arms[arm], "metric": np.resize(names, len(arm))})
    untried = untried.assign(
        repeat=1, value=nan, source=OUTAGE, cluster=untried["case"].map(results.clusters)
    )
    return pd.concat([scores, untried.astype(scores[untried.columns].dtypes)], ignore_index=True)


def _places(index: pd.Index, names: pd.Series) -> NDArray[np.intp]:
    """Look each distinct name up once."""
    codes, distinct = pd.factorize(names)
    return np.asarray(index.get_indexer(distinct)[codes])


def prices(trials: pd.DataFrame, arms: Sequence[str]) -> pd.Series:
    """Find what an answer takes in each of these arms, on the cases for which all of them have a figure.

    The result is named after the first of cost, tokens and seconds that they have for half of the cases.
    Where a race has marked the `trials`, each is for the cases of the arms that went furthest.
    """
    trials = looked_at(trials)
    answered = trials[trials["arm"].isin(arms) & (trials["termination"] != "provider_error")]
    taken = answered[list(MEASURES)]
    # An error has no figure, and stands at its arm's mean. Its case stays in, as it may be a dear one for the others.
    usual = taken.groupby(answered["arm"]).transform("mean").where(answered["error"].notna(), axis=0)
    by_case = taken.fillna(usual).groupby([answered["case"], answered["arm"]]).mean()
    common = (by_case.groupby("case").size() == len(arms)).sum()
    for measure in MEASURES:
        known = by_case[measure].unstack().reindex(columns=list(arms)).dropna()
        if 2 * len(known) >= common and known.any(axis=None):
            taken = _scaled_up(by_case[measure].unstack()) if is_raced(trials) else known.mean()
            return taken.rename(measure)
    return pd.Series(dtype=float)


def text_lengths(run: Details, arms: Sequence[str]) -> pd.Series:
    """Find the characters that a trial sends and gets in each of these arms, on the cases that all have.

    They stand for a price between imported arms of one model whose prompts are known. Otherwise the result is empty.
    """
    own = {arm.name: arm for arm in run.study.arms if arm.name in arms}
    models = {arm.description.get("model") for arm in own.values()}
    if len(models) != 1 or not all(arm.imported and arm.prompt for arm in own.values()):
        return pd.Series(dtype=float)
    answers = run.trials[KEY].merge(run.lengths).pivot_table("characters", "case", "arm")
    answers = answers.reindex(columns=list(arms)).dropna()
    if answers.empty:
        return pd.Series(dtype=float)
    requests = np.mean([len(run.cases[case].input) for case in answers.index])
    return (answers.mean() + requests + [len(own[arm].prompt) for arm in arms]).rename("characters")


def _scaled_up(spent: pd.DataFrame) -> pd.Series:
    """Each column's mean, corrected for how dear its own cases were in the fullest columns.

    The correction stays within the column's own noise, as another arm's rare dear answers say nothing of this one.
    """
    counts = spent.count()
    usual = spent.loc[:, counts == counts.max()].mean(axis=1)
    dearness = spent.notna().mul(usual, axis=0).sum() / counts / usual.mean()
    own, noise = spent.mean(), STANDARD_ERRORS * spent.sem()
    scaled = (own / dearness.where(dearness > 0, 1)).clip(own - noise, own + noise)
    # Rounded, so that equal prices tie.
    return scaled.map(lambda price: float(f"{price:.10g}"))
