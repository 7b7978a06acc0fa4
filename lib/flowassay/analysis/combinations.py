"""What a route or a cascade of a run's arms would score and cost, from the trials that the run already has.

Each is chosen on some clusters and scored on the others. The best single arm is chosen and scored on all of
them, which flatters it, so a gain over it is if anything understated, and a loss needs more evidence.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from math import inf, nan
from typing import Any

import numpy as np
import pandas as pd
import yaml

from flowassay.analysis.grid import Mask
from flowassay.analysis.ranking import measured
from flowassay.kinds.agent.report import report_in
from flowassay.records import MEASURES, Metric, Trial
from flowassay.runs.results import KEY, Results
from flowassay.stats import ALPHA
from flowassay.stats.clusters import joined
from flowassay.stats.intervals import Floats, cluster_sums, difference_interval
from flowassay.targets.toolcalls import DECLINED, FAILED

FOLDS = 10
# An arm is the cheap one of a pair if it takes at most this share of what the other does.
CHEAP = 0.8
COLUMNS = [
    "combination", "score", "best_arm", "best_score", "difference", "low", "high", "verdict",
    "measure", "spent", "best_spent", "saving_low", "saving_high", "escalated", "cases", "yaml",
]  # fmt: skip


@dataclass(frozen=True)
class _Plan:
    """An arm's `route` as a study file has it, and what it would give on each case."""

    route: dict[str, Any]
    scores: Floats
    spent: Floats
    escalated: Floats


def contract_failures(run: Results) -> pd.DataFrame:
    """Give the run's `trials` with `broke_contract`, which is known without the expected answer.

    It is true if the trial was rejected or degraded, is not `compliant` or not `valid`, or reports that it
    declined or failed.
    """
    trials, scores = run.trials, run.scores
    broken = scores[scores["metric"].isin(["compliant", "valid"]) & (scores["value"] == 0)]
    keys = set(broken[KEY].itertuples(index=False, name=None))
    if "structured_report" in run.metrics:
        keys |= {trial.key for trial in run.run.trials if _gives_up(trial)}
    is_listed = pd.MultiIndex.from_frame(trials[KEY]).isin(keys) if keys else False
    return trials.assign(broke_contract=trials["termination"].isin(["rejected", "degraded"]) | is_listed)


def _gives_up(trial: Trial) -> bool:
    with suppress(ValueError):
        return bool(trial.steps) and report_in(trial.steps[-1]).status in (DECLINED, FAILED)
    return False


