"""Sampling the trials that a run still lacks."""

import asyncio
import math
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from tqdm import tqdm

from flowassay.defence.loop import Answer
from flowassay.defence.runner import Runner
from flowassay.errors import InputError, quote
from flowassay.prices import dollars
from flowassay.records import Case, Study, Trial, fingerprints, now
from flowassay.runs.cells import Cell, needs_of
from flowassay.runs.conversations import Conversations
from flowassay.runs.engines import run_on_engine
from flowassay.runs.judges import Judging, caller_name
from flowassay.runs.ledger import Batch, Ledger
from flowassay.runs.readfiles import with_reads
from flowassay.runs.routes import routed_trials
from flowassay.runs.userscores import apply_study_scorers
from flowassay.storage import store
from flowassay.storage.blobs import Blobs
from flowassay.storage.scores import SCORES
from flowassay.storage.trials import appending_trials
from flowassay.study.attachments import store_files
from flowassay.targets.calls.budget import Budget
from flowassay.targets.calls.client import Client, run_workers, unpriced
from flowassay.targets.calls.failures import NOT_SENT
from flowassay.targets.target import Endpoint


@dataclass
class Sampled:
    """What sampling did. `errors` has each arm's last error. An arm in `stopped` was not tried to the end.

    `spent` is in dollars, over the whole life of the run, and `cap` is set if that stopped it.
    """

    reused: int
    wanted: int
    answered: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    errors: dict[str, str] = field(default_factory=dict)
    stopped: set[str] = field(default_factory=set)
    spent: float = 0
    cap: float | None = None
    notes: list[str] = field(default_factory=list)
    unjudged: int = 0

    @property
    def missing(self) -> int:
        """The trials and the judges' scores that the run still lacks."""
        return self.wanted - self.answered.total() + self.unjudged

    def __str__(self) -> str:
        lines = [f"Trials sampled: {self.answered.total():,}; already there: {self.reused:,}."]
        for arm, error in self.errors.items():
            lines.append(
                f"{arm}: {'stopped' if arm in self.stopped else f'{self.failed[arm]} failed'}: {error}"
            )
        if self.cap is not None:
            lines.append(f"Stopped at the spending cap of {dollars(self.cap)}.")
        if self.spent:
            lines.append(f"Spent in this run folder, on calls with a known price: {dollars(self.spent)}.")
        lines += self.notes
        if self.missing:
            advice = "Run again to retry them." if self.cap is None else "Raise the cap to go on."
            lines.append(f"Still missing: {self.missing:,}. {advice}")
        return "\n".join(lines)


async def sample(study: Study, run: str | Path, progress: bool = True) -> Sampled:
    """Sample each missing trial, and store each as it finishes. In a notebook, await this."""
    folder = Path(run)
    try:
        with store.locked(folder):
            outcome = await _sample(study, folder, progress)
    except OSError as error:
        raise InputError(
            f"{error.filename or folder}: {error.strerror or error}. "
            "Finished trials are kept: put that right and run again."
        ) from None
    with closing(run_on_engine(folder, study, outcome.notes, progress)) as grades:
        for _ in grades:
            await asyncio.sleep(0)  # So that an interrupt stops the pass.
    outcome.notes += await apply_study_scorers(folder, study.scorers)
    return outcome


async def _sample(study: Study, folder: Path, progress: bool) -> Sampled:
    needs = needs_of(study, folder)
    study, cells, runners, judging = needs.study, needs.cells, needs.runners, needs.judging
    planned = len(study.cases) * sum(arm.is_sampled for arm in study.arms) * study.repeats
    outcome = Sampled(planned - len(cells), len(cells), notes=list(needs.notes))
    callers = {name: runner.endpoints for name, runner in runners.items()}
    callers |= {caller_name(name): [endpoint] for name, endpoint in judging.endpoints.items()}
    _check_cap(study, callers)
    for runner in runners.values():
        runner.targets[0].require()
    for note in outcome.notes if progress else ():
        print(note, file=sys.stderr)  # While there is still time to stop.
    store.save_study(folder, study)
    blobs = Blobs(folder)
    store_files(study.cases, blobs)
    if not (cells or study.judges or any(arm.route for arm in study.arms)):
        return outcome
    talks = Conversations(study.cases, needs.stored)
    batches = _batches(cells, runners, talks)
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
        with _bar(total=len(cells), desc=study.name, unit="trial", disable=not (progress and cells)) as bar:
            await _work_through(
                batches, talks, study, runners, judging, client, ledger, outcome, append, bar.update
            )
        if any(arm.route for arm in study.arms):
            append(routed_trials(study, store.open_run(folder, study).trials))
        if study.judges:
            await _judge(store.open_run(folder, study), judging, client, outcome, progress)
    if ledger.error and outcome.missing:
        raise ledger.error
    _sum_up(outcome, runners, client, ledger)
    return outcome


