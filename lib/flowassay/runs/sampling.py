"""Sampling the trials that a run still lacks."""

import math
import sys
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from flowassay.errors import InputError, quote
from flowassay.prices import dollars
from flowassay.records import Study
from flowassay.runs.cells import needs_of
from flowassay.runs.conversations import Conversations
from flowassay.runs.engines import apply_engine
from flowassay.runs.judges import caller_name
from flowassay.runs.ledger import Ledger
from flowassay.runs.racing import Racing, Referee, why_not_raced
from flowassay.runs.readfiles import with_reads
from flowassay.runs.sampler import Sampled, Sampler, batches_of
from flowassay.runs.userscores import apply_study_scorers
from flowassay.storage import store
from flowassay.storage.blobs import Blobs
from flowassay.storage.scores import SCORES
from flowassay.storage.trials import appending_trials
from flowassay.study.attachments import store_files
from flowassay.targets.calls.budget import Budget
from flowassay.targets.calls.client import Client, unpriced
from flowassay.targets.target import Endpoint
from flowassay.work.progress import is_watched, progress_bar


async def sample(
    study: Study, run: str | Path, progress: bool = True, referee: Referee | None = None
) -> Sampled:
    """Sample each missing trial, or those that the `referee` of a race wants, and store each as it finishes."""
    folder = Path(run)
    try:
        with store.locked(folder):
            outcome = await _sample(study, folder, progress, referee)
    except OSError as error:
        raise InputError(
            f"{error.filename or folder}: {error.strerror or error}. "
            "Finished trials are kept: put that right and run again."
        ) from None
    outcome.notes += await apply_engine(folder, study, progress)
    outcome.notes += await apply_study_scorers(folder, study.scorers)
    return outcome


async def _sample(study: Study, folder: Path, progress: bool, referee: Referee | None) -> Sampled:
    needs = needs_of(study, folder)
    study, cells, runners, judging = needs.study, needs.cells, needs.runners, needs.judging
    planned = len(study.cases) * sum(arm.is_sampled for arm in study.arms) * study.repeats
    outcome = Sampled(planned - len(cells), len(cells), notes=list(needs.notes))
    no_race = why_not_raced(needs, folder) if referee else ""
    outcome.notes += filter(None, [no_race])
    study = replace(study, race=bool(referee) and not no_race)
    callers = {name: runner.endpoints for name, runner in runners.items()}
    callers |= {caller_name(name): [endpoint] for name, endpoint in judging.endpoints.items()}
    _check_cap(study, callers)
    for runner in runners.values():
        runner.targets[0].require()
    for note in [*outcome.notes, *needs.warnings] if progress else ():
        print(note, file=sys.stderr)  # While there is still time to stop.
    store.save_study(folder, study)
    blobs = Blobs(folder)
    store_files(study.cases, blobs)
    if not (cells or study.race or study.judges or any(arm.route for arm in study.arms)):
        return outcome
    talks = Conversations(study.cases, needs.stored)
    batches = batches_of(cells, runners, talks)
    answered = [trial for trial in needs.stored if not trial.failed]
    finished = {(t.arm, t.repeat, case) for t in answered for case in (t.case, "")} - batches.keys()
    ledger = Ledger(folder, finished, answered)
    del needs, answered, finished
    budget = Budget(study.max_cost, ledger.spent, ledger.charge)
    client = Client(
        study.timeout, study.concurrency, study.requests_per_minute, budget, lambda: ledger.error, blobs
    )
    for name, endpoints in callers.items():
        for endpoint in endpoints:
            client.vet(endpoint, name)
    with ExitStack() as stack:
        stack.enter_context(ledger.open())
        stack.callback(lambda: store.save_study(folder, with_reads(study, folder)))
        append = stack.enter_context(appending_trials(folder, in_background=True))
        if study.judges:
            judging.begin(stack.enter_context(store.appending(folder / SCORES, in_background=True)))
        is_shown = progress and cells and (is_watched() or not study.race)
        with progress_bar(study.name, "trials", len(cells), bool(is_shown)) as bar:
            sampler = Sampler(
                study, folder, runners, talks, judging, client, ledger, outcome, append, bar.update
            )
            if referee and study.race:
                await Racing(sampler, cells, referee, bar, progress).run()
            else:
                await sampler.answer_all(batches)
        await sampler.finish(progress)
    if ledger.error and outcome.missing:
        raise ledger.error
    _sum_up(sampler)
    return outcome


def _check_cap(study: Study, callers: dict[str, list[Endpoint]]) -> None:
    if study.max_cost is None:
        return
    if not 0 < study.max_cost < math.inf:
        raise InputError(f"The spending cap must be an amount of dollars above 0, not {study.max_cost:g}.")
    for name, endpoints in callers.items():
        for problem in filter(None, map(unpriced, endpoints)):
            raise InputError(f"{study.name}, {quote(name)}: {problem}")


def _sum_up(sampler: Sampler) -> None:
    outcome, runners, client, ledger = sampler.outcome, sampler.runners, sampler.client, sampler.ledger
    budget = client.budget
    outcome.errors |= client.stopped
    outcome.stopped |= client.stopped.keys()
    outcome.spent = budget.spent
    outcome.cap = budget.cap if budget.is_used_up and outcome.missing else None
    if budget.assumed:
        outcome.notes.append(
            f"Of that, {dollars(budget.assumed)} is the most that requests with no reported usage can have cost."
        )
    if budget.cap is not None and (own := [arm for arm, runner in runners.items() if not runner.is_metered]):
        outcome.notes.append(
            f"The cap sees only the cost that your own code or service reports in: {', '.join(own)}."
        )
    if ledger.reused:
        outcome.notes.append(
            f"Replies kept from unfinished trials, and not paid for again: {ledger.reused:,}."
        )
