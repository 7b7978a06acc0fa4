"""What a race is likely to take, from races that are run on cases drawn from a pilot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import comb

import numpy as np
import pandas as pd

from flowassay.analysis import choice
from flowassay.analysis.decision import Policy
from flowassay.analysis.grid import rows_of, uncorrected
from flowassay.analysis.leaving import wanted
from flowassay.analysis.planning import FEWEST_CLUSTERS
from flowassay.analysis.race import Race, field
from flowassay.records import Arm, Case, Study
from flowassay.runs.looks import RACE_COLUMNS, Looks
from flowassay.runs.results import Results

# Races are simulated until they have had about so many rows of scores, within these limits.
ROWS, ROWS_A_PAIR, FEWEST_RACES, MOST_RACES = 400_000, 300, 3, 12


def race_through(
    scores: pd.DataFrame, policy: Policy, prices: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """Race the arms of a whole study's `scores`, and give the marked rows that the race would have sampled."""
    members = scores.drop_duplicates("case")
    cases = [Case(*each) for each in zip(members["case"], members["cluster"], strict=True)]
    arms = list(scores["arm"].unique())
    looks = Looks(Study("", None, cases, [Arm(name) for name in arms], 1))
    whole, reached = looks.marked(scores, dict.fromkeys(arms, 1)), pd.Series(0.0, arms)
    column, first_look = pd.factorize(scores["arm"])[0], whole["look"].to_numpy()
    running = np.ones(len(arms), bool)
    while arms:
        reached[arms] = [looks.after(reached[arm]) for arm in arms]
        sampled = first_look <= reached.to_numpy()[column]
        # Where only the headline counts, no arm can come back, so those that have left are not tested again.
        left = field(whole[sampled & running[column]], policy, prices or {})
        if len(policy.metrics) == 1 and not policy.margin:
            running = reached.index.isin(left["arm"][left["running"]])
        arms = [arm for arm in wanted(left) if reached[arm] < 1]
    return whole[sampled]


@dataclass(frozen=True)
class Forecast:
    """The `shares` of a study's cases that each arm got to, with a row for each simulated race.

    They were drawn from `pilot_cases` cases.
    """

    shares: pd.DataFrame
    pilot_cases: int


def forecast(run: Results, cases: int, arms: list[str] | None = None) -> Forecast | None:
    """Simulate races of these arms on so many cases. None if they share too few in the run."""
    policy, arms = choice.policy_of(run), arms or run.arms
    scores = uncorrected(choice.planned_scores(run, run.scores, policy)).drop(
        columns=RACE_COLUMNS, errors="ignore"
    )
    scores = scores[scores["arm"].isin(arms)].astype(dict.fromkeys(["case", "arm", "cluster"], "str"))
    scores = scores.assign(cluster=scores.groupby("case")["cluster"].transform("first"))
    means = _means(scores, policy, arms)
    if scores["cluster"][scores["case"].isin(means.dropna().index)].nunique() < FEWEST_CLUSTERS:
        return None
    if run.study.race:
        scores = _carried_on(scores, means.dropna(thresh=min(2, len(arms))))
    means = _means(scores, policy, arms).dropna()
    pilot = scores[scores["case"].isin(means.index)]
    clusters = pilot["cluster"].nunique()
    prices = (Race(run).prices if run.study.race else choice.prices(run.trials, arms)).to_dict()
    size = max(1, round(cases * clusters / len(means)))
    draw = _drawing(pilot, policy.metric.name, size, _real_share(means, clusters))
    work = len(pilot) * cases / len(means) + ROWS_A_PAIR * comb(len(arms), 2)
    races = int(np.clip(ROWS / work, FEWEST_RACES, MOST_RACES))
    ends = [race_through(draw(), policy, prices).groupby("arm")["look"].max() for _ in range(races)]
    return Forecast(pd.DataFrame(ends)[arms].reset_index(drop=True), len(means))


def _means(scores: pd.DataFrame, policy: Policy, arms: list[str]) -> pd.DataFrame:
    return rows_of(scores, policy.metric).pivot_table("value", "case", "arm").reindex(columns=arms)


def _carried_on(scores: pd.DataFrame, means: pd.DataFrame) -> pd.DataFrame:
    """Give every arm rows for all the cases of `means`, so that one that left early does not cut the pilot short.

    For a case that it lacks, it gets one of its own on which the fullest arm scored most alike.
    """
    random, guide = np.random.default_rng(0), means[means.count().idxmax()].dropna()
    clusters, parts = scores.groupby("case")["cluster"].first(), []
    for arm in means:
        own = guide[means[arm].notna()]
        donors = pd.Series(guide.index, guide.index)
        for level, lacking in guide.drop(own.index).groupby(guide):
            distance = (own - level).abs()
            alike = random.permutation(own.index[distance == distance.min()])
            donors[lacking.index] = np.resize(alike, len(lacking))
        rows = scores[scores["arm"] == arm].set_index("case")
        parts.append(donors.rename("donor").reset_index().join(rows, on="donor").drop(columns="donor"))
    whole = pd.concat(parts, ignore_index=True)
    return whole.assign(cluster=whole["case"].map(clusters))


def _real_share(means: pd.DataFrame, clusters: int) -> float:
    """How much of the spread between the arms' means is more than a pilot's noise."""
    if means.shape[1] < 2 or not (spread := means.mean().var()):
        return 1
    noise = means.sub(means.mean(axis=1), axis=0).var().sum() / (means.shape[1] - 1) / clusters
    return float(max(0, 1 - noise / spread))


def _drawing(
    pilot: pd.DataFrame, headline: str, clusters: int, real_share: float
) -> Callable[[], pd.DataFrame]:
    """Make a function that draws a study's scores from the pilot's clusters.

    Each study weighs them afresh, as the pilot leaves the truth in doubt. A pilot also overstates the gaps between
    arms, so in all but the `real_share` of the clusters the arms swap their scores on the `headline`. Each keeps
    its own costs, and whatever else the bar reads.
    """
    random, (column, arms) = np.random.default_rng(0), pd.factorize(pilot["arm"])
    members = list(pilot.groupby("cluster").indices.values())

    def draw() -> pd.DataFrame:
        picked = random.choice(len(members), clusters, p=random.dirichlet(np.ones(len(members))))
        rows = np.concatenate([members[each] for each in picked])
        number = np.repeat(np.arange(clusters), [len(members[each]) for each in picked])
        turn = np.where(random.random(clusters) < real_share, 0, random.integers(len(arms), size=clusters))
        drawn = pilot.iloc[rows].reset_index(drop=True)
        cluster = pd.Series(number).astype("str")
        arm = arms[(column[rows] + turn[number] * (drawn["metric"] == headline).to_numpy()) % len(arms)]
        return drawn.assign(cluster=cluster, case=cluster + " " + drawn["case"], arm=arm)

    return draw
