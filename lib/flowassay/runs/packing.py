"""A compressed copy of a run, to commit or send, with nothing in it that has left the study."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from flowassay.endings import input_error
from flowassay.errors import InputError, quote
from flowassay.records import Arm, Record, Step, Trial, digest
from flowassay.runs.lineage import is_same_study
from flowassay.storage import store
from flowassay.storage.blobs import Blobs
from flowassay.storage.durable import write_lines
from flowassay.storage.scores import SCORES, Applied, Grade, Scored, ScoreLog
from flowassay.storage.trials import PACKED_TRIALS, TRIALS, with_references

LEFT_OUT = "(Left out of the packed copy, as it covers other records too.)"
# What stands for a reply that could not be split into records. Each is unreadable in the same way as that was.
_UNREADABLE = {"truncated": LEFT_OUT + " {", "invalid-json": LEFT_OUT + ' {"":}'}

Judgement = TypeVar("Judgement", store.Rating, store.Review)


def pack(source: Path, folder: Path) -> None:
    """Copy a run's current data. What was added to an earlier copy in `folder` stays while it applies."""
    run = store.open_run(source)
    packed = _without_neighbours(run)
    earlier = _earlier_copy(run, folder)
    with store.locked(folder):
        files: dict[str, Iterable[Record]] = {
            store.RATINGS: _judgements(store.RATINGS, store.Rating, run, earlier),
            store.REVIEWS: _judgements(store.REVIEWS, store.Review, run, earlier),
            SCORES: list(_scores(run, packed, earlier)),
        }
        store.save_study(folder, run.study, run.manifest)
        blobs = Blobs(folder)
        needed = {file.digest for case in run.study.cases for file in case.files}
        for name in needed:
            blobs.put(Blobs(source).get(name))

        @cache
        def put(content: bytes) -> str:
            needed.add(name := blobs.put(content))
            return name

        files[PACKED_TRIALS] = [with_references(trial, put) for trial in (*packed.retried, *packed.trials)]
        for name, records in files.items():
            write_lines(folder / name, records)
        shutil.rmtree(folder / store.DERIVED, ignore_errors=True)
        # A writer that was killed leaves parts.
        parts = [part for name in (*files, store.SNAPSHOT) for part in folder.glob(f"{name}.[0-9]*.part")]
        for path in (*parts, *(blob for blob in blobs.folder.glob("*") if blob.name not in needed)):
            path.unlink()
    (folder / store.LOCK).unlink(missing_ok=True)


def _scores(
    run: store.StoredRun, packed: store.StoredRun, earlier: store.StoredRun | None
) -> Iterator[Applied | Scored]:
    """Give the scores of current trials: the run's, and those of scorers added to the `earlier` copy alone."""
    log, theirs = (
        store.read_scores(run.folder),
        store.read_scores(earlier.folder) if earlier else ScoreLog([]),
    )
    scorers = {name: (each, theirs) for name, each in theirs.applied.items() if not each.packed}
    scorers |= {name: (replace(each, packed=True), log) for name, each in log.applied.items()}
    for name, (applied, source) in scorers.items():
        if applied.is_judge and name not in run.study.judges:
            continue
        yield applied
        grades = source.grades(name, applied.version)
        for key, subject in packed.subjects.items():
            if subject in grades:
                yield Scored(name, applied.version, subject, grades[subject])
            elif grade := grades.get(run.subjects[key]):
                # The trial was cut down, and a reason may quote what was cut.
                yield Scored(
                    name, applied.version, subject, Grade(grade.metrics, error=grade.error and LEFT_OUT)
                )


def _earlier_copy(run: store.StoredRun, folder: Path) -> store.StoredRun | None:
    """The copy that is there already, as it stands under the study that is being packed."""
    if (folder / TRIALS).exists():
        raise InputError(f"{folder}: this is a working run, and packing would overwrite it.")
    if not store.is_run(folder):
        return None
    if not is_same_study(held := store.read_snapshot(folder), run.study):
        raise InputError(f"{folder}: this holds another study, {quote(held.name)}. Choose another folder.")
    return store.open_run(folder, run.study)


def _judgements(
    name: str, shape: type[Judgement], run: store.StoredRun, earlier: store.StoredRun | None
) -> list[Judgement]:
    """The ratings or reviews of current trials: the run's, and then those that only the earlier copy has."""
    trials = {trial.key: trial for trial in run.trials}

    def current(folder: Path) -> list[Judgement]:
        lines = store.read_lines(folder / name, shape)
        return [
            each for each in lines if each.key in trials and trials[each.key].fingerprint == each.fingerprint
        ]

    kept = current(run.folder)
    if earlier is None:
        return kept
    unmatched = Counter(kept)
    judged = {trial.key: trial for trial in earlier.trials}
    for each in current(earlier.folder):
        if unmatched[each]:
            unmatched[each] -= 1
        elif judged.get(each.key, trials[each.key]).output == trials[each.key].output:
            kept.append(each)
        else:
            raise InputError(
                f"{earlier.folder / name}: people judged answers here that {run.folder} does not have, "
                "and their work would be lost. Choose another folder."
            )
    return kept


def _without_neighbours(run: store.StoredRun) -> store.StoredRun:
    """Cut a skill's calls down to each record's own part, unless all that they covered is still in the study."""
    holders = defaultdict(set)
    opening = [each for each in (*run.trials, *run.retried) if each.steps and each.steps[0].shared > 1]
    for trial in opening:
        holders[trial.arm, trial.repeat, digest(trial.steps[0].request), trial.steps[0].shared].add(
            trial.case
        )
    if not run.superseded and all(len(cases) == size for (*_, size), cases in holders.items()):
        return run
    arms = {arm.name: arm for arm in run.study.arms}
    trials, retried = (
        [_own_trial(each, arms[each.arm]) for each in group] for group in (run.trials, run.retried)
    )
    return store.StoredRun(run.folder, run.manifest, run.study, trials, 0, retried, run.ratings)


def _own_trial(trial: Trial, arm: Arm) -> Trial:
    if trial.origin == "imported":
        return trial
    steps = [_own_step(step, arm) for step in trial.steps]
    is_shared = trial.output is not None and steps and steps[-1].shared > 1
    return replace(trial, steps=steps, output=steps[-1].answer if is_shared else trial.output)


def _own_step(step: Step, arm: Arm) -> Step:
    """The request gives way to its digest, which still shows which trials shared the call."""
    # With `labels`, even the request for one record lists values from the answers to others.
    if step.shared == 1 and (step.role == "tool" or not arm.procedure.get("labels")):
        return step
    tool = {"name": step.request["name"]} if step.role == "tool" else {}
    request = step.request if "digest" in step.request else {"digest": digest(step.request), **tool}
    if step.shared == 1:
        return replace(step, request=request)
    reply, violations = step.part, step.violations
    if step.part is None:
        violations = [replace(each, message=LEFT_OUT) for each in violations]
        reply = step.reply and _UNREADABLE.get(violations[0].code if violations else "", LEFT_OUT)
    return replace(
        step,
        request=request,
        reply=reply,
        reasoning=None,
        violations=violations,
        example=None if arm.defence and arm.defence.example == "grounded" else step.example,
        tool_calls=[replace(call, arguments="", extras={}) for call in step.tool_calls],
        extras={},
        error=step.error and f"{input_error(step.error) or step.error.partition(':')[0]}: {LEFT_OUT}",
    )
