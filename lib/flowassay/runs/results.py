"""A scored run as tidy DataFrames."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flowassay.errors import InputError, quote, suggest
from flowassay.kinds.kind import Scorer
from flowassay.kinds.table import KINDS
from flowassay.records import OUTAGE, Metric, Step, Study, Trial, TrialKey, digest, scale_of
from flowassay.runs.scoring import assess_run
from flowassay.runs.userscores import read_scores
from flowassay.stats.clusters import joined
from flowassay.storage import store

KEY = ["case", "arm", "repeat"]
MEASURES = ["tokens", "input_tokens", "output_tokens", "seconds", "cost"]


class Results:
    """What was not measured is NaN in every frame, never zero."""

    def __init__(self, folder: Path, metric: str = "", study: Study | None = None) -> None:
        """Open a run. With `study`, its trials are graded by that version of it, and nothing is stored."""
        run = store.open_run(folder, study)
        self.folder = folder
        self.run, self.study = run, run.study
        self.kind = KINDS[run.study.kind] if run.study.kind else None
        self.arms = [arm.name for arm in run.study.arms]
        self.cases = {case.id: case for case in run.study.cases}
        self.by_key = {trial.key: trial for trial in run.trials}
        self.assessments = assess_run(run, keep=study is None)
        self.user_scores, self._user_lower = read_scores(run)
        self._headline = self.metric_named(metric).name if metric else ""
        self._derived: dict[str, pd.DataFrame] = {}

    def derived(self, name: str, build: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Give the table of this name, which `build` makes once for each state of the run.

        The table must depend on the run alone, so put any parameter, the headline metric too, in its name.
        """
        if name not in self._derived:
            self._derived[name] = build()
        return self._derived[name]

    def metric_named(self, name: str) -> Metric:
        if name not in self.metrics:
            raise InputError(
                f"{self.run.folder}: there is no metric {quote(name)}. {suggest(name, self.metrics)}"
            )
        return self.metrics[name]

    def arm_named(self, name: str) -> str:
        if name not in self.arms:
            raise InputError(f"{self.run.folder}: there is no arm {quote(name)}. {suggest(name, self.arms)}")
        return name

    @cached_property
    def scorer(self) -> Scorer | None:
        return self.kind.scorer(self.study.settings) if self.kind else None

    @property
    def metric(self) -> Metric:
        """The headline metric."""
        return self.metrics[self._headline] if self._headline else self.study_metric

    @property
    def study_metric(self) -> Metric:
        """The metric that the study names, or else the first one."""
        if self.study.metric:
            return self.metrics.get(self.study.metric) or Metric(self.study.metric)
        return next(iter(self.metrics.values()), self.kind.metrics[0] if self.kind else Metric("score"))

    @property
    def success(self) -> Metric | None:
        """The rate that says whether an answer of this kind succeeded."""
        declared = [metric.name for metric in self.kind.metrics if metric.top == 1] if self.kind else []
        return next((self.metrics[name] for name in declared if name in self.metrics), None)

    def group(self, name: str) -> list[Metric]:
        """The measured metrics of one group, with the headline first among the "main" ones."""
        members = [metric for metric in self.metrics.values() if metric.group == name]
        headline = [self.metric] if name == "main" and self.metric.name in self.metrics else []
        return list(dict.fromkeys([*headline, *members]))

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Every metric with at least one value."""
        declared = {metric.name: metric for metric in self.kind.metrics} if self.kind else {}
        measured = set(self.scores["metric"][self.scores["value"].notna()].unique())
        metrics = {name: metric for name, metric in declared.items() if name in measured}
        metrics |= self._undeclared(self.scores)
        binary = self.scores["value"].fillna(0).isin([0, 1]).groupby(self.scores["metric"]).all()
        return {
            name: replace(each, yes_no=each.top == 1 and bool(binary[name])) for name, each in metrics.items()
        }

    def _undeclared(self, scores: pd.DataFrame) -> dict[str, Metric]:
        """The metrics that the kind does not describe, with the scale that was given or that their values show."""
        declared = {metric.name for metric in self.kind.metrics} if self.kind else set()
        values = scores.dropna(subset="value").groupby("metric", sort=False)["value"]
        metrics = {}
        for name, (lowest, highest) in values.agg(["min", "max"]).iterrows():
            if name not in declared:
                bottom, top = self.study.scales.get(name) or scale_of(name, lowest, highest) or (0, None)
                group = "field" if "." in name and name.partition(".")[0] in declared else "main"
                better = name not in (*self.study.lower_is_better, *self._user_lower)
                metrics[name] = Metric(name, top=top, higher_is_better=better, group=group, bottom=bottom)
        return metrics

    @cached_property
    def tags(self) -> pd.DataFrame:
        """One row for each case, one column for each tag."""
        index = pd.Index([case.id for case in self.study.cases], name="case")
        return pd.DataFrame([case.tags for case in self.study.cases], index=index)

    @cached_property
    def clusters(self) -> dict[str, str]:
        return {case.id: case.cluster for case in self.study.cases}

    @property
    def unit(self) -> str:
        """The word for a unit of evidence."""
        alone = len(set(self.clusters.values())) == len(self.clusters) and self.shared_calls.empty
        return "case" if alone else "cluster"

    @cached_property
    def shared_calls(self) -> pd.DataFrame:
        """A row for each `arm`, `case` and `call` in which several cases were answered together."""
        rows = [(trial.arm, trial.case, call) for trial in self.run.trials for call in _shared_calls(trial)]
        return pd.DataFrame(rows, columns=["arm", "case", "call"])

    def _with_clusters(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Cases that shared a call stand or fall together, so within that arm they are one cluster."""
        cluster = scores["case"].map(self.clusters)
        for arm, calls in self.shared_calls.groupby("arm"):
            names = calls["case"].map(self.clusters)
            groups = joined(pd.factorize(names)[0], pd.factorize(calls["call"])[0])
            first = dict(zip(names, names.groupby(groups).transform("first"), strict=True))
            cluster = cluster.mask((scores["arm"] == arm) & cluster.isin(first), cluster.map(first))
        return scores.assign(cluster=cluster)

    @cached_property
    def trials(self) -> pd.DataFrame:
        columns = [*KEY, "termination", "calls", *MEASURES, "finish_reason", "origin", "error"]
        frame = pd.DataFrame(map(_trial_row, self.run.trials), columns=columns)
        return frame.astype(
            dict.fromkeys(MEASURES, float) | {"calls": "Int64", "termination": "str", "error": "str"}
        )

    @cached_property
    def automatic_scores(self) -> pd.DataFrame:
        """The scores before any arbitration."""
        names = dict.fromkeys(name for each in self.assessments.values() for name in each.metrics)
        rows = [
            row for trial in self.run.trials if not trial.failed for row in self._score_rows(trial, names)
        ]
        frame = _scores_frame(rows)
        if any(trial.failed or trial.input_error for trial in self.run.trials):
            frame = self._with_errors(frame)
        return self._with_clusters(frame)

    def _with_errors(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Add what errors mean for each metric. An outage is empty, and a refused input is the worst on its scale."""
        names = scores["metric"].unique()
        imported = scores[scores["source"] != "your scorer"]
        seen = imported.groupby("metric")["value"].agg(["min", "max"])
        worst = {}
        for name, metric in self._undeclared(imported).items():
            least, most = metric.scale or (min(0, seen.loc[name, "min"]), seen.loc[name, "max"])
            # That no answer came says nothing about, say, its toxicity, unless the decision rests on that.
            decides = name == self.study.metric or name in self.study.require
            if metric.group == "main" and (metric.higher_is_better or decides):
                worst[name] = least if metric.higher_is_better else most
        rows: list[tuple[Any, ...]] = []
        for trial in self.run.trials:
            if trial.failed:
                rows += [(*trial.key, name, None, OUTAGE) for name in names]
            elif trial.input_error:
                rows += [(*trial.key, name, value, "refused input") for name, value in worst.items()]
        both = pd.concat([scores, _scores_frame(rows)], ignore_index=True)
        position = {trial.key: index for index, trial in enumerate(self.run.trials)}
        both = both.drop_duplicates([*KEY, "metric"], keep="last")
        order = [position[key] for key in zip(*(both[name].tolist() for name in KEY), strict=True)]
        return both.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)

    def _score_rows(self, trial: Trial, names: dict[str, None]) -> Iterator[tuple[Any, ...]]:
        scored = self.assessments[trial.key].metrics if trial.key in self.assessments else {}
        for name in names:
            yield (*trial.key, name, scored.get(name), "automatic")
        for name, value in trial.recorded.items():
            yield (*trial.key, f"imported_{name}" if name in names else name, value, "imported")
        both = [trial.recorded.get(name) for name in ("compliant", "correct")]
        if {*both} <= {0, 1} and "usable" not in names and "usable" not in trial.recorded:
            yield (*trial.key, "usable", float(all(both)), "automatic")
        for name, value in self.user_scores.get(trial.key, {}).items():
            yield (*trial.key, name, value, "your scorer")

    @cached_property
    def ratings(self) -> pd.DataFrame:
        """Each person's latest value for each trial and metric, with the total of complete ratings."""
        given: dict[tuple[TrialKey, str, bool], dict[str, float | None]] = {}
        for rating in self.run.ratings:
            score = rating.score
            key = score.case, score.arm, score.repeat
            if key in self.assessments and self.by_key[key].fingerprint == rating.fingerprint:
                given.setdefault((key, score.source, rating.arbitrated), {})[score.metric] = score.value
        rows = []
        for (key, rater, arbitrated), values in given.items():
            assert self.scorer and self.kind
            automatic = self.assessments[key].metrics
            parts = [metric.name for metric in self.kind.metrics if metric.group == "rubric"]
            # An arbiter need only settle the disputed parts.
            complete = {part: values.get(part, automatic.get(part) if arbitrated else None) for part in parts}
            if arbitrated or None not in complete.values():
                values = values | {"total": self.scorer.total(complete)}
            rows += [(*key, metric, value, rater, arbitrated) for metric, value in values.items()]
        return pd.DataFrame(rows, columns=[*KEY, "metric", "value", "rater", "arbitrated"]).astype(
            {"arbitrated": bool}
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each trial and metric. An arbitrated value stands, with its source."""
        settled = self.ratings[self.ratings["arbitrated"]].drop_duplicates([*KEY, "metric"], keep="last")
        if settled.empty:
            return self.automatic_scores
        scores = self.automatic_scores.set_index([*KEY, "metric"])
        settled = settled.assign(source="arbitrated by " + settled["rater"]).set_index([*KEY, "metric"])
        scores.update(settled[["value", "source"]])
        return scores.reset_index()

    @cached_property
    def scores_of(self) -> dict[TrialKey, dict[str, float]]:
        """The measured values of `scores`, by trial."""
        measured = self.scores.dropna(subset="value")
        values: dict[TrialKey, dict[str, float]] = {}
        columns = (measured[name].tolist() for name in [*KEY, "metric", "value"])
        for case, arm, repeat, metric, value in zip(*columns, strict=True):
            values.setdefault((case, arm, repeat), {})[metric] = value
        return values

    @cached_property
    def findings(self) -> pd.DataFrame:
        rules = self.kind.rules if self.kind else {}
        rows = (
            (*key, each.code, each.severity, each.node, each.message, each.fix, rule.fault, rule.layer)
            for key, assessment in self.assessments.items()
            for each in assessment.findings
            for rule in [rules[each.code]]
        )
        return pd.DataFrame(
            rows, columns=[*KEY, "code", "severity", "node", "message", "fix", "class", "layer"]
        )

    @cached_property
    def deductions(self) -> pd.DataFrame:
        """Every rubric point that was lost, with the finding that cost it."""
        rows = (
            (*key, metric, points, each.code, each.node, each.message)
            for key, assessment in self.assessments.items()
            for each in assessment.findings
            for metric, points in each.lost.items()
        )
        return pd.DataFrame(rows, columns=[*KEY, "metric", "points", "code", "node", "message"])


def _scores_frame(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    types = {"case": "str", "arm": "str", "repeat": int, "metric": "str", "value": float, "source": "str"}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _shared_calls(trial: Trial) -> list[str]:
    imported = [f"{trial.repeat} {trial.call}"] if trial.call else []
    return imported + [digest(step.request) for step in trial.steps if step.shared > 1 and step.request]


def _sum(steps: list[Step], measure: str) -> float | None:
    """A total with an unknown part is unknown. A tool takes time, and no tokens."""
    values = [
        getattr(step, measure)
        for step in steps
        if not step.error and (step.role != "tool" or measure == "seconds")
    ]
    return None if not values or None in values else sum(values)


def _trial_row(trial: Trial) -> tuple[Any, ...]:
    calls = sum(step.role != "tool" for step in trial.steps) if trial.origin == "sampled" else None
    error = trial.steps[-1].error if trial.steps else None
    measures = (_sum(trial.steps, measure) for measure in MEASURES)
    return (*trial.key, trial.ending, calls, *measures, trial.finish_reason, trial.origin, error)
