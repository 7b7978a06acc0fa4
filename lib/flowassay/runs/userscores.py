"""Scorers that users write as plain functions. Their values are kept in the run, as opening one runs no code."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsFloat

import msgspec
from msgspec.structs import replace

from flowassay.errors import InputError, quote
from flowassay.inputs import usercode
from flowassay.kinds.table import KINDS
from flowassay.records import Case, Record, Trial, TrialKey, digest
from flowassay.storage import store

UserScorer = Callable[[Case, Trial], Any]


class Scored(Record, frozen=True):
    """One function's metrics, by a digest of the case and the trial that it was shown.

    `packed` marks those that came with a packed copy, unlike those that were added to it.
    """

    values: dict[str, dict[str, float | None]]
    higher_is_better: bool = True
    packed: bool = False


def _stored(folder: Path) -> dict[str, Scored]:
    return (
        store.read_record(folder / store.USER_SCORES, dict[str, Scored])
        if (folder / store.USER_SCORES).exists()
        else {}
    )


def _keys(run: store.Run) -> dict[TrialKey, str]:
    cases = {case.id: digest(case) for case in run.study.cases}
    return {
        trial.key: digest([cases[trial.case], trial.key, trial.fingerprint, trial.output])
        for trial in run.trials
        if not trial.failed
    }


def read_scores(run: store.Run) -> tuple[dict[TrialKey, dict[str, float | None]], set[str]]:
    """Each trial's values, and the metrics in which lower is better. A trial or case that changed has none."""
    stored = _stored(run.folder).values()
    keys = _keys(run) if stored else {}
    values = {
        trial: {name: value for scored in stored for name, value in scored.values.get(key, {}).items()}
        for trial, key in keys.items()
    }
    lower = (scored.values.values() for scored in stored if not scored.higher_is_better)
    return values, {name for each in lower for metrics in each for name in metrics}


def packed_scores(run: store.Run, packed: store.Run, earlier: store.Run | None) -> bytes:
    """The file for a packed copy: the values of current trials, and of scorers added to the `earlier` copy alone."""
    theirs = _stored(earlier.folder) if earlier else {}
    scores = {name: scored for name, scored in theirs.items() if not scored.packed}
    scores |= {name: replace(scored, packed=True) for name, scored in _stored(run.folder).items()}
    before, after = _keys(run), _keys(packed)
    # Packing may shorten an output, which changes its key.
    keys = {old: new for trial, new in after.items() for old in (before[trial], new)}
    current = {
        name: replace(scored, values={keys[key]: each for key, each in scored.values.items() if key in keys})
        for name, scored in scores.items()
    }
    return msgspec.json.encode(current) if current else b""


def _metrics(scorer: UserScorer, name: str, case: Case, trial: Trial) -> dict[str, float | None]:
    where = f"The scorer {name}, on {quote(trial.arm)}, case {quote(trial.case)}, repeat {trial.repeat}"
    try:
        given = scorer(case, trial)
    except Exception as error:
        raise InputError(f"{where}, raised {type(error).__name__}: {error}") from None
    metrics: dict[str, float | None] = {}
    for metric, value in (given if isinstance(given, Mapping) else {name: given}).items():
        if value is not None and not isinstance(value, SupportsFloat):
            raise InputError(
                f"{where}, returned {quote(value)}. Return a number, True, False, None, or a dict of them."
            )
        metrics[str(metric)] = float(value) if value is not None and math.isfinite(float(value)) else None
    return metrics


def add_scores(folder: Path, scorers: Sequence[UserScorer]) -> list[str]:
    """Apply each function to every answered trial, in place of its earlier values, and name the metrics.

    A function with the attribute `lower_is_better` set is ranked that way.
    """
    store.read_snapshot(folder)
    with store.locked(folder):
        run, stored = store.open_run(folder), _stored(folder)
        cases, keys = {case.id: case for case in run.study.cases}, _keys(run)
        taken = {metric.name for metric in KINDS[run.study.kind].metrics} if run.study.kind else set()
        taken |= {name for trial in run.trials for name in trial.recorded}
        added: list[str] = []
        for scorer in scorers:
            if not (name := getattr(scorer, "__name__", "")).isidentifier():
                raise InputError("A scorer's name is its metric's name, so define it with def.")
            values = {
                keys[trial.key]: _metrics(scorer, name, cases[trial.case], trial)
                for trial in run.trials
                if not trial.failed
            }
            names = list(dict.fromkeys(metric for each in values.values() for metric in each))
            others = (
                each for other, scored in stored.items() if other != name for each in scored.values.values()
            )
            if clash := taken.union(*others) & set(names):
                raise InputError(f"The scorer {name}: {folder} already has a metric {quote(min(clash))}.")
            stored[name] = Scored(values, not getattr(scorer, "lower_is_better", False))
            added += names
        store.write_atomically(folder / store.USER_SCORES, msgspec.json.encode(stored))
    return added


def remove_scores(folder: Path, name: str) -> None:
    store.read_snapshot(folder)
    with store.locked(folder):
        stored = _stored(folder)
        if stored.pop(name, None) is None:
            raise InputError(
                f"{folder}: no scorer {quote(name)} was added. It has: {', '.join(stored) or 'none'}."
            )
        store.write_atomically(folder / store.USER_SCORES, msgspec.json.encode(stored))


def apply_study_scorers(folder: Path, handles: Sequence[str]) -> None:
    """The `scorers` of a study that was just read from its file."""
    if handles:
        add_scores(folder, [usercode.function(handle) for handle in handles])
