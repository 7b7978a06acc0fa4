"""Where a race stands. That follows from the study and its trials alone, so nothing about it is stored."""

from collections.abc import Mapping

import pandas as pd

from flowassay.analysis import choice
from flowassay.analysis.decision import Policy, candidates
from flowassay.analysis.leaving import entrants
from flowassay.analysis.pairs import comparisons, pick
from flowassay.analysis.stopped import last_looks
from flowassay.records import OUTAGE
from flowassay.runs.results import Results

RACE_TABLE = ["arm", "still_in", "cases", "scored", "mean", "beaten_by", "difference", "low", "high", "p"]
RACE_TABLE += ["misses", "trials", "saved", "saved_cost"]


def field(
    scores: pd.DataFrame, policy: Policy, prices: Mapping[str, float], tests: pd.DataFrame | None = None
) -> pd.DataFrame:
    """List every arm of a raced run's `scores`, with the columns of the decision's `candidates`."""
    if tests is None:
        tests = comparisons(scores, [policy.metric], alpha=policy.alpha)
    return entrants(candidates(scores, tests, policy, prices), last_looks(scores))


def unscored_arms(scores: pd.DataFrame) -> set[str]:
    """Name the arms that lack most of some metric's scores at their last look, as when a judge is down."""
    last = scores[scores["look"] == scores["arm"].map(last_looks(scores)).astype(float)]
    lost = (last["source"] == OUTAGE).groupby([last["arm"], last["metric"]], observed=True).mean()
    return {arm for arm, _ in lost.index[lost > 0.5]}


class Race:
    """A raced run under a policy: the `scores` that it reads, their `tests`, and the `field` of `arms`."""

    def __init__(
        self,
        run: Results,
        policy: Policy | None = None,
        scores: pd.DataFrame | None = None,
        tests: pd.DataFrame | None = None,
    ) -> None:
        self.run, self.policy = run, policy or choice.policy_of(run)
        self.scores = choice.planned_scores(run, run.scores, self.policy) if scores is None else scores
        metric = self.policy.metric
        self.tests = comparisons(self.scores, [metric], alpha=self.policy.alpha) if tests is None else tests
        ranked = self.scores["arm"][self.scores["look"].notna() & self.scores["value"].notna()].unique()
        self.prices = choice.prices(run.marked(run.trials), list(ranked))
        self.arms = field(self.scores, self.policy, self.prices.to_dict(), self.tests)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each arm, with those that are `still_in` first, and then the last to leave.

        It was last looked at after so many `cases`, and its `mean` is for those that were `scored`. One that left
        was `beaten_by` an arm, from which it has that `difference` on the cases that both have, or `misses` the bar
        on a metric. `saved` counts the trials that it was spared.
        """
        study, trials = self.run.study, self.run.trials
        arms = self.arms.sort_values(["running", "look"], ascending=False, kind="stable")
        beaten = arms.dropna(subset="beaten_by")
        effects = pick(self.tests, zip(beaten["beaten_by"], beaten["arm"], strict=True)).set_index("arm_b")
        by_arm = trials.groupby("arm", observed=True)
        table = arms.set_index("arm")[["mean", "beaten_by", "misses"]].assign(
            still_in=arms["running"].to_numpy(),
            cases=(arms["look"] * len(study.cases)).round().astype(int).to_numpy(),
            scored=arms["cases"].astype(float).fillna(0).astype(int).to_numpy(),
            p=effects["p_holm"],
            **{name: effects[name] for name in ("difference", "low", "high")},
        )
        table["trials"] = by_arm.size().reindex(table.index, fill_value=0)
        is_sampled = table.index.isin([arm.name for arm in study.arms if arm.is_sampled])
        table["trials"] *= is_sampled
        table["saved"] = (len(study.cases) * study.repeats - table["trials"]) * is_sampled
        table["saved_cost"] = (table["saved"] * by_arm["cost"].mean()).mask(table["saved"] == 0, 0)
        return table.rename_axis("arm").reset_index()[RACE_TABLE]
