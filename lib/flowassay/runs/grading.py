"""A kind's own grader as a scorer. Its grades are derived, so they are made on demand and may be deleted."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from msgspec import structs

from flowassay.errors import InputError, quote
from flowassay.kinds.kind import Scorer
from flowassay.kinds.table import IGNORED_REPLY, kind_of, unanswered_code
from flowassay.records import Case, Finding, Study, Trial, TrialKey, digest
from flowassay.runs.scoring import TrialScorer, failures_in, is_lacking, score_missing
from flowassay.runs.versions import ABOVE_GRADERS, package_version
from flowassay.storage.durable import Append, write_lines
from flowassay.storage.scores import ENGINE, Grade, Scored, read_score_log
from flowassay.storage.store import DERIVED, StoredRun, appending_shared, read_scores
from flowassay.work.parallel import spread
from flowassay.work.progress import progress

# A pass appends to the first, and ends by compressing all that still counts into the second.
_UNFINISHED, _FINISHED = f"{DERIVED}/grades.jsonl", f"{DERIVED}/grades.jsonl.gz"
_TRIALS_IN_A_JOB = 100


def grade_trial(grader: Scorer, success: str, case: Case, trial: Trial) -> Grade:
    """Grade a trial. A metric's reason is the findings that cost it points, and that of `success` the first error."""
    assessment = grader.assess(case, trial)
    findings = assessment.findings
    # Where a case must be declined, a refusal is no failure.
    if trial.input_error and not assessment.metrics.get(success):
        # It is graded as an empty answer, with the real reason in place of the finding for that.
        lost = findings[0].lost if findings else {}
        code, said = unanswered_code(trial.input_error), trial.steps[-1].reply
        node = _stopped_at(trial)
        if code == "unread-reply":
            said = next((step.reply for step in reversed(trial.steps) if step.node == node), None)
        message = f"{trial.error}: {quote(said, 300)}" if said else str(trial.error)
        findings = [Finding(code, "error", message, node, lost=lost)]
    findings = [*_ignored_replies(trial, any(each.severity == "error" for each in findings)), *findings]
    costly = {
        metric: [each.message for each in findings if metric in each.lost] for metric in assessment.metrics
    }
    if assessment.metrics.get(success) == 0:
        costly[success] = [each.message for each in findings if each.severity == "error"][:1]
    reasons = {metric: " ".join(messages) for metric, messages in costly.items() if messages}
    return Grade(
        assessment.metrics, reasons, findings, assessment.attempts, assessment.wrong, assessment.walks
    )


def _stopped_at(trial: Trial) -> str:
    """Find the node that the error of a workflow's trial names, if it names one."""
    failed = (each.node for each in trial.steps[-1].nodes or () if each.error)
    return next((node for node in failed if f"the node {quote(node)}" in str(trial.error)), "")


def _ignored_replies(trial: Trial, has_failed: bool) -> Iterator[Finding]:
    """Report the nodes that went on without their model's reply. It is an error only in a failed answer."""
    latest = {each.node: (each, step) for step in trial.steps for each in step.nodes or () if each.ignored}
    for node, (runs, step) in latest.items():
        message = f"The node {quote(node)} could not use the model's reply: {runs.ignored}."
        yield Finding(
            IGNORED_REPLY, "error" if has_failed and step is trial.steps[-1] else "warning", message, node
        )


def engine_grades(run: StoredRun) -> dict[TrialKey, Grade] | None:
    """Give the stored grades from an engine, if every answered trial has one. Arms are never graded in two ways."""
    log = read_scores(run.folder)
    applied = log.applied.get(ENGINE)
    if not (applied and applied.version.startswith(f"{digest(run.study.settings)}-")):
        return None
    known = log.grades(ENGINE, applied.version)
    is_whole = all(subject in known for subject in run.subjects.values())
    return {key: known[subject] for key, subject in run.subjects.items()} if is_whole else None


def grade_run(run: StoredRun, keep: bool = True) -> dict[TrialKey, Grade]:
    """Grade every trial but those lost to an outage. With `keep`, the grades are stored for the next time."""
    if run.study.kind is None:
        return {}
    if stored := engine_grades(run):
        return stored
    version = digest([package_version(ABOVE_GRADERS), run.study.settings])
    if keep:
        with suppress(OSError):  # A read-only run is graded each time.
            (run.folder / DERIVED).mkdir(exist_ok=True)
            with appending_shared(run.folder / _UNFINISHED, in_background=True) as append:
                grades = _all_grades(version, run, append)
                lines = (Scored(run.study.kind, version, run.subjects[key], grades[key]) for key in grades)
                write_lines(run.folder / _FINISHED, lines)
                (run.folder / _UNFINISHED).unlink()
                return grades
    return _all_grades(version, run, lambda lines: None)


def _grader(study: Study, version: str) -> Callable[[StoredRun], Iterator[Scored]]:
    """Give the function that grades a part of a run, in whichever process calls this."""
    kind = kind_of(study)
    grade = partial(grade_trial, kind.scorer(study.settings), kind.metrics[0].name)
    return lambda part: score_missing(TrialScorer(str(study.kind), version, grade), part, {})


def _graded(version: str, run: StoredRun, lacking: Sequence[Trial]) -> Iterator[Scored]:
    cases, bare = {case.id: case for case in run.study.cases}, structs.replace(run.study, cases=[])

    def part(start: int) -> StoredRun:
        trials = list(lacking[start : start + _TRIALS_IN_A_JOB])
        study = structs.replace(bare, cases=[cases[name] for name in {trial.case for trial in trials}])
        return replace(run, study=study, trials=trials, retried=[], ratings=[])

    starts = range(0, len(lacking), _TRIALS_IN_A_JOB)
    return spread(partial(_grader, bare, version), map(part, starts), len(starts))


def _all_grades(version: str, run: StoredRun, append: Append) -> dict[TrialKey, Grade]:
    known: dict[str, Grade] = {}
    for name in (_FINISHED, _UNFINISHED):
        with suppress(OSError, InputError):
            known |= read_score_log(run.folder / name).grades(str(run.study.kind), version)
    lacking = run.only(is_lacking(run.subjects.get(trial.key), known) for trial in run.trials)
    for line in progress(_graded(version, run, lacking), "Grading", "trials", len(lacking)):
        known[line.subject] = line.grade
        append([line])
    grades = {key: known[subject] for key, subject in run.subjects.items()}
    for note in failures_in(grades.values()):
        print(note, file=sys.stderr)
    return grades
