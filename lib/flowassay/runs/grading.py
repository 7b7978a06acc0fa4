"""A kind's own grader as a scorer. Its grades are derived, so they are made on demand and may be deleted."""

import sys
from contextlib import suppress
from functools import partial

from flowassay.errors import InputError, quote
from flowassay.kinds.kind import Scorer
from flowassay.kinds.table import kind_of, unanswered_code
from flowassay.records import Case, Finding, Trial, TrialKey, digest
from flowassay.runs.scoring import TrialScorer, failures_in, score_missing
from flowassay.runs.versions import ABOVE_GRADERS, package_version
from flowassay.storage.durable import Append, write_lines
from flowassay.storage.scores import ENGINE, Grade, Scored, read_score_log
from flowassay.storage.store import DERIVED, StoredRun, appending_shared, read_scores

# A pass appends to the first, and ends by compressing all that still counts into the second.
_UNFINISHED, _FINISHED = f"{DERIVED}/grades.jsonl", f"{DERIVED}/grades.jsonl.gz"


def grade_trial(grader: Scorer, success: str, case: Case, trial: Trial) -> Grade:
    """Grade a trial. A metric's reason is the findings that cost it points, and that of `success` the first error."""
    assessment = grader.assess(case, trial)
    findings = assessment.findings
    # Where a case must be declined, a refusal is no failure.
    if trial.input_error and not assessment.metrics.get(success):
        # It is graded as an empty answer, with the real reason in place of the finding for that.
        lost = findings[0].lost if findings else {}
        code, said = unanswered_code(trial.input_error), trial.steps[-1].reply
        message = f"{trial.error}: {quote(said, 300)}" if said else str(trial.error)
        findings = [Finding(code, "error", message, lost=lost)]
    costly = {
        metric: [each.message for each in findings if metric in each.lost] for metric in assessment.metrics
    }
    if assessment.metrics.get(success) == 0:
        costly[success] = [each.message for each in findings if each.severity == "error"][:1]
    reasons = {metric: " ".join(messages) for metric, messages in costly.items() if messages}
    return Grade(assessment.metrics, reasons, findings, assessment.attempts, assessment.wrong)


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
    kind, version = kind_of(run.study), digest([package_version(ABOVE_GRADERS), run.study.settings])
    grade = partial(grade_trial, kind.scorer(run.study.settings), kind.metrics[0].name)
    scorer = TrialScorer(run.study.kind, version, grade)
    if keep:
        with suppress(OSError):  # A read-only run is graded each time.
            (run.folder / DERIVED).mkdir(exist_ok=True)
            with appending_shared(run.folder / _UNFINISHED, in_background=True) as append:
                grades = _all_grades(scorer, run, append)
                lines = (Scored(scorer.name, version, run.subjects[key], grades[key]) for key in grades)
                write_lines(run.folder / _FINISHED, lines)
                (run.folder / _UNFINISHED).unlink()
                return grades
    return _all_grades(scorer, run, lambda lines: None)


def _all_grades(scorer: TrialScorer, run: StoredRun, append: Append) -> dict[TrialKey, Grade]:
    known: dict[str, Grade] = {}
    for name in (_FINISHED, _UNFINISHED):
        with suppress(OSError, InputError):
            known |= read_score_log(run.folder / name).grades(scorer.name, scorer.version)
    for line in score_missing(scorer, run, known):
        append([line])
    grades = {key: known[subject] for key, subject in run.subjects.items()}
    for note in failures_in(grades.values()):
        print(note, file=sys.stderr)
    return grades
