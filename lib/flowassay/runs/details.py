"""Tables of what happened within trials: calls, attempts and their causes. They are read from the transcripts once."""

import json
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import pandas as pd

from flowassay.defence import attempts
from flowassay.endings import CRASHED, CUT_OFF_INSIDE, UNREAD, input_error
from flowassay.inputs.comparison import value_at
from flowassay.inputs.values import label
from flowassay.kinds.kind import Assessment
from flowassay.records import Trial, TrialKey, digest
from flowassay.runs.results import KEY, Results
from flowassay.runs.routes import has_declined
from flowassay.runs.trialtables import nodes_table, sent_table
from flowassay.skills.job import CALLS, open_job
from flowassay.skills.pipeline import CallLog
from flowassay.storage import store
from flowassay.targets.toolcalls import DECLINED

DISPUTED, VARIANCE, OTHER, SOUND = (
    "disputed label (suspected)",
    "sampling variance",
    "other fault",
    "no fault",
)
_BY_TRIAL = [
    "trials",
    "findings",
    "deductions",
    "calls",
    "nodes",
    "tool_calls",
    "attempts",
    "causes",
    "outcomes",
    "reviews",
    "second_chances",
]
_CALL_FIGURES = ["size", "seconds", "tokens", "cost", "retries", "fallback", "first_pass_valid"]


def _keys(table: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[KEY])


def _calls_frame(rows: Any, labels: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=[*labels, "role", *_CALL_FIGURES, "error"])
    return table.astype(dict.fromkeys(_CALL_FIGURES, float) | {"error": "str"})


def logged_calls(folder: str | Path) -> pd.DataFrame:
    """Read the log in a skill's output folder, as a table like a run's `calls`. Its `arm` is the skill's name."""
    folder = Path(folder).parent if Path(folder).name == CALLS else Path(folder)
    skill = open_job(folder)[0].skill
    calls = store.read_lines(folder / CALLS, CallLog)
    return _calls_frame(({"arm": skill, **msgspec.structs.asdict(call)} for call in calls), ["arm"])


