"""A scored run: tidy DataFrames that are derived once, and transcripts on demand."""

import dataclasses
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.kinds.kind import Assessment, Scorer
from flowassay.kinds.table import KINDS
from flowassay.records import SPENDING, Metric, Study, Trial, TrialKey
from flowassay.runs import labels, scoretables, trialtables
from flowassay.runs.grading import engine_grades, grade_run
from flowassay.runs.looks import Looks
from flowassay.runs.metrics import metrics_table
from flowassay.runs.trialtables import KEY, TRIAL_COLUMNS
from flowassay.runs.userscores import stored_metrics
from flowassay.runs.versions import package_version
from flowassay.storage import store
from flowassay.storage.scores import Grade
from flowassay.storage.tables import TableCache, file_states
from flowassay.storage.trials import PACKED_TRIALS, TRIALS, TrialFiles


def _without(grades: dict[TrialKey, Grade], names: Collection[str]) -> dict[TrialKey, Grade]:
    """Leave out the built-in metrics, such as f1, whose place a user's scorer takes."""
    if not names:
        return grades
    return {
        key: replace(
            grade, metrics={name: value for name, value in grade.metrics.items() if name not in names}
        )
        for key, grade in grades.items()
    }


class Results:
    """A run, whose answers are graded when their scores are first asked for. What was not measured is NaN."""

    def __init__(self, folder: Path, metric: str = "", study: Study | None = None) -> None:
        """Open a run. With `study`, its trials are graded by that version of it, and nothing is stored."""
        self.folder, self._files = folder, file_states(folder)
        self.study = study or store.read_snapshot(folder)
        self.kind = KINDS[self.study.kind] if self.study.kind else None
        self.arms = [arm.name for arm in self.study.arms]
        self.cases = {case.id: case for case in self.study.cases}
        self._tables = TableCache(
            folder, self._files, [package_version(), self.study], may_store=study is None
        )
        self.version = self._tables.version
        self._derived: dict[str, pd.DataFrame] = {}
        self.chosen_metric = metric

    def grade(self) -> Self:
        """Grade what has not been graded, and read the scores, which then stay as they are whatever the folder does."""
        _ = self.metrics, self.metric, self.ratings
        if "scores" not in self._derived and not self._tables.hold("scores"):
            self._stored_scores()
        if "run" in vars(self):  # The trials are open, so spare later loads from opening them.
            _ = self.trials, self.findings, self.deductions, self.tags
        return self

    def derived(self, name: str, build: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Give the table of this name, which `build` makes once for each state of the run and of flowassay.

        The table must depend on the run alone, so put any parameter, the headline metric too, in its name.
        """
        if name not in self._derived:
            self._derived[name] = self._tables.get(name, build)
        return self._derived[name]

    def release_tables(self) -> None:
        """Free the memory that the tables take. Each is read again when it is next asked for."""
        self._derived.clear()
        for name in [name for name, value in vars(self).items() if isinstance(value, pd.DataFrame)]:
            delattr(self, name)
        pa.default_memory_pool().release_unused()

    def from_scores(self, name: str, build: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        """Do as `derived` does for a table that is made from the `scores`, unless those may have been edited."""
        if "scores" in vars(self):
            return build(self.scores)
        return self.derived(name, lambda: build(self.unedited_scores)).copy()

    @cached_property
    def ratings(self) -> pd.DataFrame:
        """Each person's latest value for each trial and metric."""

        def build() -> pd.DataFrame:
            of_parts = [each for each in self.run.ratings if not labels.is_label(each)]
            return scoretables.ratings_table(
                dataclasses.replace(self.run, ratings=of_parts), self.assessments
            )

        return self.derived("ratings", build)

    @cached_property
    def _given_scores(self) -> pd.DataFrame:
        """What graders, judges and imports gave, with any imported labels still among it."""
        return scoretables.scores_table(
            self.run, self._facts, _without(self._grades, stored_metrics(self.run))
        )

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Each person's latest label for each answer and judged metric."""
        return self.derived("labels", lambda: labels.labels_table(self.run, self._given_scores))

    @cached_property
    def automatic_scores(self) -> pd.DataFrame:
        """The `scores` before any arbitration."""
        return self._stored_scores().copy(deep=False)

    def _stored_scores(self) -> pd.DataFrame:
        def build() -> pd.DataFrame:
            scores = labels.with_labels(self.study, self._given_scores, self.labels)
            del self._given_scores
            return scoretables.with_clusters(scores, self.clusters, self.shared_calls)

        return self.derived("scores", build)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each trial and metric, in which an arbitrated value stands."""
        return self.unedited_scores.copy(deep=False)

    @cached_property
    def unedited_scores(self) -> pd.DataFrame:
        """The `scores` of this `version` of the run, whatever a notebook has done to those."""
        return self.with_spending(self._arbitrated_scores(), self._chosen_spending.values())

    def _arbitrated_scores(self) -> pd.DataFrame:
        scores = self._stored_scores()
        if self.ratings["arbitrated"].any():
            scores = scoretables.with_arbitration(scores, self.ratings)
        return self.marked(scores)

    @property
    def _chosen_spending(self) -> dict[str, Metric]:
        """Cost, tokens or seconds is among the `metrics` and the `scores` only while it is the headline."""
        name = self.chosen_metric
        return {name: self._spending(name)} if name in SPENDING and name not in self._scored_metrics else {}

    def _spending(self, name: str) -> Metric:
        if self.trials[name].isna().all():
            advice = " Give its arms a price, or compare tokens." if name == "cost" else ""
            raise InputError(f"{self.folder}: no trial has recorded its {name}.{advice}")
        return SPENDING[name]

    def with_spending(self, scores: pd.DataFrame, metrics: Iterable[Metric]) -> pd.DataFrame:
        """Add the rows that the `scores` lack for any of these metrics that is the trials' cost, tokens or seconds."""
        names = [
            each.name for each in metrics if each.is_spending and not (scores["metric"] == each.name).any()
        ]
        if not names:
            return scores
        rows = scoretables.spending_table(self.trials, names)
        rows = scoretables.with_clusters(rows, self.clusters, self.shared_calls)
        return pd.concat([scores, self.marked(rows) if "look" in scores else rows], ignore_index=True)

    @cached_property
    def looks(self) -> Looks:
        return Looks(self.study)

    @cached_property
    def reached(self) -> dict[str, float]:
        """Each arm's last look in a race, as a share of the cases."""
        return self.looks.reached(self.trials)

    def marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Mark rows of trials or scores with their looks if the run was raced, so that the analysis allows for it."""
        return self.looks.marked(rows, self.reached) if self.study.race else rows

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Every metric that has a value, by its name."""
        return self._scored_metrics | self._chosen_spending

    @cached_property
    def _scored_metrics(self) -> dict[str, Metric]:
        def build() -> pd.DataFrame:
            users = {name: scorer.higher_is_better for name, scorer in stored_metrics(self.run).items()}
            return metrics_table(self.study, self._arbitrated_scores(), users)

        return {
            fields["name"]: Metric(**fields) for fields in self.derived("metrics", build).to_dict("records")
        }

    @cached_property
    def run(self) -> store.StoredRun:
        """The transcripts that the run had when it was opened. Sampling and importing only add to them."""
        now = file_states(self.folder)
        size, size_now = (files.get(TRIALS, (0, 0))[0] for files in (self._files, now))
        if size_now < size or now.get(PACKED_TRIALS) != self._files.get(PACKED_TRIALS):
            raise InputError(f"{self.folder}: the run was replaced after it was loaded. Load it again.")
        files = TrialFiles(self.folder, size)

        def build() -> pd.DataFrame:
            found = store.places_in(files, self.study)
            use = np.repeat(np.arange(len(found), dtype="int8"), list(map(len, found)))
            return pd.DataFrame({"place": np.concatenate(found), "use": use})

        table = self._tables.get("places", build)
        places = (array("q", table["place"][table["use"] == use].to_numpy().tobytes()) for use in range(3))
        return store.run_at(self.folder, self.study, files, store.Places(*places))

    @property
    def _facts(self) -> pd.DataFrame:
        return self.derived("facts", lambda: trialtables.facts_table(self.run.trials))

    @property
    def _with_calls(self) -> Sequence[Trial]:
        """The trials that have calls to tell of, which most imported ones have not."""
        has_calls = self._facts["has_calls"]
        return self.run.only(has_calls) if has_calls.any() else ()

    @cached_property
    def by_key(self) -> dict[TrialKey, Trial]:
        return {trial.key: trial for trial in self.run.trials}

    def transcript(self, case: str, arm: str, repeat: int | None = None) -> Trial:
        """Read one trial whole, without parsing the others. The default is the first repeat that there is."""
        refuse_unknown(case, self.cases, f"{self.folder}: there is no case {quote(case)}.")
        keys = self._facts[KEY]
        own = keys[(keys["case"] == case) & (keys["arm"] == self.arm_named(arm))]
        for position, found in own["repeat"].items():
            if repeat in (None, found):
                return self.run.trials[position]
        raise InputError(f"{self.folder}: {quote(arm)} has no such trial of {quote(case)}.")

    @cached_property
    def _grades(self) -> dict[TrialKey, Grade]:
        grades = grade_run(self.run, keep=self._tables.may_store)
        if any(grade.error for grade in grades.values()):
            self._tables.may_store = False  # So that the next load tries them again.
        return grades

    @cached_property
    def assessments(self) -> dict[TrialKey, Assessment]:
        """What the kind's grader made of each answer."""
        return {
            key: Assessment(grade.metrics, grade.findings, grade.attempts, grade.wrong, grade.walks)
            for key, grade in self._grades.items()
            if not grade.error
        }

    def metric_named(self, name: str) -> Metric:
        """Find a metric, or else the trials' cost, tokens or seconds. A score with such a name comes first."""
        refuse_unknown(name, self.metrics | SPENDING, f"{self.folder}: there is no metric {quote(name)}.")
        return self.metrics.get(name) or self._spending(name)

    def metric_or_headline(self, name: str) -> Metric:
        return self.metric_named(name) if name else self.metric

    def arm_named(self, name: str) -> str:
        refuse_unknown(name, self.arms, f"{self.folder}: there is no arm {quote(name)}.")
        return name

    @cached_property
    def scorer(self) -> Scorer | None:
        return self.kind.scorer(self.study.settings) if self.kind else None

    @cached_property
    def was_run(self) -> bool:
        """Whether the grades come from an engine that is installed apart. That holds for all arms or for none."""
        needs_one = self.scorer and self.scorer.on_engine(self.study.cases)
        return bool(needs_one and engine_grades(self.run))

    @property
    def metric(self) -> Metric:
        """The headline metric."""
        return self.metric_named(self.chosen_metric) if self.chosen_metric else self.study_metric

    @property
    def study_metric(self) -> Metric:
        """The metric that the study names, or else the first one."""
        if self.study.metric:
            return self.metrics.get(self.study.metric) or Metric(self.study.metric)
        first = self.kind.metrics[0] if self.kind else Metric("score")
        return next(iter(self._scored_metrics.values()), first)

    @property
    def quality(self) -> Metric:
        """The headline, or the study's own metric where the headline is cost, tokens or seconds."""
        return self.study_metric if self.metric.is_spending else self.metric

    @property
    def success(self) -> Metric | None:
        """The rate that says whether an answer of this kind succeeded."""
        declared = [metric.name for metric in self.kind.metrics if metric.maximum == 1] if self.kind else []
        return next((self.metrics[name] for name in declared if name in self.metrics), None)

    def group(self, name: str) -> list[Metric]:
        """List the measured metrics of one group, with the headline first among the "main" ones."""
        members = [metric for metric in self.metrics.values() if metric.group == name]
        headline = [self.metric] if name == "main" and self.metric.name in self.metrics else []
        return list(dict.fromkeys([*headline, *members]))

    @cached_property
    def tags(self) -> pd.DataFrame:
        """One row for each case, one column for each tag."""
        rows, index = [case.tags for case in self.study.cases], pd.Index(list(self.cases), name="case")
        return self.derived("tags", lambda: pd.DataFrame(rows, index=index))

    def cases_with(self, tags: Mapping[str, Any]) -> pd.Index:
        """Find the cases that have each tag's value, or one of its list of values."""
        kept = pd.Series(True, self.tags.index)
        for tag, given in tags.items():
            refuse_unknown(tag, self.tags, f"The cases have no tag {quote(tag)}.")
            levels = dict.fromkeys(self.tags[tag].dropna().unique())
            values = [str(each) for each in (given if pd.api.types.is_list_like(given) else [given])]
            for value in values:
                refuse_unknown(value, levels, f"No case has the {tag} {quote(value)}.")
            kept &= self.tags[tag].isin(values)
        if tags and not kept.any():
            asked = " and ".join(f"the {tag} {quote(given)}" for tag, given in tags.items())
            raise InputError(f"No case has {asked}.")
        return kept.index[kept]

    def scores_of(self, metric: Metric, tags: Mapping[str, Any]) -> pd.DataFrame:
        """Give one metric's rows of the `scores`, on the `cases_with` these tags."""
        scores = self.with_spending(self.scores[self.scores["metric"] == metric.name], [metric])
        return scores[scores["case"].isin(self.cases_with(tags))] if tags else scores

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
        return self.derived("shared_calls", lambda: trialtables.shared_calls_table(self._with_calls))

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self.derived("trials", lambda: self._facts[TRIAL_COLUMNS])

    @cached_property
    def findings(self) -> pd.DataFrame:
        rules = self.kind.rules if self.kind else {}
        return self.derived("findings", lambda: trialtables.findings_table(self.assessments, rules))

    @cached_property
    def deductions(self) -> pd.DataFrame:
        """Every rubric point that was lost, with the finding that cost it."""
        return self.derived("deductions", lambda: trialtables.deductions_table(self.assessments))
