"""The tables of scores: from the grader, imports and users' scorers, and from people."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowassay.endings import input_error
from flowassay.kinds.kind import Assessment
from flowassay.kinds.table import kind_of
from flowassay.records import JUDGE, OUTAGE, UNMEASURED, Judge, Study, Trial, TrialKey
from flowassay.runs.metrics import undeclared_metrics
from flowassay.runs.trialtables import KEY, in_batches
from flowassay.runs.userscores import stored_grades
from flowassay.stats.clusters import joined
from flowassay.storage.scores import Grade
from flowassay.storage.store import StoredRun
from flowassay.storage.trials import uncollected

USERS = "your scorer"
_UNJUDGED = Grade(error="The judge has not scored it yet. Run the study.")
# A metric, its value, its source and its reason.
Row = tuple[Any, ...]


@uncollected()
def scores_table(run: StoredRun, trials: pd.DataFrame, grades: Mapping[TrialKey, Grade]) -> pd.DataFrame:
    """Give a row for each of the run's `trials` and each metric, from the kind's `grades` and all that is stored."""
    names = _metrics_in(grades)
    stored = stored_grades(run)
    users = [(own, _metrics_in(own) or [each.scorer]) for each, own in stored.items() if not each.is_judge]
    judges = {each.scorer: own for each, own in stored.items() if each.is_judge}

    def rows_of(trial: Trial) -> list[Row]:
        key, rows = trial.key, list[Row]()
        judged = {name: next(_rows(own.get(key, _UNJUDGED), [name], JUDGE)) for name, own in judges.items()}
        if key in grades:
            rows += _settled(_rows(grades[key], names, "automatic"), judged, run.study.judges)
        rows += judged.values()
        rows += _imported_rows(trial.recorded, names)
        for own, all_names in users:
            if grade := own.get(key):
                rows += _rows(grade, all_names if grade.error else list(grade.metrics), USERS)
        return rows

    failed = (trials["termination"] == "provider_error").to_numpy()
    answered, frames = iter(np.flatnonzero(~failed).tolist()), []
    for batch in in_batches(run.only(~failed), "Gathering scores"):
        frames.append(_scores_frame(zip(map(rows_of, batch), answered, strict=False)))
    scores = _with_errors(run.study, trials, pd.concat(frames, ignore_index=True))
    keys = trials[KEY].take(scores.pop("trial").to_numpy()).reset_index(drop=True)
    return pd.concat([keys, scores], axis=1)


def _metrics_in(grades: Mapping[TrialKey, Grade]) -> list[str]:
    return list(dict.fromkeys(name for grade in grades.values() for name in grade.metrics))


def _rows(grade: Grade, names: list[str], source: str) -> Iterator[Row]:
    """A failed score has an outage's source, as that tells a missing value from one that does not apply.

    So does the source of a score that the grader could not measure.
    """
    unmeasured = {each.node: each.message for each in grade.findings if each.code == UNMEASURED}
    for name in names:
        if name in unmeasured:
            yield name, None, UNMEASURED, unmeasured[name]
            continue
        reason = grade.error or grade.reasons.get(name)
        yield name, grade.metrics.get(name), OUTAGE if grade.error else source, reason


def _settled(rows: Iterable[Row], judged: Mapping[str, Row], judges: Mapping[str, Judge]) -> Iterator[Row]:
    """Let a judge have the last word on the metric that it settles, wherever the grader found no fault."""
    verdicts = {judges[name].settles: row for name, row in judged.items() if judges[name].settles}
    for name, value, source, reason in rows:
        is_open = name in verdicts and (value == 1 or source == UNMEASURED)
        yield (name, *(verdicts[name][-3:] if is_open else (value, source, reason)))


def _imported_rows(recorded: Mapping[str, float | None], graded: list[str]) -> list[Row]:
    rows: list[Row] = [
        (f"imported_{name}" if name in graded else name, value, "imported", None)
        for name, value in recorded.items()
    ]
    both = {recorded.get("compliant"), recorded.get("correct")}
    if both <= {0, 1} and "usable" not in graded and "usable" not in recorded:
        rows.append(("usable", float(all(both)), "automatic", None))
    return rows


def _scores_frame(groups: Iterable[tuple[list[Row], int]]) -> pd.DataFrame:
    """Make a table of each trial's rows, with that `trial`'s position in the run."""
    rows: list[Row] = []
    positions: list[int] = []
    for own, position in groups:
        rows += own
        positions += [position] * len(own)
    metric, value, source, reason = ([row[place] for row in rows] for place in range(4))
    texts = pd.DataFrame({"metric": metric, "source": source, "reason": reason}, dtype="str")
    texts.insert(1, "value", np.array(value, float))
    return texts.assign(trial=np.array(positions, int))


def _with_errors(study: Study, trials: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Add what errors mean for each metric. An outage is empty, and a refused input is the worst on its scale."""
    failed = trials["termination"] == "provider_error"
    refused = trials["error"].isin(
        [error for error in trials["error"].dropna().unique() if input_error(error)]
    )
    if not (failed | refused).any():
        return scores
    names = scores["metric"].unique().tolist()
    imported = scores[scores["source"] != USERS]
    seen = imported.groupby("metric")["value"].agg(["min", "max"])
    worst = {}
    for name, metric in undeclared_metrics(study, imported).items():
        least, most = metric.scale or (min(0, seen.loc[name, "min"]), seen.loc[name, "max"])
        # That no answer came says nothing about, say, its toxicity, unless the decision rests on that.
        decides = name == study.metric or name in study.require
        if metric.group == "main" and (metric.higher_is_better or decides):
            worst[name] = least if metric.higher_is_better else most
    errors = trials["error"].astype(object).where(trials["error"].notna(), None)
    outages = (([(name, None, OUTAGE, error) for name in names], at) for at, error in errors[failed].items())
    refusals = (
        ([(*each, "refused input", error) for each in worst.items()], at)
        for at, error in errors[refused].items()
    )
    both = pd.concat([scores, _scores_frame(outages), _scores_frame(refusals)], ignore_index=True)
    return both.drop_duplicates(["trial", "metric"], keep="last").sort_values(
        "trial", kind="stable", ignore_index=True
    )