class Details(Results):
    """A run with the tables that need its transcripts."""

    def within(self, scores: pd.DataFrame) -> Self:
        """Give this run with these scores, and without the trials that they leave out, in any of its tables."""
        if len(scores) == len(self.scores):
            return self
        left_out = _keys(self.scores).difference(_keys(scores))
        view = copy(self)
        tables = {name: getattr(self, name) for name in _BY_TRIAL}
        vars(view).update(
            {name: table[~_keys(table).isin(left_out)] for name, table in tables.items()}, scores=scores
        )
        arms, cases = (set(left_out.unique(name)) - set(view.trials[name]) for name in ("arm", "case"))
        view.arms = [arm for arm in self.arms if arm not in arms]
        view.cases = {name: case for name, case in self.cases.items() if name not in cases}
        view.clusters = {name: self.clusters[name] for name in view.cases}
        view.disputed_labels = self.disputed_labels[~self.disputed_labels["case"].isin(cases)]
        for name in ("coverage", "first_faults"):
            vars(view).pop(name, None)
        # What was left out on purpose is not missing.
        missing = view.coverage["arm"].map(self.coverage.set_index("arm")["missing"])
        view.coverage = view.coverage.assign(missing=view.coverage["missing"].clip(upper=missing))
        return view

    @cached_property
    def calls(self) -> pd.DataFrame:
        """A row for each call to a model. One that several cases shared stands under the first of them."""

        def build() -> pd.DataFrame:
            calls: dict[object, dict[str, Any]] = {}
            for trial in self._with_calls:
                for identity, row in _shares_of_calls(trial):
                    if (call := calls.setdefault(identity, row)) is not row:
                        call["fallback"] += row["fallback"]
                        call["first_pass_valid"] = call["first_pass_valid"] and row["first_pass_valid"]
            return _calls_frame(calls.values(), KEY)

        return self.derived("calls", build)

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """A row for each trial and `node` of an export: what it took, and whether it `failed` or was `cut_off`."""
        has_exports = any("workflow" in arm.target for arm in self.study.arms)
        return (
            self.derived("nodes", lambda: nodes_table(self._with_calls)) if has_exports else nodes_table([])
        )

    @cached_property
    def sent(self) -> pd.DataFrame:
        """A row for each `arm`, `model` and `settings` that its `calls` went out with, and our defaults `left_out`."""
        return self.derived("sent", lambda: sent_table(self.study, self._with_calls))

    @cached_property
    def tool_calls(self) -> pd.DataFrame:
        """A row for each call to a tool, with its arguments, `outcome` and `result`."""

        def rows() -> Iterator[tuple[Any, ...]]:
            for trial in self._with_calls:
                for number, step in enumerate((step for step in trial.steps if step.role == "tool"), 1):
                    asked = step.request["name"], json.dumps(step.request["arguments"], ensure_ascii=False)
                    delay = step.delay if trial.origin == "sampled" else None
                    yield *trial.key, number, *asked, step.fault or "ok", delay, step.seconds, step.reply

        columns = [*KEY, "call", "tool", "arguments", "outcome", "delay", "seconds", "result"]
        return self.derived("tool_calls", lambda: pd.DataFrame(rows(), columns=columns))

    @cached_property
    def attempts(self) -> pd.DataFrame:
        """A row for each answer within a trial, where `attempt` 0 is the first and the others are repairs.

        It says whether the answer was `compliant`, `correct` and `usable`, what a repair of it `needs`, its value
        of the study's `labels` field, and whether it broke a schema that the server was asked to enforce.
        """
        flags = dict.fromkeys(["compliant", "correct", "usable"], float) | {"unenforced": bool}
        columns = [*KEY, "attempt", *flags, "needs", "label"]
        types = flags | {"attempt": int, "needs": "str", "label": "str"}
        return self.derived(
            "attempts", lambda: pd.DataFrame(self._attempt_rows(), columns=columns).astype(types)
        )

    def _attempt_rows(self) -> Iterator[tuple[Any, ...]]:
        constrained = {arm.name for arm in self.study.arms if arm.defence and arm.defence.response_format}
        field = self.study.settings.get("labels")
        for key, assessment in self.assessments.items():
            assert self.kind
            for number, attempt in enumerate(assessment.attempts):
                rules = [self.kind.rules[code] for code in attempt.codes]
                unenforced = False
                if (
                    not number
                    and key[1] in constrained
                    and any(each.layer == self.kind.layers[0] for each in rules)
                ):
                    # An answer that was cut off, or left out of its chunk's reply, breaks no constraint.
                    first = self.by_key[key].attempts[:1]
                    unenforced = any(step.finish_reason != "length" and step.part != "" for step in first)
                flags = attempt.compliant, attempt.correct, attempt.correct and attempt.compliant, unenforced
                needs = "trim or adjust" if all(rule.adjusts for rule in rules) else "new content"
                given = label(value_at(attempt.value, field)) if field else None
                yield *key, number, *flags, needs if rules else None, given or None

    @cached_property
    def disputed_labels(self) -> pd.DataFrame:
        """The fields on which every readable answer, from every arm, gives the same unexpected value."""
        columns = ["case", "field", "expected", "every_answer_says", "answers"]
        return self.derived("disputed_labels", lambda: pd.DataFrame(self._disputed_rows(), columns=columns))

    def _disputed_rows(self) -> Iterator[tuple[Any, ...]]:
        by_case: dict[str, dict[TrialKey, Assessment]] = defaultdict(dict)
        for key, assessment in self.assessments.items():
            by_case[key[0]][key] = assessment
        for case in self.study.cases:
            answers = by_case[case.id]
            readable = {
                key: each for key, each in answers.items() if each.attempts and each.attempts[-1].value
            }
            if len(readable) > 1 and {key[1] for key in readable} == {key[1] for key in answers}:
                first, *others = readable.values()
                for field, given in first.wrong.items():
                    if all(other.wrong.get(field) == given for other in others):
                        yield case.id, field, str(case.expected[field]), given, len(readable)

    @cached_property
    def causes(self) -> pd.DataFrame:
        """A row for each trial and `cause` of its going wrong. A trial may have several, and an outage has none."""
        columns = [*KEY, "termination", "cause"]
        return self.derived("causes", lambda: pd.DataFrame(self._cause_rows(), columns=columns))

    def _cause_rows(self) -> Iterator[tuple[Any, ...]]:
        grades = {key: _grade(each) for key, each in self.assessments.items() if each.attempts}
        disputed = set(self.disputed_labels["case"])
        best: dict[tuple[str, str], int] = defaultdict(int)
        for key, grade in grades.items():
            best[key[:2]] = max(best[key[:2]], grade)
        for key, grade in grades.items():
            trial, assessment = self.by_key[key], self.assessments[key]
            replies, examples = (
                [step.answer for step in trial.attempts],
                [step.example for step in trial.attempts],
            )
            found = list(attempts.causes(assessment.attempts, replies, examples))
            if key[0] in disputed and assessment.wrong:
                found.append(DISPUTED)
            if grade < best[key[:2]]:
                found.append(VARIANCE)
            for cause in found or [SOUND if grade == 2 else OTHER]:
                yield *key, trial.ending, cause

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """A row for each imported trial that came with the `outcome` that a real server gave it."""
        return self.derived("outcomes", lambda: self._having("outcome"))

    def _having(self, fact: str) -> pd.DataFrame:
        return self._facts[[*KEY, fact]].dropna(ignore_index=True)

    @cached_property
    def second_chances(self) -> pd.DataFrame:
        """A row for each trial of a route in which one arm declined the input, and its fallback answered."""

        def rows() -> Iterator[tuple[Any, ...]]:
            routes = {arm.name: arm.route for arm in self.study.arms if arm.route}
            for trial in self.run.trials if routes else ():
                if trial.passed_on == DECLINED and not has_declined(routes[trial.arm], trial):
                    yield *trial.key, self.cases[trial.case].input, *trial.route, trial.output

        columns = [*KEY, "input", "declined_by", "answered_by", "answer"]
        return self.derived("second_chances", lambda: pd.DataFrame(rows(), columns=columns))

    @cached_property
    def lengths(self) -> pd.DataFrame:
        """A row for each trial that has an output, with its number of `characters`."""
        return self.derived("lengths", lambda: self._having("characters"))

    @cached_property
    def days(self) -> list[str]:
        """The dates on which trials were sampled, in order."""

        def build() -> pd.DataFrame:
            days = self._facts["finished"].dropna().str[:10].unique()
            return pd.DataFrame({"day": sorted(days)}, dtype="str")

        return list(self.derived("days", build)["day"])

    @cached_property
    def stamps(self) -> pd.DataFrame:
        """A row for each sampled trial: its `arm`, when it `finished`, and a `stamp` that no other sampling repeats."""
        facts = self._facts[self._facts["origin"] == "sampled"]
        telling = facts[["case", "repeat", "finished", "seconds", "tokens", "characters"]]
        return facts[["arm", "finished"]].assign(stamp=pd.util.hash_pandas_object(telling, index=False))

    @cached_property
    def unused(self) -> dict[str, int]:
        """Count the stored trials that are `superseded` by a change to the study, or were `retried` after an outage."""

        def build() -> pd.DataFrame:
            return pd.DataFrame([{"superseded": self.run.superseded, "retried": len(self.run.retried)}])

        return self.derived("unused", build).iloc[0].to_dict()

    @cached_property
    def reviews(self) -> pd.DataFrame:
        """Each reviewer's latest word on each trial that is still current."""
        rows = [
            (*review.key, review.reviewer, review.cause, review.tool, review.fix, review.minutes)
            for review in store.read_lines(self.folder / store.REVIEWS, store.Review)
            if review.key in self.by_key and self.by_key[review.key].fingerprint == review.fingerprint
        ]
        table = pd.DataFrame(
            rows, columns=[*KEY, "reviewer", "root_cause", "tool", "suggested_fix", "minutes"]
        )
        return table.drop_duplicates([*KEY, "reviewer"], keep="last").astype({"minutes": float})

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """Count each arm's trials: answered, lost to an outage, or missing. An arm's own failure counts as answered."""
        trials = self.trials
        failed = trials["termination"] == "provider_error"

        def count(rows: pd.Series) -> pd.Series:
            return trials["arm"][rows].value_counts().reindex(self.arms, fill_value=0)

        table = pd.DataFrame({"answered": count(~failed), "provider_errors": count(failed)})
        table["missing"] = len(self.cases) * self.study.repeats - table.sum(axis=1)
        if self.study.sources:
            # Imported arms may differ in their repeats, so only a case with no trial is missing.
            sampled = table.index.isin([arm.name for arm in self.study.arms if arm.is_sampled])
            untried = len(self.cases) - trials.groupby("arm")["case"].nunique()
            table["missing"] = table["missing"].where(sampled, untried)
        if self.study.race:
            # Each arm has been tried on all the cases up to its last look, and has no need of the others.
            stopped = table.index.map(self.reached) < 1
            table["not_raced"] = table["missing"].where(stopped, 0)
            table["missing"] -= table["not_raced"]
        errors = trials["error"][~failed].dropna().map(input_error).reindex(trials.index)
        table["refused_inputs"] = count(~failed & trials["error"].notna() & ~errors.isin([CRASHED, UNREAD]))
        table["crashed"], table["unread_replies"] = count(errors == CRASHED), count(errors == UNREAD)
        table["cut_off"] = (
            count(trials["finish_reason"].isin(["length", CUT_OFF_INSIDE]))
            if trials["finish_reason"].count()
            else None
        )
        return table.rename_axis("arm").reset_index()

    @cached_property
    def first_faults(self) -> pd.DataFrame:
        """One finding for each failed answer: an error of its gravest class, as later ones often follow from it."""
        errors = self.findings[self.findings["severity"] == "error"]
        gravity = errors["class"].map({name: rank for rank, name in enumerate(self.faults)})
        return errors.loc[gravity.sort_values(kind="stable").index].drop_duplicates(KEY).sort_index()

    @property
    def faults(self) -> dict[str, str]:
        """What each class of fault means, gravest first."""
        return dict(self.kind.faults) if self.kind else {}

    @property
    def meanings(self) -> dict[str, str]:
        """What each finding's code means."""
        return {code: rule.about for code, rule in self.kind.rules.items()} if self.kind else {}

    @property
    def layers(self) -> list[str]:
        """The layers of checking, in the order in which an answer meets them."""
        return list(self.kind.layers) if self.kind else []

    @cached_property
    def slices(self) -> pd.DataFrame:
        """The `tags` with 2 to 12 values, scenario and difficulty first. Each is a category, from easy to hard."""
        few = [tag for tag in self.tags if 2 <= self.tags[tag].nunique() <= 12]
        order = {"easy": 0, "medium": 1, "hard": 2}
        levels = {
            tag: sorted(
                self.tags[tag].dropna().unique(), key=lambda level: (order.get(level.lower(), 3), level)
            )
            for tag in sorted(few, key=lambda tag: (tag != "scenario", tag != "difficulty"))
        }
        return self.tags[list(levels)].astype(
            {tag: pd.CategoricalDtype(each) for tag, each in levels.items()}
        )


