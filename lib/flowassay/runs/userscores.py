"""Users' functions as scorers. Their scores are stored with the run, as opening one runs none of their code."""

from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs import usercode
from flowassay.kinds.table import kind_of
from flowassay.records import Case, Trial, TrialKey
from flowassay.runs.scoring import TrialScorer, failures_in, is_lacking, score_missing, stepwise
from flowassay.runs.versions import function_version
from flowassay.storage import store
from flowassay.storage.durable import appending, write_lines
from flowassay.storage.scores import ENGINE, SCORES, Applied, Grade
from flowassay.work.progress import progress

UserScorer = Callable[[Case, Trial], Any]
# A function that counts or caches its own calls is still the same scorer after a pass.
_version_before_pass: dict[str, str] = {}


def stored_grades(run: store.StoredRun) -> dict[Applied, dict[TrialKey, Grade]]:
    """Give each stored scorer's grades of the run's trials. A trial or case that has changed has none."""
    log, grades = store.read_scores(run.folder), {}
    # Which judges count is for the study to say.
    judges = [Applied.of_judge(name, judge) for name, judge in run.study.judges.items()]
    users = [each for each in log.applied.values() if not each.is_judge and each.scorer != ENGINE]
    for applied in [*users, *judges]:
        known = log.grades(applied.scorer, applied.version)
        grades[applied] = {key: known[subject] for key, subject in run.subjects.items() if subject in known}
    return grades


def stored_metrics(run: store.StoredRun) -> dict[str, Applied]:
    """Give each metric of the stored scorers, with the scorer that it belongs to."""
    grades = stored_grades(run)
    return {name: scorer for scorer in grades for each in grades[scorer].values() for name in each.metrics}


def _scorer(function: UserScorer, version: str) -> TrialScorer:
    if not (name := getattr(function, "__name__", "")).isidentifier():
        raise InputError("A scorer's name is its metric's name, so define it with def.")
    return TrialScorer(name, version, function, not getattr(function, "lower_is_better", False))


def _apply(
    folder: Path, scorers: Sequence[TrialScorer], failures: list[str], has_lock: bool = False
) -> Generator[None, None, None]:
    """Store the scores that the run lacks, pausing after each, and add to the lines about `failures`."""
    store.read_snapshot(folder)
    with nullcontext() if has_lock else store.locked(folder):
        store.migrate(folder)
        run = store.open_run(folder)
        kind = kind_of(run.study) if run.study.kind else None
        built_in = {metric.name for metric in kind.metrics} - {*kind.replaceable} if kind else set()
        imported = {name for trial in run.trials for name in trial.recorded}
        for scorer in scorers:
            log = store.read_scores(folder)
            others = {name for name, owner in stored_metrics(run).items() if owner.scorer != scorer.name}
            taken, known = (
                built_in | imported | others | {*run.study.judges},
                log.grades(scorer.name, scorer.version),
            )
            for subject in known.keys() & run.subjects.values():
                _refuse_clash(scorer, known[subject], taken)
            with appending(folder / SCORES, in_background=True) as append:
                applied = Applied(scorer.name, scorer.version, scorer.higher_is_better)
                if log.applied.get(scorer.name) != applied:
                    append([applied])
                lacking = sum(is_lacking(subject, known) for subject in run.subjects.values())
                for line in progress(
                    score_missing(scorer, run, known), f"Scoring {scorer.name}", "trials", lacking
                ):
                    _refuse_clash(scorer, line.grade, taken)
                    append([line])
                    yield
            failures += failures_in(known[subject] for subject in run.subjects.values())


def _refuse_clash(scorer: TrialScorer, grade: Grade, taken: set[str]) -> None:
    if clash := taken & grade.metrics.keys():
        raise InputError(f"The scorer {scorer.name}: the run already has a metric {quote(min(clash))}.")


def add_scores(folder: Path, scorers: Sequence[TrialScorer]) -> list[str]:
    """Apply each scorer to the answered trials that it has not scored, and give lines about its failures."""
    failures: list[str] = []
    for _ in _apply(folder, scorers, failures):
        pass
    return failures


def add_function(folder: Path, function: UserScorer) -> list[str]:
    """Do as `add_scores` does, for a function that a notebook or script hands over."""
    version = function_version(function)
    version = _version_before_pass.get(version, version)
    try:
        return add_scores(folder, [_scorer(function, version)])
    finally:
        _version_before_pass[function_version(function)] = version


def named_scorers(handles: Sequence[str]) -> list[TrialScorer]:
    """Give the scorers behind these handles of `usercode`, which follow their source and local imports."""
    return [_scorer(usercode.function(handle), handle) for handle in handles]


async def apply_study_scorers(folder: Path, handles: Sequence[str], has_lock: bool = False) -> list[str]:
    """Do as `add_scores` does for a study's `scorers`, so that cancelling the caller stops the pass."""
    failures: list[str] = []
    if handles:
        await stepwise(_apply(folder, named_scorers(handles), failures, has_lock))
    return failures


def remove_scores(folder: Path, name: str) -> None:
    """Forget every version of a scorer."""
    store.read_snapshot(folder)
    with store.locked(folder):
        log = store.read_scores(folder)
        if name not in log.applied:
            raise InputError(
                f"{folder}: no scorer {quote(name)} was added. It has: {', '.join(log.applied) or 'none'}."
            )
        store.migrate(folder)
        write_lines(folder / SCORES, (line for line in log.lines if line.scorer != name))
