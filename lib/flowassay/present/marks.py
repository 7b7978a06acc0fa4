"""What the trial browser can filter a trial by, and how each trial stands in the report's figures."""

from collections.abc import Iterator

import pandas as pd

from flowassay.analysis.grid import Grid, is_unmeasured, uncorrected
from flowassay.analysis.ranking import counted
from flowassay.analysis.stopped import is_raced, looked_at
from flowassay.records import Metric
from flowassay.runs.details import Details
from flowassay.runs.results import KEY

Mark = dict[str, str]


def marks_of(results: Details, scores: pd.DataFrame) -> tuple[list[Mark], pd.DataFrame]:
    """List the distinct marks, and give a row for each trial and the number of a `mark` that it has.

    `scores` are those that the report rests on, which a notebook may have cut down or changed.
    """
    marks: list[Mark] = []
    rows = [results.trials[KEY][:0].assign(mark=0)]
    for table in _marked(results, scores):
        fields = list(table.columns.drop(KEY))
        if len(table := table.dropna()):
            groups = table.groupby(fields, observed=True)
            rows.append(table[KEY].assign(mark=groups.ngroup() + len(marks)))
            marks += groups.size().index.to_frame().astype(str).to_dict("records")
    return marks, pd.concat(rows)


def _marked(results: Details, scores: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Give tables of trials, whose other columns make up a mark. One mark must meet all the filters on its columns."""
    yield results.findings[[*KEY, "class", "code", "severity"]].rename(columns={"code": "finding"})
    yield results.first_faults[[*KEY, "class"]].rename(columns={"class": "first"})
    yield results.trials[[*KEY, "termination"]].rename(columns={"termination": "ending"})
    yield results.trials[[*KEY, "error"]]
    yield results.causes[[*KEY, "cause"]]
    if scores is not results.scores:
        yield _without(results.scores, scores, KEY).drop_duplicates().assign(left_out="yes")
        yield _without(results.scores, scores, [*KEY, "metric"]).rename(columns={"metric": "uncompared"})
    whole = len(results.cases) * len(results.arms) == len(results.trials[["case", "arm"]].drop_duplicates())
    measured = scores["value"].notna().groupby(scores["metric"], observed=True).sum()
    for name, count in measured.items():
        if name in results.metrics and (is_raced(scores) or not whole or count < len(results.trials)):
            yield from _standings(uncorrected(scores[scores["metric"] == name]), results.metrics[name])


def _standings(rows: pd.DataFrame, metric: Metric) -> Iterator[pd.DataFrame]:
    """Mark the trials that count at their best, those that are in no comparison, and those that are in no mean."""
    yield rows[KEY][is_unmeasured(rows)].assign(unmeasured=metric.name)
    if is_raced(rows):
        yield rows[KEY].drop(looked_at(rows).index).assign(uncompared=metric.name)
    elif len(valued := counted(rows, metric)):
        grid = Grid(rows, metric)
        is_bound = grid.on_shared[pd.Index(grid.arms).get_indexer(valued["arm"])]
        is_shared = grid.shared[grid.cases.get_indexer(valued["case"])]
        yield valued[KEY][is_bound & ~is_shared].assign(unshared=metric.name)


def _without(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    keys, known = (pd.MultiIndex.from_frame(table[columns]) for table in (rows, others))
    return rows[columns][~keys.isin(known)]