class _Cases:
    """Means with a row for each case and a column for each arm, on the cases that all of the arms have."""

    def __init__(self, scores: pd.DataFrame, trials: pd.DataFrame, metric: Metric) -> None:
        rows = measured(scores, metric)[[*KEY, "value", "cluster"]]
        self.rows, self.metric = rows.merge(trials, on=KEY), metric
        means = self.rows.groupby(["case", "arm"], sort=False)["value"].mean().unstack()
        means = means.loc[:, 2 * means.count() > len(means)].dropna()
        self.names, self.arms, self.scores = means.index, list(means.columns), means.to_numpy(float)
        # Cases that any arm answered in one call stay on one side of a split.
        groups: Any = (
            joined(pd.factorize(rows["case"])[0], pd.factorize(rows["cluster"])[0]) if len(rows) else []
        )
        self.clusters = pd.Series(groups, rows["case"]).groupby("case").first()[self.names].to_numpy()
        self.measure, self.spent = self._spending()

    def mean_of(self, values: pd.Series) -> Floats:
        means = values.astype(float).groupby([self.rows["case"], self.rows["arm"]]).mean().unstack()
        return np.asarray(means.reindex(index=self.names, columns=self.arms), float)

    def _spending(self) -> tuple[str | None, Floats]:
        """Cost if it is known. Else tokens or seconds, preferring one by which some arm is cheap.

        A measure that every arm records comes before one that only some do.
        """
        known = {name: self._spent(name) for name in MEASURES if name in self.rows}
        known = {name: spent for name, spent in known.items() if np.nansum(spent)}
        whole = [name for name, spent in known.items() if _recorded(spent).all()]
        telling = [name for name in (*whole, *known) if name == "cost" or _cheap_pairs(known[name])]
        measure = next(iter([*telling, *whole, *known]), None)
        return measure, known[measure] if measure else np.full(self.scores.shape, nan)

    def _spent(self, measure: str) -> Floats:
        """A failed trial that reports nothing adds nothing, but its case stays in, as it is what escalates."""
        values = self.rows[measure].astype(float)
        reports = values.notna().groupby(self.rows["arm"]).transform("any")
        failed = self.rows.reindex(columns=["termination"])["termination"].isin(
            ["rejected", "provider_error"]
        )
        spent = self.mean_of(values.mask(values.isna() & failed & reports, 0))
        is_recorded = 2 * np.isfinite(spent).sum(axis=0) > len(spent)
        is_whole = np.asarray(np.isfinite(spent[:, is_recorded]).all(axis=1))
        return np.where(is_whole[:, None] & is_recorded, spent, nan)

    def best_arm(self, among: Mask, tie: int | None = None) -> int:
        """The arm with the best mean on these cases. A tie goes to the arm `tie`, and then to the cheapest."""
        merit = (self.metric.sign * self.scores[among].mean(axis=0)).round(12)
        prices = np.where(_recorded(self.spent), np.nansum(self.spent[among], axis=0), inf)
        return min(range(len(self.arms)), key=lambda arm: (-merit[arm], arm != tie, prices[arm]))

    def folds(self) -> Iterator[Mask]:
        names, index = np.unique(self.clusters, return_inverse=True)
        fold = np.random.default_rng(0).permutation(len(names))[index] % FOLDS
        return (fold == each for each in np.unique(fold))

    @property
    def can_be_split(self) -> bool:
        # A choice by spending alone would send every case to an arm that is cheap because it fails.
        return not self.metric.is_spending and len(self.arms) > 1 and len(set(self.clusters)) > 1


def _recorded(spent: Floats) -> Mask:
    return np.asarray(np.isfinite(spent).any(axis=0))


def _cheap_pairs(spent: Floats) -> list[tuple[int, int]]:
    totals = np.nansum(spent, axis=0)
    pairs = permutations(np.flatnonzero(_recorded(spent)).tolist(), 2)
    return [
        (cheap, dear) for cheap, dear in pairs if totals[dear] > 0 and totals[cheap] <= CHEAP * totals[dear]
    ]


def best_route(
    scores: pd.DataFrame, trials: pd.DataFrame, metric: Metric, levels: pd.Series, alpha: float = ALPHA
) -> pd.DataFrame:
    """Estimate the route that sends each value of a tag to the arm that is best on it.

    `levels` is that tag's column of a run's `tags`. The result has one row, or none with nothing to choose from.
    It has the held-out `score`, and its `difference` from the `best_score` of the `best_arm`, from `low` to
    `high`, whose `verdict` is better, worse or unclear. `spent` and `best_spent` are the mean `measure` of a
    case, and the saving lies from `saving_low` to `saving_high`. `yaml` is the arm, chosen on all the `cases`.
    """
    cases = _Cases(scores, trials, metric)
    codes, names = pd.factorize(levels.reindex(cases.names))
    if not cases.can_be_split or len(names) < 2:
        return pd.DataFrame(columns=COLUMNS)

    def choose(training: Mask) -> _Plan:
        default = cases.best_arm(training)
        slices = (training & (codes == code) for code in range(len(names)))
        chosen = [cases.best_arm(own, default) if own.any() else default for own in slices]
        # A case without the tag has the code -1, and so goes to the default.
        cells = np.arange(len(codes)), np.array([*chosen, default])[codes]
        to = {str(name): cases.arms[arm] for name, arm in zip(names, chosen, strict=True)}
        route = {"by": str(levels.name), "to": to, "default": cases.arms[default]}
        return _Plan(route, cases.scores[cells], cases.spent[cells], np.full(len(codes), nan))

    return _held_out("route", "mixed", cases, choose, alpha)