def _bar(*items: Any, **options: Any) -> tqdm:
    """Make a progress bar, which writes seldom to a log."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(*items, mininterval=0.1 if is_watched else 30, maxinterval=60, **options)


async def _judge(
    run: store.StoredRun, judging: Judging, client: Client, outcome: Sampled, progress: bool
) -> None:
    """Get the judges' scores that the run lacks. Routes come last, as they reuse their arms' scores."""
    for are_routes in (False, True):
        lacking = list(judging.lacking(trial for trial in run.trials if bool(trial.route) == are_routes))
        pending = iter(
            _bar(lacking, desc="judging", unit="score", disable=are_routes or not (progress and lacking))
        )

        async def worker(pending: Iterator[tuple[str, Trial]] = pending) -> None:
            for name, trial in pending:
                await judging.score(name, trial, client)

        await run_workers(worker, min(run.study.concurrency, len(lacking)))
    unjudged = Counter(name for name, _ in judging.lacking(run.trials))
    outcome.unjudged = unjudged.total()
    outcome.notes.append(f"Judges' scores given: {judging.scored.total():,}.")
    for name, errors in judging.errors.items():
        (error, times), *others = Counter(errors).most_common()
        error += f" That was {times:,} of them." if others else ""
        outcome.errors[caller_name(name)], outcome.failed[caller_name(name)] = error, unjudged[name]


def _check_cap(study: Study, callers: dict[str, list[Endpoint]]) -> None:
    if study.max_cost is None:
        return
    if not 0 < study.max_cost < math.inf:
        raise InputError(f"The spending cap must be an amount of dollars above 0, not {study.max_cost:g}.")
    for name, endpoints in callers.items():
        for problem in filter(None, map(unpriced, endpoints)):
            raise InputError(f"{study.name}, {quote(name)}: {problem}")


def _batches(cells: list[Cell], runners: dict[str, Runner], talks: Conversations) -> dict[Batch, list[Case]]:
    """The first batch of each endpoint leads, so that all of them are tried out at the start and together."""
    batches: dict[Batch, list[Case]] = {}
    leading: dict[object, Batch] = {}
    for case, arm, repeat in cells:
        batch = arm.name, repeat, "" if runners[arm.name].together else talks.opening(case)
        batches.setdefault(batch, []).append(case)
        leading.setdefault(tuple(each.address for each in runners[arm.name].endpoints), batch)
    return {batch: batches[batch] for batch in leading.values()} | batches


async def _work_through(
    batches: dict[Batch, list[Case]],
    talks: Conversations,
    study: Study,
    runners: dict[str, Runner],
    judging: Judging,
    client: Client,
    ledger: Ledger,
    outcome: Sampled,
    append: Callable[[Iterable[Trial]], None],
    tick: Callable[[], object],
) -> None:
    prints, pending = fingerprints(study), iter(batches.items())
    unanswered = {batch: len(cases) for batch, cases in batches.items()}
    reviewed = {arm for arm, runner in runners.items() if len(runner.targets) > 1}
    first_trial_over: dict[str, asyncio.Event] = {}
    # Under a cap each answer is judged at once, or the answers would use up all that the judges need.
    to_judge: deque[tuple[str, Trial]] = deque()

    def deliver(batch: Batch, case: Case, answer: Answer) -> None:
        arm, repeat, _ = batch
        trial = Trial(
            case=case.id,
            arm=arm,
            repeat=repeat,
            fingerprint=talks.fingerprint(prints[case.id, arm], case, arm, repeat),
            origin="sampled",
            steps=answer.steps,
            output=answer.output,
            termination=answer.termination,
            finished=now(),
        )
        # A trial that we cut short is neither the target's failure nor the provider's. It stays missing.
        if any(step.error and step.error.startswith(NOT_SENT) for step in trial.steps):
            return
        if not runners[arm].is_metered:
            client.redactor.look_around()
        trial = replace(client.redactor.record(trial), case=case.id, arm=arm)
        append([trial])
        talks.add(trial)
        if not runners[
            arm
        ].endpoints:  # An own agent's calls do not go through the client, which charges the rest.
            client.budget.charge(arm, sum(step.cost or 0 for step in trial.steps))
        if trial.failed:
            outcome.failed[arm] += 1
            outcome.errors[arm] = next((step.error for step in reversed(trial.steps) if step.error), "")
        else:
            outcome.answered[arm] += 1
            to_judge.extend((name, trial) for name in study.judges if study.max_cost is not None)
            unanswered[batch] -= 1
            if not unanswered[batch]:
                ledger.finish(batch)
        tick()

    async def worker() -> None:
        for batch, cases in pending:
            arm, repeat, case = batch
            # No pile of drafts is paid for before the reviewer is known to work.
            if arm in first_trial_over:
                await first_trial_over[arm].wait()
            elif case and arm in reviewed:
                first_trial_over[arm] = asyncio.Event()
            ask = ledger.resuming(batch, partial(client.ask, arm=arm))
            for turn in talks.turns(cases, arm, repeat):
                if not client.why_not(arm):
                    await runners[arm].run(turn, repeat, ask, partial(deliver, batch))
            if arm in first_trial_over:
                first_trial_over[arm].set()
            while to_judge:
                await judging.score(*to_judge.popleft(), client)

    await run_workers(worker, min(study.concurrency, len(batches)))


def _sum_up(outcome: Sampled, runners: dict[str, Runner], client: Client, ledger: Ledger) -> None:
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
