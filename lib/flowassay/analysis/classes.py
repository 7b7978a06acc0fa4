"""A study with choices, class by class: confusion, recall, macro F1, and the commonest label as a baseline."""

import numpy as np
import pandas as pd

from flowassay.analysis.estimates import means
from flowassay.inputs.values import label
from flowassay.kinds.text.final import KEY as ANSWER
from flowassay.kinds.text.phrases import bare
from flowassay.kinds.text.scorer import accepted
from flowassay.runs.details import Details
from flowassay.runs.trialtables import KEY
from flowassay.stats import ALPHA
from flowassay.stats.intervals import Floats, cluster_sums, difference_interval

OUTSIDE = "(none of the choices)"
DRAWS = 1000


def given_labels(run: Details) -> pd.DataFrame:
    """List the label `expected` and the label `given` in each answered trial of a study with choices.

    An answer outside them is given as "(none of the choices)". Where a case accepts several labels, `accepted`
    has them all, and the expected one is the one that was given, or else the first.
    """
    columns = [*KEY, "cluster", "expected", "given", "accepted"]
    if not (choices := run.study.settings.get("choices")):
        return pd.DataFrame(columns=columns)
    spelt, read = {bare(each): each for each in choices}, {label(each): each for each in choices}
    last = run.attempts.drop_duplicates(KEY, keep="last").dropna(subset="correct")
    rows = []
    for case, arm, repeat, said in last[[*KEY, "label"]].itertuples(index=False):
        right = tuple(spelt[bare(each)] for each in accepted(run.cases[case].expected[ANSWER]))
        given = read.get(said, OUTSIDE)
        rows.append(
            (case, arm, repeat, run.clusters[case], given if given in right else right[0], given, right)
        )
    return pd.DataFrame(rows, columns=columns)


def _weighed(labels: pd.DataFrame) -> pd.DataFrame:
    """A case counts once, however many repeats it has."""
    return labels.assign(
        weight=1 / labels.groupby(["arm", "case"])["case"].transform("size"),
        right=(labels["expected"] == labels["given"]).astype(float),
    )


def confusion(labels: pd.DataFrame) -> pd.DataFrame:
    """Count the `trials` of each `arm`, `expected` label and `given` one, with their `share` of that class."""
    counts = labels.groupby(["arm", "expected", "given"]).size().reset_index(name="trials")
    return counts.assign(
        share=counts["trials"] / counts.groupby(["arm", "expected"])["trials"].transform("sum")
    )


def class_scores(labels: pd.DataFrame) -> pd.DataFrame:
    """Give each `arm` and `label` its `cases`, its `recall` from `low` to `high`, its `precision` and its `f1`.

    A label that no case expects has no row, and one that the arm never gave has no precision.
    """
    labels = _weighed(labels)
    by_case = labels.groupby(["arm", "expected", "case", "cluster"], as_index=False)["right"].mean()
    table = means(by_case, "right", ["arm", "expected"], yes_no=True).set_index(["arm", "expected"])
    hits = (labels["right"] * labels["weight"]).groupby([labels["arm"], labels["expected"]]).sum()
    wanted = labels.groupby(["arm", "expected"])["weight"].sum()
    given = labels.groupby(["arm", "given"])["weight"].sum().rename_axis(hits.index.names).reindex(hits.index)
    table = table.assign(precision=hits / given, f1=2 * hits / (wanted + given.fillna(0))).reset_index()
    table = table.rename(columns={"expected": "label", "mean": "recall", "rows": "cases"})
    return table[["arm", "label", "cases", "recall", "low", "high", "precision", "f1"]]


def macro_f1(labels: pd.DataFrame, alpha: float = ALPHA) -> pd.DataFrame:
    """Average each arm's F1 over the `classes` that its cases expect, with an interval from `low` to `high`.

    It is no mean over trials, so the interval comes from a Bayesian bootstrap of the clusters, in which no rare
    class drops out. It widens by the bootstrap's estimate of bias, and for mistakes and hits not yet seen.
    """
    rows = [(arm, *_macro_f1(own, alpha)) for arm, own in _weighed(labels).groupby("arm", sort=False)]
    table = pd.DataFrame(rows, columns=["arm", "macro_f1", "low", "high", "classes"])
    return table.sort_values("macro_f1", ascending=False, kind="stable", ignore_index=True)


def _macro_f1(own: pd.DataFrame, alpha: float) -> tuple[float, float, float, int]:
    from scipy.sparse import coo_array

    (clusters, names), (wanted, classes) = pd.factorize(own["cluster"]), pd.factorize(own["expected"])
    given, weight = classes.get_indexer(own["given"]), own["weight"].to_numpy()
    shape, random = (len(names), len(classes)), np.random.default_rng(0)
    hits = coo_array((2 * weight * own["right"].to_numpy(), (clusters, wanted)), shape).tocsr()
    totals = coo_array((weight, (clusters, wanted)), shape).tocsr()
    totals += coo_array((weight * (given >= 0), (clusters, given.clip(0))), shape).tocsr()
    estimate = float((hits.sum(axis=0) / totals.sum(axis=0)).mean())
    # In batches, so that many cases need little memory.
    batches = (random.exponential(size=(DRAWS // 20, len(names))) for _ in range(20))
    above, below = np.concatenate([[each @ hits, each @ totals] for each in batches], axis=1)
    # The draws have F1's bias twice over, and they show only about half of it where a class has a case or two.
    shift = 3 * (float((above / below).mean()) - estimate)
    # As in Clopper and Pearson's interval. Errors of the classes partly cancel, so each needs less than one case.
    unseen: Floats = 2 * random.gamma(len(classes) ** -0.5, size=above.shape)
    low = np.quantile((above / (below + unseen)).mean(axis=1), alpha / 2) - max(shift, 0)
    high = np.quantile(((above + unseen) / (below + unseen)).mean(axis=1), 1 - alpha / 2) - min(shift, 0)
    return estimate, max(0, min(float(low), estimate)), min(1, max(float(high), estimate)), len(classes)


def against_commonest(labels: pd.DataFrame, alpha: float = ALPHA) -> pd.DataFrame:
    """Compare each arm's share of `correct` answers with the `baseline` of always giving the commonest `label`.

    The paired `difference` runs from `low` to `high`, and the arm is shown to be `better` if that is above zero.
    """
    rows = []
    for arm, own in _weighed(labels).groupby("arm", sort=False):
        cases = own.groupby("case").agg({"right": "mean", "cluster": "first", "accepted": "first"})
        commonest = cases["accepted"].explode().mode().iloc[0]
        constant = np.array([commonest in each for each in cases["accepted"]], float)
        gap = difference_interval(*cluster_sums(cases["right"] - constant, cases["cluster"]), 1, alpha)
        ends = max(gap.low, -1), min(gap.high, 1)
        rows.append(
            (arm, commonest, constant.mean(), cases["right"].mean(), gap.estimate, *ends, gap.low > 0)
        )
    columns = ["arm", "label", "baseline", "correct", "difference", "low", "high", "better"]
    return pd.DataFrame(rows, columns=columns).astype({"better": bool})