def best_cascade(
    scores: pd.DataFrame, trials: pd.DataFrame, metric: Metric, alpha: float = ALPHA
) -> pd.DataFrame:
    """Estimate the best cascade: a cheap arm first, and a dear one whenever that breaks the contract.

    `trials` is a table of `contract_failures`. The share of cases that is `escalated` pays for both arms. The
    result is as for `best_route`, and is empty unless some arm that breaks the contract at times is clearly
    cheaper than another.
    """
    cases = _Cases(scores, trials, metric)
    if not cases.can_be_split:
        return pd.DataFrame(columns=COLUMNS)
    broke = cases.rows["broke_contract"].astype(bool)
    escalated, kept = cases.mean_of(broke), cases.mean_of(cases.rows["value"].mask(broke, 0))
    plans = [
        _Plan(
            {"default": cases.arms[cheap], "fallback": cases.arms[dear]},
            kept[:, cheap] + escalated[:, cheap] * cases.scores[:, dear],
            cases.spent[:, cheap] + escalated[:, cheap] * cases.spent[:, dear],
            escalated[:, cheap],
        )
        for cheap, dear in _cheap_pairs(cases.spent)
        if escalated[:, cheap].any()
    ]
    if not plans:
        return pd.DataFrame(columns=COLUMNS)

    def choose(training: Mask) -> _Plan:
        def merit(plan: _Plan) -> tuple[float, float]:
            return round(metric.sign * plan.scores[training].mean(), 12), -np.nansum(plan.spent[training])

        return max(plans, key=merit)

    return _held_out("cascade", "cascade", cases, choose, alpha)


def _held_out(
    kind: str, name: str, cases: _Cases, choose: Callable[[Mask], _Plan], alpha: float
) -> pd.DataFrame:
    everything, metric = np.ones(len(cases.names), bool), cases.metric
    scores, spent, escalated = np.full((3, len(everything)), nan)
    for fold in cases.folds():
        plan = choose(~fold)
        scores[fold], spent[fold], escalated[fold] = plan.scores[fold], plan.spent[fold], plan.escalated[fold]
    best = cases.best_arm(everything)
    width = metric.scale[1] - metric.scale[0] if metric.scale else float(np.ptp(cases.scores))
    sums = cluster_sums(metric.sign * (scores - cases.scores[:, best]), cases.clusters)
    gain = difference_interval(*sums, width, alpha)
    # The best arm is partly the luckiest, so a loss must hold up against the pick of any arm.
    least, most = gain.low, difference_interval(*sums, width, alpha / len(cases.arms)).high
    if kind == "route":  # It can send every case to the best arm, so it loses only by chance.
        most = max(most, 0)
    low, high = sorted([metric.sign * least, metric.sign * most])
    verdict = "better" if least > 0 else "worse" if most < 0 else "unclear"
    bound = width if metric.scale else inf
    score = scores.mean(), cases.arms[best], cases.scores[:, best].mean()
    difference = metric.sign * gain.estimate, max(low, -bound), min(high, bound), verdict
    route = yaml.safe_dump(
        {"route": choose(everything).route},
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=inf,
    )
    spending = _spending(spent, cases, best, alpha)
    rest = escalated.mean(), len(everything), f"{name}: {route.strip()}"
    return pd.DataFrame([(kind, *score, *difference, cases.measure, *spending, *rest)], columns=COLUMNS)


def _spending(own: Floats, cases: _Cases, arm: int, alpha: float) -> tuple[float, ...]:
    known = np.isfinite(cases.spent).any(axis=1)
    if not known.any():
        return nan, nan, nan, nan
    own, best = own[known], cases.spent[known, arm]
    if np.isnan(own + best).any():
        return own.mean(), best.mean(), nan, nan
    saving = difference_interval(*cluster_sums(best - own, cases.clusters[known]), float(best.mean()), alpha)
    return own.mean(), best.mean(), saving.low, saving.high
