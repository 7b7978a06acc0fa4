"""The tables of scores: from the grader, imports and users' scorers, and from people."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowassay.kinds.kind import Assessment
from flowassay.kinds.table import kind_of
from flowassay.records import JUDGE, OUTAGE, UNMEASURED, Judge, Trial, TrialKey
from flowassay.runs.metrics import undeclared_metrics
from flowassay.runs.trialtables import KEY
from flowassay.runs.userscores import stored_grades
from flowassay.stats.clusters import joined
from flowassay.storage.scores import Grade
from flowassay.storage.store import StoredRun

USERS = "your scorer"
_UNJUDGED = Grade(error="The judge has not scored it yet. Run the study.")
Row = tuple[Any, ...]


def scores_table(run: StoredRun, grades: Mapping[TrialKey, Grade]) -> pd.DataFrame:
    """Give a row for each trial and metric, from the kind's `grades` and all that the run has stored."""
    names = _metrics_in(grades)
    stored = stored_grades(run)
    users = [(own, _metrics_in(own) or [each.scorer]) for each, own in stored.items() if not each.is_judge]
    judges = {each.scorer: own for each, own in stored.items() if each.is_judge}
    rows: list[Row] = []
    for trial in run.trials:
        if trial.failed:
            continue
        judged = {
            name: next(_rows(trial, own.get(trial.key, _UNJUDGED), [name], JUDGE))
            for name, own in judges.items()
        }
        if trial.key in grades:
            rows += _settled(_rows(trial, grades[trial.key], names, "automatic"), judged, run.study.judges)
        rows += judged.values()
        rows += _imported_rows(trial, names)
        for own, all_names in users:
            if grade := own.get(trial.key):
                rows += _rows(trial, grade, all_names if grade.error else list(grade.metrics), USERS)
    frame = _scores_frame(rows)
    has_errors = any(trial.failed or trial.input_error for trial in run.trials)
    return _with_errors(run, frame) if has_errors else frame


def _metrics_in(grades: Mapping[TrialKey, Grade]) -> list[str]:
    return list(dict.fromkeys(name for grade in grades.values() for name in grade.metrics))


def _rows(trial: Trial, grade: Grade, names: list[str], source: str) -> Iterator[Row]:
    """A failed score has an outage's source, as that tells a missing value from one that does not apply.

    So does the source of a score that the grader could not measure.
    """
    unmeasured = {each.node: each.message for each in grade.findings if each.code == UNMEASURED}
    for name in names:
        if name in unmeasured:
            yield (*trial.key, name, None, UNMEASURED, unmeasured[name])
            continue
        reason = grade.error or grade.reasons.get(name)
        yield (*trial.key, name, grade.metrics.get(name), OUTAGE if grade.error else source, reason)


def _settled(rows: Iterable[Row], judged: Mapping[str, Row], judges: Mapping[str, Judge]) -> Iterator[Row]:
    """Let a judge have the last word on the metric that it settles, wherever the grader found no fault."""
    verdicts = {judges[name].settles: row for name, row in judged.items() if judges[name].settles}
    for *key, name, value, source, reason in rows:
        is_open = name in verdicts and (value == 1 or source == UNMEASURED)
        yield (*key, name, *(verdicts[name][-3:] if is_open else (value, source, reason)))


def _imported_rows(trial: Trial, graded: list[str]) -> Iterator[Row]:
    for name, value in trial.recorded.items():
        yield (*trial.key, f"imported_{name}" if name in graded else name, value, "imported", None)
    both = [trial.recorded.get(name) for name in ("compliant", "correct")]
    if {*both} <= {0, 1} and "usable" not in graded and "usable" not in trial.recorded:
        yield (*trial.key, "usable", float(all(both)), "automatic", None)


def _scores_frame(rows: list[Row]) -> pd.DataFrame:
    types = {"case": "str", "arm": "str", "repeat": int, "metric": "str", "value": float, "source": "str"}
    return pd.DataFrame(rows, columns=[*types, "reason"]).astype(types | {"reason": "str"})


