"""People's ratings against each other and against the automatic score, before arbitration."""

from itertools import combinations

import pandas as pd

from flowassay.runs.trialtables import KEY
from flowassay.stats.agreement import icc

GAP = 10
AUTOMATIC = "automatic"
_SCORE = [*KEY, "metric"]


def _side_by_side(ratings: pd.DataFrame, automatic: pd.DataFrame) -> pd.DataFrame:
    """A row for each rated trial and metric; a column for each rater, then the automatic score."""
    table = ratings[~ratings["arbitrated"]].pivot(index=_SCORE, columns="rater", values="value").astype(float)
    return table.assign(**{AUTOMATIC: automatic.set_index(_SCORE)["value"]})


def agreement(ratings: pd.DataFrame, automatic: pd.DataFrame) -> pd.DataFrame:
    """Measure how well each two raters agree, with the automatic scores as one more rater.

    The arguments are a run's `ratings` and `automatic_scores`. The result has a row for each `metric`, `first`
    and `second`, with the `answers` that both rated, the share `within_10` points, the `mean_gap` and the `icc`.
    """
    rows = []
    for metric, table in _side_by_side(ratings, automatic).groupby("metric"):
        for first, second in combinations(table.columns, 2):
            if len(both := table[[first, second]].dropna()):
                gaps = (both[first] - both[second]).abs()
                figures = len(both), (gaps <= GAP).mean(), gaps.mean(), icc(both[first], both[second])
                rows.append((metric, first, second, *figures))
    return pd.DataFrame(
        rows, columns=["metric", "first", "second", "answers", f"within_{GAP}", "mean_gap", "icc"]
    )


def rating_gaps(ratings: pd.DataFrame, automatic: pd.DataFrame) -> pd.DataFrame:
    """Find the scores on which raters differ, or their mean differs from the automatic one, by over 10 points.

    The arguments are as for `agreement`. The result has each rater's score, the gaps `between_raters` and
    `to_automatic`, and the arbitrated value that `stands`, with its `source`.
    """
    table = _side_by_side(ratings, automatic)
    people = table.drop(columns=AUTOMATIC)
    table = table.add_prefix("score: ").assign(
        between_raters=(people.max(axis=1) - people.min(axis=1)).where(people.count(axis=1) > 1),
        to_automatic=(people.mean(axis=1) - table[AUTOMATIC]).abs(),
    )
    wide = table[(table[["between_raters", "to_automatic"]] > GAP + 1e-9).any(axis=1)]
    settled = ratings[ratings["arbitrated"]].drop_duplicates(_SCORE, keep="last").set_index(_SCORE)
    stands = pd.DataFrame(
        {"stands": settled["value"], "source": "arbitrated by " + settled["rater"].astype("str")}
    )
    return wide.join(stands).reset_index()
