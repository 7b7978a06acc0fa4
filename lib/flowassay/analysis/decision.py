"""What to ship: one decision, worked out from the scores, the bar, the margin and the prices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf, isfinite, nan
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from flowassay.analysis.grid import (
    Grid,
    applicable,
    extremes,
    has_unmeasured,
    is_corrected,
    is_judged,
    is_unmeasured,
)
from flowassay.analysis.leaving import beaten_by, entrants, is_over
from flowassay.analysis.pairs import Pair, comparisons, pick
from flowassay.analysis.ranking import leaderboard
from flowassay.analysis.stopped import is_raced, last_looks, looked_at
from flowassay.records import OUTAGE, Metric
from flowassay.stats import ALPHA
from flowassay.stats.paired import PairedTest, differences_needed, sign_flip_p
from flowassay.stats.sequential import MOST_LOOKS_FACTOR

POWER = 0.8
# A study is sized for a gap of at least this share of the scale, as no size would part arms that are level.
SMALLEST_GAP = 0.02
# Missing answers are tried in favour of the few arms that they could lift highest.
ARMS_FAVOURED = 3
COLUMNS = ["decision", "arm", "metric", "cause", "leader", "rivals", "cases_needed", "gap"]


@dataclass(frozen=True)
class Level:
    """A part of the bar: a value that an arm's mean must reach, or pass if it is `exclusive`."""

    metric: Metric
    value: float
    exclusive: bool = False

    def is_met(self, mean: Any) -> Any:
        return self.metric.sign * (mean - self.value) > (1e-9 if self.exclusive else -1e-9)