def _with_errors(run: StoredRun, scores: pd.DataFrame) -> pd.DataFrame:
    """Add what errors mean for each metric. An outage is empty, and a refused input is the worst on its scale."""
    names = scores["metric"].unique()
    imported = scores[scores["source"] != USERS]
    seen = imported.groupby("metric")["value"].agg(["min", "max"])
    worst = {}
    for name, metric in undeclared_metrics(run.study, imported).items():
        least, most = metric.scale or (min(0, seen.loc[name, "min"]), seen.loc[name, "max"])
        # That no answer came says nothing about, say, its toxicity, unless the decision rests on that.
        decides = name == run.study.metric or name in run.study.require
        if metric.group == "main" and (metric.higher_is_better or decides):
            worst[name] = least if metric.higher_is_better else most
    rows: list[Row] = []
    for trial in run.trials:
        if trial.failed:
            rows += [(*trial.key, name, None, OUTAGE, trial.error) for name in names]
        elif trial.input_error:
            rows += [(*trial.key, name, value, "refused input", trial.error) for name, value in worst.items()]
    both = pd.concat([scores, _scores_frame(rows)], ignore_index=True)
    position = {trial.key: index for index, trial in enumerate(run.trials)}
    both = both.drop_duplicates([*KEY, "metric"], keep="last")
    order = [position[key] for key in zip(*(both[name].tolist() for name in KEY), strict=True)]
    return both.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)


def with_clusters(scores: pd.DataFrame, clusters: dict[str, str], shared_calls: pd.DataFrame) -> pd.DataFrame:
    """Add each row's cluster. Cases that shared a call stand or fall together, so within that arm they are one."""
    cluster = scores["case"].map(clusters)
    for arm, calls in shared_calls.groupby("arm"):
        names = calls["case"].map(clusters)
        groups = joined(pd.factorize(names)[0], pd.factorize(calls["call"])[0])
        first = dict(zip(names, names.groupby(groups).transform("first"), strict=True))
        cluster = cluster.mask((scores["arm"] == arm) & cluster.isin(first), cluster.map(first))
    return scores.drop(columns="reason").assign(cluster=cluster, reason=scores["reason"])


def ratings_table(run: StoredRun, assessments: Mapping[TrialKey, Assessment]) -> pd.DataFrame:
    """Give each person's latest value for each trial and metric, with the total of complete ratings."""
    fingerprints = {trial.key: trial.fingerprint for trial in run.trials if trial.key in assessments}
    given: dict[tuple[TrialKey, str, bool], dict[str, float | None]] = {}
    for rating in run.ratings:
        if fingerprints.get(rating.key) == rating.fingerprint:
            score = rating.score
            given.setdefault((rating.key, score.source, rating.arbitrated), {})[score.metric] = score.value
    rows = []
    if given:
        kind = kind_of(run.study)
        total_of = kind.scorer(run.study.settings).total
        parts = [metric.name for metric in kind.metrics if metric.group == "rubric"]
    for (key, rater, arbitrated), values in given.items():
        # An arbiter need only settle the disputed parts.
        automatic = assessments[key].metrics if arbitrated else {}
        complete = {part: values.get(part, automatic.get(part)) for part in parts}
        if arbitrated or None not in complete.values():
            values = values | {"total": total_of(complete)}
        rows += [(*key, metric, value, rater, arbitrated) for metric, value in values.items()]
    return pd.DataFrame(rows, columns=[*KEY, "metric", "value", "rater", "arbitrated"]).astype(
        {"arbitrated": bool}
    )


def with_arbitration(scores: pd.DataFrame, ratings: pd.DataFrame) -> pd.DataFrame:
    """Put each arbitrated value, with its source, in place of the automatic one and its reason."""
    settled = ratings[ratings["arbitrated"]].drop_duplicates([*KEY, "metric"], keep="last")
    settled = settled.assign(source="arbitrated by " + settled["rater"]).set_index([*KEY, "metric"])
    scores = scores.set_index([*KEY, "metric"])
    scores.update(settled[["value", "source"]])
    return scores.assign(reason=scores["reason"].mask(scores.index.isin(settled.index))).reset_index()
