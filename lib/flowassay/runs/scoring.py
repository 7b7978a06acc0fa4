"""The scoring stage: one interface for every scorer, and the pass that works out the scores a run lacks."""

import asyncio
import json
import math
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from inspect import isawaitable
from typing import Any, SupportsFloat

import msgspec

from flowassay.errors import InputError, one_line, quote
from flowassay.inputs.jsontext import well_formed
from flowassay.records import Case, Trial, variables_in
from flowassay.storage.scores import Grade, Scored
from flowassay.storage.store import StoredRun
from flowassay.targets.calls.redaction import Redactor


@dataclass(frozen=True)
class Score:
    """Gives a scorer's value with its reason, as in `Score(0, "It names no price.")`. None means "does not apply"."""

    value: float | None
    reason: str = ""


@dataclass(frozen=True)
class TrialScorer:
    """Scores trials. `score` may be async, and gives a Grade, a Score, a number, None, or a dict of the last three.

    Nothing is scored twice by one `version`, so that must change with whatever can change a score.
    """

    name: str
    version: str
    score: Callable[[Case, Trial], Any]
    higher_is_better: bool = True


def is_lacking(subject: str | None, known: Mapping[str, Grade]) -> bool:
    """Tell whether a trial is still to be scored. One that was lost to an outage has no subject."""
    return subject is not None and (subject not in known or bool(known[subject].error))


def score_missing(scorer: TrialScorer, run: StoredRun, known: dict[str, Grade]) -> Iterator[Scored]:
    """Score the trials whose grade is not `known` or is a failure. Each is added there and given as it finishes.

    A plain function runs in the caller's thread. An async one runs within the study's concurrency and timeout.
    """
    cases = {case.id: case for case in run.study.cases}
    keys = [name for arm in run.study.arms for name in arm.key_variables]
    keys += variables_in(run.study.settings.get("embeddings", {}))
    redactor = Redactor(keys)
    running: dict[Future[Any], Trial] = {}

    def finished(trial: Trial, result: Future[Any]) -> Scored:
        try:
            grade = _well_formed(_as_grade(result.result(), scorer.name, redactor))
        except Exception as error:
            where = f"The scorer {scorer.name}, on {quote(trial.arm)}, case {quote(trial.case)}, repeat {trial.repeat}"
            problem = error if isinstance(error, InputError) else f"raised {type(error).__name__}: {error}"
            # The scorer may have loaded a key since the pass began.
            grade = Grade(error=Redactor(keys).error(f"{where}, {problem}"))
        known[run.subjects[trial.key]] = grade
        return Scored(scorer.name, scorer.version, run.subjects[trial.key], grade)

    def wait_until(most: int) -> Iterator[Scored]:
        while len(running) > most:
            for result in wait(running, return_when=FIRST_COMPLETED).done:
                yield finished(running.pop(result), result)

    try:
        for trial in run.trials:
            if is_lacking(run.subjects.get(trial.key), known):
                running[_start(scorer, cases[trial.case], trial, run.study.timeout)] = trial
                for result in [each for each in running if each.done()]:
                    yield finished(running.pop(result), result)
                yield from wait_until(run.study.concurrency - 1)
        yield from wait_until(0)
    finally:
        for result in running:
            result.cancel()


def _start(scorer: TrialScorer, case: Case, trial: Trial, timeout: float) -> Future[Any]:
    result: Future[Any] = Future()
    try:
        given = scorer.score(case, trial)
        if isawaitable(given):
            return asyncio.run_coroutine_threadsafe(_within(timeout, given), _loop(os.getpid()))
        result.set_result(given)
    except Exception as error:
        result.set_exception(error)
    return result


async def _within(seconds: float, given: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(seconds):
            return await given
    except SystemExit as error:  # It would stop the loop, and the pass would wait for ever.
        raise InputError(f"exited with {error}.") from None


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """Start a loop beside the caller's, which a notebook keeps busy. It lasts, as a scorer's client is bound to it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _as_grade(given: Any, name: str, redactor: Redactor) -> Grade:
    if isinstance(given, Grade):
        return given
    grade = Grade()
    for metric, each in (given if isinstance(given, Mapping) else {name: given}).items():
        score = each if isinstance(each, Score) else Score(each)
        if score.value is not None and not isinstance(score.value, SupportsFloat):
            raise InputError(
                f"returned {quote(score.value)}. Return a number, True, False, None, a Score, or a dict of them."
            )
        value = math.nan if score.value is None else float(score.value)
        grade.metrics[str(metric)] = value if math.isfinite(value) else None
        if score.reason:
            grade.reasons[str(metric)] = redactor.answer(str(score.reason)) or ""
    return grade


def _well_formed(grade: Grade) -> Grade:
    try:
        msgspec.json.encode(grade)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(grade), ensure_ascii=False)
        return msgspec.json.decode(well_formed(text), type=Grade)
    return grade


async def stepwise(steps: Generator[None, None, None]) -> None:
    """Take a pass to its end, so that cancelling the caller stops it at its next pause."""
    with closing(steps):
        for _ in steps:
            await asyncio.sleep(0)


def failures_in(grades: Iterable[Grade]) -> list[str]:
    """Word one scorer's failures for the user, as a line or none."""
    errors = [grade.error for grade in grades if grade.error]
    if not errors:
        return []
    first = one_line(errors[0][:500])
    return [f"Scores that failed, and are missing until the next pass: {len(errors):,}. {first}"]
