"""Races on tables of scores, through the product's own racing and decision code."""

import numpy as np
import pandas as pd

from flowassay.analysis import comparisons
from flowassay.analysis.decision import Policy, decide
from flowassay.analysis.forecast import race_through
from flowassay.records import Metric

SCORE = Metric("score")
BEST = Policy(SCORE)


def scores_of(values, clusters=None):
    """The long table of an array with a row for each case and a column for each arm."""
    case, arm = np.indices(values.shape).reshape(2, -1)
    cluster = case if clusters is None else clusters[case]
    names = {"case": case, "arm": arm, "cluster": cluster}
    table = pd.DataFrame(names).astype("str")
    return table.assign(repeat=1, metric="score", value=values.ravel().astype(float), source="imported")


def outcome(values, clusters=None, policy=BEST):
    """The share of the calls that a race takes, whether it keeps an arm with the best mean, and whether it ships."""
    raced = race_through(scores_of(values, clusters), policy)
    row = decide(raced, comparisons(raced, [policy.metric]), policy).iloc[0]
    assert row["decision"] != "blocked"
    kept = [row["arm"], *(row["rivals"] if row["decision"] == "undecided" else ())]
    means = values.mean(axis=0)
    return {
        "calls": len(raced) / values.size,
        "kept": row["decision"] != "none" and means[list(map(int, kept))].max() == means.max(),
        "ship": row["decision"] == "ship",
    }


# In each of these truths, all arms have the same mean. Each gives the values, and the cases' clusters.
def yes_no(random, cases, arms):
    return random.random((cases, arms)) < random.beta(2, 2, (cases, 1)), None


def ratings(random, cases, arms):
    return random.binomial(4, random.beta(5, 1, (cases, 1)), (cases, arms)) / 4, None


def rare_failures(random, cases, arms):
    """The first arm is a little ahead on nearly every case, and fails outright on the others."""
    values = random.uniform(0.88, 0.92, (cases, arms))
    values[:, 0] = random.random(cases) < 0.9
    return values, None


def clustered(random, cases, arms):
    """Clusters of very unequal size, within each of which an arm does much the same."""
    clusters = np.repeat(np.arange(cases), random.geometric(0.4, cases))
    return random.random((len(clusters), arms)) < random.beta(0.3, 0.3, (cases, arms))[clusters], clusters


TRUTHS = {each.__name__: each for each in (yes_no, ratings, rare_failures, clustered)}
