"""What to ship: one decision, worked out from the scores, the bar, the margin and the prices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf, isfinite, nan
from typing import Any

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
from flowassay.analysis.pairs import Pair, comparisons, pick
from flowassay.analysis.ranking import leaderboard
from flowassay.records import OUTAGE, Metric
from flowassay.stats import ALPHA
from flowassay.stats.paired import PairedTest, differences_needed, sign_flip_p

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


def candidates(scores: pd.DataFrame, tests: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """List the ranked arms, best first, with what the decision needs to know of each.

    `tests` are the metric's `comparisons` of all pairs. `clears_bar` goes by the arm's means. `bar_doubt` is
    under 1 if the arm is shown to miss the bar on another metric, which takes it out of the running. An arm is
    `good_enough` if it clears the bar and is shown to lose less than the margin to every arm in the running.
    """
    metric = policy.metric
    boards = leaderboard(scores, policy.metrics, policy.alpha)
    arms = boards[boards["metric"] == metric.name].dropna(subset="mean")
    # An arm that never scores is no use, whatever the bar.
    arms["clears_bar"] = arms["mean"] > metric.minimum if metric.scale and metric.higher_is_better else True
    arms["bar_doubt"] = inf
    for level in policy.bar:
        board = boards[boards["metric"] == level.metric.name].set_index("arm").reindex(arms["arm"])
        board = board.set_axis(arms.index)
        arms["clears_bar"] &= level.is_met(board["mean"])
        if level.metric != metric:
            reach = board["high" if level.metric.higher_is_better else "low"] - board["mean"]
            doubt = (reach / (level.value - board["mean"])).abs().mask(level.is_met(board["mean"]))
            arms["bar_doubt"] = arms["bar_doubt"].clip(upper=doubt.fillna(inf))
    running = arms["arm"][arms["bar_doubt"] >= 1]
    worst = tests["low"] if metric.higher_is_better else -tests["high"]
    best = tests["high"] if metric.higher_is_better else -tests["low"]
    at_least = dict(zip(zip(tests["arm_b"], tests["arm_a"], strict=True), worst, strict=True))
    at_least |= zip(zip(tests["arm_a"], tests["arm_b"], strict=True), -best, strict=True)
    within = [
        all(at_least.get((arm, rival), nan) > -policy.margin for rival in running if rival != arm)
        for arm in arms["arm"]
    ]
    return arms.assign(good_enough=arms["clears_bar"] & pd.Series(within, arms.index, bool))


def decide(
    scores: pd.DataFrame, tests: pd.DataFrame, policy: Policy, prices: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """Decide what to ship. The result has one row, whose `decision` is ship, undecided, none or blocked.

    `scores` has an empty row for every answer that is missing, and `tests` are the metric's `comparisons` of all
    pairs. An answer that was not measured could have any value, as a missing one could, and so could a judged one
    in an arm whose labels are too few to correct it. `cause` says in a word
    how the decision came about, and `leader` is the arm with the best mean among those that clear the bar. If it
    is undecided, the `rivals` could still be best, and `cases_needed` would settle a lead of the size `gap` four
    times in five.
    """
    if unscored := unscored_metrics(scores, policy):
        row: dict[str, Any] = {"decision": "blocked", "cause": "no scores"}
    else:
        arms = candidates(scores, tests, policy)
        row = _on_shared_cases(arms, tests, scores, policy, prices or {})
        if row["cause"] == "close" and has_unmeasured(scores, policy.metrics):
            row, scores = _if_the_lead_stands(row, scores, policy) or (row, scores)
        if row["decision"] != "blocked" and _could_change(row, scores, policy):
            row = {"decision": "blocked", "cause": "missing", "leader": row["leader"]}
            if _unchecked(scores, policy).any():
                row["cause"] = "labels"
    lacking = [metric for metric in policy.metrics if not unscored or metric.name in unscored]
    # Outages are named first, as running again cures them.
    if (
        row["decision"] == "blocked"
        and row["cause"] != "labels"
        and has_unmeasured(scores, lacking)
        and not (scores["source"] == OUTAGE).any()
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
    tests = comparisons(filled, [policy.metric], None, policy.planned, policy.alpha, policy.test)
    arms = candidates(filled, tests, policy)
    then = _on_shared_cases(arms, tests, filled, policy, {})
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
    arms = scores[scores["value"].notna()].groupby("metric")["arm"].nunique()
    answering = arms.get(policy.metric.name, 0)
    return [
        metric.name
        for metric in policy.metrics
        if arms.get(metric.name, 0) < max(1, answering if metric.is_occasional else 1)
    ]


def _on_shared_cases(
    arms: pd.DataFrame, tests: pd.DataFrame, scores: pd.DataFrame, policy: Policy, prices: Mapping[str, float]
) -> dict[str, Any]:
    if arms.empty:
        return {"decision": "blocked", "cause": "no shared cases"}
    if not arms["clears_bar"].any():
        return {"decision": "none", "cause": "bar", "leader": arms["arm"].iloc[0]}
    leader = arms["arm"][arms["clears_bar"]].iloc[0]
    alone = scores["arm"].nunique() == 1
    if alone and not policy.bar:
        return {"decision": "undecided", "arm": leader, "cause": "alone", "leader": leader}
    if good := list(arms["arm"][arms["good_enough"]]):
        arm = min(good, key=lambda arm: prices.get(arm, 0))
        running = arms["arm"][arms["bar_doubt"] >= 1]
        own = pick(tests, [(rival, arm) for rival in running])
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
    others = arms[(arms["arm"] != leader) & (arms["bar_doubt"] >= 1)].set_index("arm")
    own = pick(tests, [(rival, leader) for rival in others.index]).set_index("arm_a")
    own = own[~(own["real"] & (metric.sign * own["difference"] > 0))]
    sizes = []
    for rival, row in own[own["cases"] > 0].iterrows():
        lead, size = metric.sign * row["difference"], row["cases"] / row["clusters"]
        gap = max(lead + policy.margin, SMALLEST_GAP * (most - least)) or nan
        z = ndtri(POWER) - ndtri(policy.alpha / row["family"] / 2)
        # The last term is Fleiss's correction for continuity.
        by_gap = (z * row["spread"] / gap) ** 2 + size * (most - least) / gap
        # Each yes/no difference is a whole one, so a small gap means that few cases differ.
        differing = gap / (most - least) if metric.yes_no else 1
        by_gap = max(by_gap, size * differences_needed(row["family"], policy.alpha) / differing)
        by_bar = 2 * row["cases"] * others.loc[rival, "bar_doubt"] ** 2
        needed, gap = (
            (by_bar, nan) if by_bar < by_gap or lead < -1e-9 else (by_gap, max(gap - policy.margin, 0))
        )
        if isfinite(needed):
            sizes.append((ceil(max(needed, 1.25 * row["cases"])), gap))
    needed, gap = max(sizes, default=(nan, nan))
    return {"rivals": list(own.index), "cases_needed": needed, "gap": gap}


def gaps(scores: pd.DataFrame, metrics: Sequence[Metric]) -> pd.DataFrame:
    """Take the rows that have a value or ought to, and add an empty one for each case that an arm lacks."""
    arms = pd.DataFrame({"arm": scores["arm"].unique()})
    parts = []
    for metric in metrics:
        parts.append(rows := applicable(scores, metric))
        if not metric.is_occasional:
            cells = rows.drop_duplicates("case").drop(columns="arm").merge(arms, "cross")
            have = pd.MultiIndex.from_frame(rows[["case", "arm"]])
            lacking = cells[~pd.MultiIndex.from_frame(cells[["case", "arm"]]).isin(have)]
            parts.append(lacking.assign(value=nan, source=OUTAGE))
    return pd.concat(parts, ignore_index=True)


def _unchecked(scores: pd.DataFrame, policy: Policy) -> pd.Series:
    """Mark the judged rows of the arms whose labels cannot stand for their other answers."""
    marks = pd.Series(False, scores.index)
    for grid in (Grid(scores, metric) for metric in policy.metrics if is_corrected(scores, metric)):
        arms = [grid.arms[arm] for arm, answers in grid.judged.items() if answers.problem]
        marks |= (scores["metric"] == grid.metric.name) & scores["arm"].isin(arms)
    return marks & is_judged(scores)


def _could_change(row: Mapping[str, Any], scores: pd.DataFrame, policy: Policy) -> bool:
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
        tests = comparisons(filled, [policy.metric], None, policy.planned, policy.alpha, policy.test)
        return candidates(filled, tests, policy).set_index("arm")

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
