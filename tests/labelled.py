"""Seeded studies in which a judge scores every answer and people label some, with a known truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import t

from flowassay import analysis
from flowassay.analysis.decision import Policy, decide
from flowassay.records import Metric, Study
from flowassay.runs.labels import with_labels
from simulation import SCORES

METRICS = {
    "yes/no at 60%": Metric("judge", yes_no=True),
    "yes/no at 95%": Metric("judge", yes_no=True),
    "ratings of 1 to 5": Metric("judge", minimum=1, maximum=5),
    "rubric with failures": Metric("judge"),
}
# A judge's correlation with people, and the share of arm b's answers to which it just gives the top score.
JUDGES = {
    "good, favours b": (0.95, 0.15),
    "exact, favours b a little": (1, 0.08),
    "useless, favours b": (0, 0.3),
}
DESIGNS = ["paired", "other cases", "repeats", "clusters", "b has none", "all labelled"]


@dataclass(frozen=True)
class Setting:
    score: str
    judge: str
    design: str
    cases: int
    labels: int


def scores_of(table):
    """The scores that a run has, given a table with a `judge` column and some labels in `people`."""
    table = table.assign(metric="judge", source="imported", repeat=table.get("repeat", 1))
    table = table.assign(cluster=table.get("cluster", table["case"]))
    labels = table.dropna(subset="people").rename(columns={"people": "value"}).assign(rater="people")
    scores = table.drop(columns="people").rename(columns={"judge": "value"}).reset_index(drop=True)
    return with_labels(Study("", None, [], [], 1), scores, labels)


def draw(setting, gain, random):
    """Two arms, of which b is better by `gain` on the normal scale."""
    score, (r, favour), design = SCORES[setting.score], JUDGES[setting.judge], setting.design
    repeats = 3 if design == "repeats" else 1
    case, repeat = np.tile(np.arange(setting.cases), repeats), np.repeat(np.arange(repeats), setting.cases)
    cluster = case // 4 if design == "clusters" else case
    difficulty, chosen, tables = random.normal(size=setting.cases)[cluster], None, []
    for arm in "ab":
        quirk, whim = random.normal(size=(2, setting.cases))[:, cluster]
        hidden = 0.6 * difficulty + 0.6 * quirk + np.sqrt(0.28) * random.normal(size=len(case))
        hidden += gain * (arm == "b")
        judge = score(r * hidden + np.sqrt(1 - r**2) * whim)
        if arm == "b":
            judge[random.random(setting.cases)[cluster] < favour] = METRICS[setting.score].maximum
        if chosen is None or design == "other cases":
            chosen = np.isin(case, random.choice(setting.cases, setting.labels, replace=False)) & (
                repeat == 0
            )
        labelled = (chosen & ((arm, design) != ("b", "b has none"))) | (design == "all labelled")
        columns = {"case": case, "arm": arm, "repeat": repeat + 1, "cluster": cluster, "judge": judge}
        tables.append(pd.DataFrame(columns | {"people": np.where(labelled, score(hidden), np.nan)}))
    return pd.concat(tables, ignore_index=True)


def study(setting, gain, random):
    """Whether a study ships, covers b's mean and the difference, and has an interval that agrees with its test."""
    metric, scores = METRICS[setting.score], scores_of(draw(setting, gain, random))
    normal = ndtri((np.arange(20_000) + 0.5) / 20_000)
    of_a, of_b = (SCORES[setting.score](normal + each).mean() for each in (0, gain))
    tests = analysis.comparisons(scores, [metric])
    mean, pair = analysis.leaderboard(scores, [metric]).set_index("arm").loc["b"], tests.iloc[0]
    return {
        "ships": pair["real"] and decide(scores, tests, Policy(metric))["decision"].iloc[0] == "ship",
        "mean covered": mean["low"] <= of_b <= mean["high"],
        "gap covered": pair["low"] <= of_b - of_a <= pair["high"],
        "agree": pair["real"] == (pair["p_holm"] < 0.05) == (not pair["low"] <= 0 <= pair["high"]),
    }


def simulate(setting, studies, gain=0, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(study(setting, gain, random) for _ in range(studies)).mean().to_dict()


def against_labels_alone(table, metric, truths):
    """Each arm's coverage and corrected width, with the widths of our interval and of Student's on its labels."""
    corrected = analysis.leaderboard(scores_of(table), [metric]).set_index("arm")
    labelled = table.dropna(subset="people")
    alone = labelled.assign(cluster=labelled["case"])
    alone = analysis.means(alone, "people", ["arm"], metric.scale, metric.yes_no).set_index("arm")
    people = labelled.groupby("arm")["people"]
    return pd.DataFrame(
        {
            "covered": truths.reindex(corrected.index).between(corrected["low"], corrected["high"]),
            "corrected": corrected["high"] - corrected["low"],
            "ours": alone["high"] - alone["low"],
            "student": 2 * t.ppf(0.975, people.count() - 1) * people.sem(),
        }
    )


def summary(draws):
    means = pd.concat(draws).mean()
    return {
        "covered": means["covered"],
        **{each: means["corrected"] / means[each] for each in ("ours", "student")},
    }


def real_ratings(ratings, samples, labels=30):
    """Keep people's ratings of some cases. Give the coverage of their full means, and the widths as ratios."""
    random, truths = np.random.default_rng(0), ratings.groupby("arm")["people"].mean()
    kept = (random.choice(ratings["case"].unique(), labels, replace=False) for _ in range(samples))
    tables = (ratings.assign(people=ratings["people"].where(ratings["case"].isin(each))) for each in kept)
    return summary(against_labels_alone(each, METRICS["ratings of 1 to 5"], truths) for each in tables)


def good_judge(kind, samples, cases=1000, labels=100):
    """The same for a judge whose scores correlate 0.9 with people's: "yes/no", "1 to 5" or "unbounded"."""
    random, draws = np.random.default_rng(0), []
    for _ in range(samples):
        hidden, noise = random.normal(size=(2, cases))
        if kind == "yes/no":
            metric, truth, people = METRICS["yes/no at 60%"], 0.5, (hidden > 0).astype(float)
            judge = np.where(noise < ndtri(0.05), 1 - people, people)
        else:
            metric = METRICS["ratings of 1 to 5"] if kind == "1 to 5" else Metric("judge", maximum=None)
            truth, people, judge = 3, 3 + 0.7 * hidden, 3.3 + 0.7 * (0.9 * hidden + np.sqrt(0.19) * noise)
            people, judge = (np.clip(each, *metric.scale or (None, None)) for each in (people, judge))
        people[labels:] = np.nan
        table = pd.DataFrame({"case": range(cases), "arm": "a", "judge": judge, "people": people})
        draws.append(against_labels_alone(table, metric, pd.Series({"a": truth})))
    return summary(draws)
