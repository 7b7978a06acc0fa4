"""People's ratings against each other and against the automatic score, before arbitration."""

from itertools import combinations

import pandas as pd

from flowassay.runs.results import KEY, Results
from flowassay.stats.agreement import icc

GAP = 10
AUTOMATIC = "automatic"


def side_by_side(results: Results) -> pd.DataFrame:
    """A row for each rated trial and metric; a column for each rater, then the automatic score."""
    given = results.ratings[~results.ratings["arbitrated"]]
    table = given.pivot(index=[*KEY, "metric"], columns="rater", values="value").astype(float)
    return table.assign(**{AUTOMATIC: results.automatic_scores.set_index([*KEY, "metric"])["value"]})


def agreement(results: Results) -> pd.DataFrame:
    rows = []
    for metric, table in side_by_side(results).groupby("metric"):
        for first, second in combinations(table.columns, 2):
            both = table[[first, second]].dropna()
            if len(both):
                gaps = (both[first] - both[second]).abs()
                rows.append(
                    (
                        metric,
                        first,
                        second,
                        len(both),
                        (gaps <= GAP).mean(),
                        gaps.mean(),
                        icc(both[first], both[second]),
                    )
                )
    return pd.DataFrame(
        rows, columns=["metric", "first", "second", "answers", f"within_{GAP}", "mean_gap", "icc"]
    )


def gaps(results: Results) -> pd.DataFrame:
    """Scores on which the raters differ, or their mean differs from the automatic one, by over 10 points."""
    table = side_by_side(results)
    people = table.drop(columns=AUTOMATIC)
    settled = results.scores[results.scores["source"].str.startswith("arbitrated")].set_index(
        [*KEY, "metric"]
    )
    table = table.add_prefix("score: ").assign(
        between_raters=(people.max(axis=1) - people.min(axis=1)).where(people.count(axis=1) > 1),
        to_automatic=(people.mean(axis=1) - table[AUTOMATIC]).abs(),
    )
    wide = table[(table[["between_raters", "to_automatic"]] > GAP + 1e-9).any(axis=1)]
    return wide.join(settled[["value", "source"]].rename(columns={"value": "stands"})).reset_index()
