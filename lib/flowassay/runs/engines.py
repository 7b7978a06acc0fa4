"""Grades that need an installed engine. They are stored with the run, so that opening it needs none."""

from collections.abc import Generator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from flowassay.errors import InputError
from flowassay.kinds.table import kind_of
from flowassay.records import Study, digest
from flowassay.runs.grading import grade_trial
from flowassay.runs.scoring import TrialScorer, failures_in, is_lacking, score_missing, stepwise
from flowassay.runs.versions import source_version
from flowassay.storage import store
from flowassay.storage.durable import appending
from flowassay.storage.scores import ENGINE, SCORES, Applied
from flowassay.work.progress import progress as showing


def run_on_engine(
    folder: Path, study: Study, notes: list[str], progress: bool = True, has_lock: bool = False
) -> Generator[None, None, None]:
    """Store the engine's grades that the run lacks, pausing after each, and add to the `notes` for the user."""
    kind = kind_of(study) if study.kind else None
    if kind is None or (grader := kind.scorer(study.settings).on_engine(study.cases)) is None:
        return
    version = f"{digest(study.settings)}-{source_version(('platforms', f'kinds/{study.kind}'))}"
    scorer = TrialScorer(ENGINE, version, partial(grade_trial, grader, kind.metrics[0].name))
    with nullcontext() if has_lock else store.locked(folder):
        store.migrate(folder)
        run, log = store.open_run(folder), store.read_scores(folder)
        known, subjects = log.grades(ENGINE, version), set(run.subjects.values())
        if lacking := sum(is_lacking(subject, known) for subject in subjects):
            try:
                grader.require()
            except InputError as problem:
                return notes.append(f"No answer was run this time. {problem}")
        with appending(folder / SCORES, in_background=True) as append:
            scores = score_missing(scorer, run, known)
            for line in showing(scores, "Running answers", "answers", lacking) if progress else scores:
                append([line])
                yield
            # Until the pass is complete, an earlier version's grades still count, for every arm alike.
            if log.applied.get(ENGINE) != Applied(ENGINE, version):
                append([Applied(ENGINE, version)])
        notes += failures_in(known[subject] for subject in subjects)


async def apply_engine(folder: Path, study: Study, progress: bool, has_lock: bool = False) -> list[str]:
    """Do all of `run_on_engine` and give its notes, so that cancelling the caller stops the pass."""
    notes: list[str] = []
    await stepwise(run_on_engine(folder, study, notes, progress, has_lock))
    return notes