@dataclass(frozen=True)
class Policy:
    """How to decide: on which `metric`, above which `bar`, and with what `margin` of loss allowed."""

    metric: Metric
    bar: tuple[Level, ...] = ()
    margin: float = 0
    planned: Sequence[Pair] = ()
    alpha: float = ALPHA
    test: PairedTest = sign_flip_p

    @property
    def metrics(self) -> list[Metric]:
        return list(dict.fromkeys([self.metric, *(level.metric for level in self.bar)]))

    def compared(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Give the `comparisons` of all pairs on the metric."""
        return comparisons(scores, [self.metric], None, self.planned, self.alpha, self.test)


def candidates(
    scores: pd.DataFrame, tests: pd.DataFrame, policy: Policy, prices: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """List the ranked arms, best first, with what the decision needs to know of each.

    `tests` are the metric's `comparisons` of all pairs. `clears_bar` goes by the arm's means, and is `settled` if
    its intervals agree. A bar with no scale, such as one on cost, is settled as met only by a race's last look.
    `bar_doubt` is under 1 if the arm is shown to miss the bar on another metric, which it then
    `misses`. That takes it out of the `running`, and so does being `beaten_by` another arm in a race. An arm is
    `good_enough` if it clears the bar and has no `rivals`: arms in the running to which it could lose the margin.
    """
    metric = policy.metric
    boards = leaderboard(scores, policy.metrics, policy.alpha)
    board = boards[(boards["metric"] == metric.name) & boards["mean"].notna()]
    arms = {name: column.to_numpy() for name, column in board.items()} | _against_the_bar(
        board, boards, policy
    )
    arms["price"] = np.array([(prices or {}).get(arm, 0) for arm in arms["arm"]], float)
    worst, best = metric.sign * tests[["low", "high"][:: metric.sign]].to_numpy(float).T
    firsts, seconds = tests["arm_a"].tolist(), tests["arm_b"].tolist()
    at_least = dict(zip(zip(seconds, firsts, strict=True), worst, strict=True))
    at_least |= zip(zip(firsts, seconds, strict=True), -best, strict=True)
    arms["running"] = arms["bar_doubt"] >= 1
    if is_raced(scores):
        arms["beaten_by"] = beaten_by(arms, at_least, policy.margin)
        arms["running"] &= pd.isna(arms["beaten_by"])
        arms["clears_bar"] = arms["clears_bar"] & arms["running"]
        arms["settled"] |= arms["look"] == 1
    running = arms["arm"][arms["running"]]
    rivals = [
        [rival for rival in running if rival != arm and not at_least.get((arm, rival), nan) > -policy.margin]
        for arm in arms["arm"]
    ]
    arms["good_enough"] = arms["clears_bar"] & np.array([not each for each in rivals], bool)
    return pd.DataFrame(arms | {"rivals": pd.Series(rivals, dtype=object)})


def _against_the_bar(arms: pd.DataFrame, boards: pd.DataFrame, policy: Policy) -> dict[str, Any]:
    """The columns of `candidates` that are about the bar. An arm is `fit` if it clears that on the other metrics."""
    metric, everyone = policy.metric, np.ones(len(arms), bool)
    # An arm that never scores is no use, whatever the bar.
    clears = (
        arms["mean"].to_numpy(float) > metric.minimum
        if metric.scale and metric.higher_is_better
        else everyone
    )
    fit, surely, surely_not = everyone, clears, ~everyone
    doubt, misses = np.full(len(arms), inf), np.full(len(arms), None)
    for level in policy.bar:
        board = boards[boards["metric"] == level.metric.name].set_index("arm").reindex(arms["arm"])
        worst, mean, best = board[["low", "mean", "high"][:: level.metric.sign]].to_numpy(float).T
        clears = clears & level.is_met(mean)
        # With no end to the scale, one case that is still to come could break the bar.
        surely = surely & level.is_met(worst) & bool(level.metric.scale)
        surely_not = surely_not | ~(level.is_met(best) | np.isnan(best + mean))
        if level.metric != metric:
            fit = fit & level.is_met(mean)
            with np.errstate(divide="ignore", invalid="ignore"):
                own = np.where(level.is_met(mean), inf, np.abs((best - mean) / (level.value - mean)))
            doubt, misses = np.fmin(doubt, own), np.where(own < 1, level.metric.name, misses)
    return {
        "clears_bar": clears,
        "fit": fit,
        "settled": surely | surely_not,
        "bar_doubt": doubt,
        "misses": misses,
    }


def decide(
    scores: pd.DataFrame, tests: pd.DataFrame, policy: Policy, prices: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """Decide what to ship. The result has one row, whose `decision` is ship, undecided, none or blocked.

    `scores` has an empty row for every answer that is missing, and `tests` are the metric's `comparisons` of all
    pairs. An answer that was not measured could have any value, as a missing one could, and so could a judged one
    in an arm whose labels are too few to correct it. `cause` says in a word
    how the decision came about, and `leader` is the arm with the best mean among those that clear the bar. If it
    is undecided, the `rivals` could still be best, and `cases_needed` would settle a lead of the size `gap` four
    times in five, in a run of the same kind.
    """
    if unscored := unscored_metrics(scores, policy):
        row: dict[str, Any] = {"decision": "blocked", "cause": "no scores"}
    else:
        row = _on_shared_cases(candidates(scores, tests, policy, prices), tests, scores, policy)
        if row["cause"] == "close" and has_unmeasured(scores, policy.metrics):
            row, scores = _if_the_lead_stands(row, scores, policy) or (row, scores)
        if row["decision"] != "blocked" and _could_change(row, scores, policy, prices):
            row = {"decision": "blocked", "cause": "missing", "leader": row["leader"]}
            if _unchecked(scores, policy).any():
                row["cause"] = "labels"
    lacking = [metric for metric in policy.metrics if not unscored or metric.name in unscored]
    # Outages are named first, as running again cures them.
    if (
        row["decision"] == "blocked"
        and row["cause"] not in ("labels", "race")
        and has_unmeasured(scores, lacking)
        and not (looked_at(scores)["source"] == OUTAGE).any()
    ):
        row["cause"] = "not measured"
    return pd.DataFrame([row | {"metric": policy.metric.name}], columns=COLUMNS)


def _if_the_lead_stands(
    row: Mapping[str, Any], scores: pd.DataFrame, policy: Policy
) -> tuple[dict[str, Any], pd.DataFrame] | None:
    """The row and the scores with all that was not measured against the leader, if it then still leads.

    More cases can settle such a lead, so the study is undecided and not blocked.
    """
    worst, best = _ends(scores, policy)
    against = best.where(scores["arm"] != row["leader"], worst)
    filled = scores.assign(value=scores["value"].mask(is_unmeasured(scores), against))
    tests = policy.compared(filled)
    arms = candidates(filled, tests, policy)
    then = _on_shared_cases(arms, tests, filled, policy)
    means = arms["mean"][arms["clears_bar"]].round(12)
    leads = (
        then["cause"] == "close" and then["leader"] == row["leader"] and (means == means.iloc[0]).sum() == 1
    )
    return (then, filled) if leads else None


def _ends(rows: pd.DataFrame, policy: Policy) -> tuple[pd.Series, pd.Series]:
    """The worst and the best value that each row could have."""
    seen = rows.filter(["value", "people"])
    ends = {
        metric.name: extremes(seen[rows["metric"] == metric.name].stack(), metric)[:: metric.sign]
        for metric in policy.metrics
    }
    worst, best = (rows["metric"].map({name: each[end] for name, each in ends.items()}) for end in (0, 1))
    return worst, best


def unscored_metrics(scores: pd.DataFrame, policy: Policy) -> list[str]:
    """List the metrics of the policy that no arm has a value for, or that an arm which answered lacks."""
    if is_raced(scores):  # An arm that left early may have had no occasion for one.
        looks = last_looks(scores)
        scores = scores[scores["arm"].isin(looks.index[looks == looks.max()])]
    arms = scores[scores["value"].notna()].groupby("metric")["arm"].nunique()
    # An arm with no price has answered all the same, and may be the cheapest.
    answering = arms.max() if policy.metric.is_spending and len(arms) else arms.get(policy.metric.name, 0)
    return [
        metric.name
        for metric in policy.metrics
        if arms.get(metric.name, 0) < max(1, answering if metric.is_occasional or metric.is_spending else 1)
    ]


def _on_shared_cases(
    arms: pd.DataFrame, tests: pd.DataFrame, scores: pd.DataFrame, policy: Policy
) -> dict[str, Any]:
    if is_raced(scores) and not is_over(entrants(arms, last_looks(scores))):
        return {"decision": "blocked", "cause": "race"}
    if arms.empty:
        return {"decision": "blocked", "cause": "no shared cases"}
    if not arms["clears_bar"].any():
        return {"decision": "none", "cause": "bar", "leader": arms["arm"].iloc[0]}
    leader = arms["arm"][arms["clears_bar"]].iloc[0]
    alone = scores["arm"].nunique() == 1
    if alone and not policy.bar:
        return {"decision": "undecided", "arm": leader, "cause": "alone", "leader": leader}
    if arms["good_enough"].any():
        arm = arms["arm"][arms["price"][arms["good_enough"]].idxmin()]
        own = pick(tests, [(rival, arm) for rival in arms["arm"][arms["running"]]])
        best = (own["real"] & (policy.metric.sign * own["difference"] > 0)).all()
        cause = "alone" if alone else "best" if best else "margin"
        return {"decision": "ship", "arm": arm, "cause": cause, "leader": leader}
    undecided = {"decision": "undecided", "arm": leader, "cause": "close", "leader": leader}
    return undecided | _study_needed(leader, arms, tests, scores, policy)


def _study_needed(
    leader: str, arms: pd.DataFrame, tests: pd.DataFrame, scores: pd.DataFrame, policy: Policy
) -> dict[str, Any]:
    """The rivals, and the size at which the last of them would fall behind or be shown to miss the bar."""
    metric = policy.metric
    least, most = extremes(applicable(scores, metric)["value"], metric)
    others = arms[(arms["arm"] != leader) & arms["running"]].set_index("arm")
    own = pick(tests, [(rival, leader) for rival in others.index]).set_index("arm_a")
    own = own[~(own["real"] & (metric.sign * own["difference"] > 0))]
    # A larger race may have more looks to allow for than this one had.
    alpha, sizes = policy.alpha / (MOST_LOOKS_FACTOR if is_raced(scores) else 1), []
    for rival, row in own[own["cases"] > 0].iterrows():
        lead, size = metric.sign * row["difference"], row["cases"] / row["clusters"]
        gap = max(lead + policy.margin, SMALLEST_GAP * (most - least)) or nan
        z = ndtri(POWER) - ndtri(alpha / row["family"] / 2)
        # The last term is Fleiss's correction for continuity.
        by_gap = (z * row["spread"] / gap) ** 2 + size * (most - least) / gap
        # Each yes/no difference is a whole one, so a small gap means that few cases differ.
        differing = gap / (most - least) if metric.yes_no else 1
        by_gap = max(by_gap, size * differences_needed(row["family"], alpha) / differing)
        by_bar = 2 * row["cases"] * others.loc[rival, "bar_doubt"] ** 2
        needed, gap = (
            (by_bar, nan) if by_bar < by_gap or lead < -1e-9 else (by_gap, max(gap - policy.margin, 0))
        )
        if isfinite(needed):
            sizes.append((ceil(max(needed, 1.25 * row["cases"])), gap))
    needed, gap = max(sizes, default=(nan, nan))
    return {"rivals": list(own.index), "cases_needed": needed, "gap": gap}


def gaps(scores: pd.DataFrame, metrics: Sequence[Metric]) -> pd.DataFrame:
    """Take the rows that have a value or ought to, and add an empty one for each case that an arm lacks.

    In a race, an arm ought to have the cases up to its last look.
    """
    scores = looked_at(scores)
    arms = pd.DataFrame({"arm": scores["arm"].unique()})
    parts = []
    for metric in metrics:
        parts.append(rows := applicable(scores, metric))
        if not metric.is_occasional:
            cells = rows.drop_duplicates("case").drop(columns="arm").merge(arms, "cross")
            have = pd.MultiIndex.from_frame(rows[["case", "arm"]])
            lacking = cells[~pd.MultiIndex.from_frame(cells[["case", "arm"]]).isin(have)]
            if is_raced(scores):
                lacking = lacking[lacking["look"] <= lacking["arm"].map(last_looks(scores)).astype(float)]
            parts.append(lacking.assign(value=nan, source=OUTAGE))
    return pd.concat(parts, ignore_index=True)


def _unchecked(scores: pd.DataFrame, policy: Policy) -> pd.Series:
    """Mark the judged rows of the arms whose labels cannot stand for their other answers."""
    marks = pd.Series(False, scores.index)
    for grid in (Grid(scores, metric) for metric in policy.metrics if is_corrected(scores, metric)):
        arms = [grid.arms[arm] for arm, answers in grid.judged.items() if answers.problem]
        marks |= (scores["metric"] == grid.metric.name) & scores["arm"].isin(arms)
    return marks & is_judged(scores)


def _could_change(
    row: Mapping[str, Any], scores: pd.DataFrame, policy: Policy, prices: Mapping[str, float] | None
) -> bool:
    """Whether some values of the missing answers would give another decision."""
    rows = gaps(scores, policy.metrics)
    unchecked = _unchecked(rows, policy)
    if rows["value"].notna().all() and not unchecked.any():
        return False
    worst, best = _ends(rows, policy)
    if unchecked.any():
        rows = rows.assign(
            value=rows["value"].mask(unchecked, rows["people"]), lean=rows["lean"].mask(unchecked)
        )

    def supposing(lucky: pd.Series) -> pd.DataFrame:
        """The candidates, if the missing answers of these rows were the best possible and the others the worst."""
        filled = rows.assign(value=rows["value"].fillna(best.where(lucky, worst)))
        return candidates(filled, policy.compared(filled), policy, prices).set_index("arm")

    if row["decision"] == "ship":
        return not supposing(rows["arm"] != row["arm"]).loc[row["arm"], "good_enough"]
    hopes = rows["value"].fillna(best)
    if row["decision"] == "none":
        return bool(supposing(rows["arm"].notna())["clears_bar"].any())
    if row["cause"] == "alone":
        return False
    hopeful = leaderboard(rows.assign(value=hopes), [policy.metric])["arm"][:ARMS_FAVOURED]
    for arm in dict.fromkeys([row["arm"], *hopeful]):
        arms = supposing(rows["arm"] == arm)
        # A lead that the arm loses on all the cases, even at its luckiest, came from what was left out.
        means = policy.metric.sign * arms["mean"][arms["clears_bar"]]
        overtaken = arm == row["arm"] and means.get(arm, -inf) < means.max() - 1e-9
        if overtaken or arms["good_enough"].any():
            return True
    return False