def spending_table(trials: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Give the `trials`' cost, tokens or seconds as rows of scores. What an outage took is no answer's figure."""
    rows = trials.melt([*KEY, "termination", "error"], names, var_name="metric")
    failed = rows.pop("termination") == "provider_error"
    return rows.assign(
        value=rows["value"].mask(failed),
        source=pd.Series("measured", rows.index).mask(failed, OUTAGE),
        reason=rows.pop("error"),
    )


def with_clusters(scores: pd.DataFrame, clusters: dict[str, str], shared_calls: pd.DataFrame) -> pd.DataFrame:
    """Add each row's cluster. Cases that shared a call stand or fall together, so within that arm they are one."""
    codes, cases = scores["case"].factorize()
    cluster = pd.Series(cases.map(clusters).astype("str").take(codes), scores.index)
    for arm, calls in shared_calls.groupby("arm"):
        names = calls["case"].map(clusters)
        groups = joined(pd.factorize(names)[0], pd.factorize(calls["call"])[0])
        first = dict(zip(names, names.groupby(groups).transform("first"), strict=True))
        cluster = cluster.mask((scores["arm"] == arm) & cluster.isin(first), cluster.map(first))
    return scores.drop(columns="reason").assign(cluster=cluster, reason=scores["reason"])


def ratings_table(run: StoredRun, assessments: Mapping[TrialKey, Assessment]) -> pd.DataFrame:
    """Give each person's latest value for each trial and metric, with the total of complete ratings."""
    rated = run.trials if run.ratings else ()
    fingerprints = {trial.key: trial.fingerprint for trial in rated if trial.key in assessments}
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