def _grade(assessment: Assessment) -> int:
    """Grade a trial 2 if it was right at once, 1 if right after repair, and 0 if not right in the end."""
    if any(finding.severity == "error" for finding in assessment.findings):
        return 0
    return 2 if len(assessment.attempts) == 1 else 1


def _shares_of_calls(trial: Trial) -> Iterator[tuple[object, dict[str, Any]]]:
    """Each call of a sampled trial, after something that is the same in every trial that shared it."""
    earlier = 0
    for index, step in enumerate(trial.steps):
        if trial.origin != "sampled" or not step.is_call:
            earlier += step.role in ("generate", "repair")
            continue
        # A workflow's answer stands with its last call.
        ends = next(
            (each for each in trial.steps[index + 1 : index + 2] if step.node and each.nodes is not None),
            step,
        )
        is_rejected = bool(ends.error and input_error(ends.error)) and ends is trial.steps[-1]
        is_first_answer = (ends.is_attempt or is_rejected) and not earlier
        shared = step.shared > 1 and (trial.arm, trial.repeat, step.seconds, digest(step.request))
        row = {
            **dict(zip(KEY, trial.key, strict=True)),
            "role": step.role,
            "size": step.shared,
            "seconds": step.seconds,
            "tokens": step.tokens and step.tokens * step.shared,
            "cost": step.cost and step.cost * step.shared,
            "retries": step.retries + (earlier if step.role != "review" else 0),
            "fallback": int(ends is trial.steps[-1] and trial.ending in ("degraded", "rejected")),
            "first_pass_valid": not (ends.violations or is_rejected) if is_first_answer else None,
            "error": step.error or ends.error,
        }
        yield shared or (trial.key, index), row
        earlier += step.role in ("generate", "repair")
