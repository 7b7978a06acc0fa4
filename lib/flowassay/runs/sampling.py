"""Sampling the trials that a run still lacks."""

import asyncio
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from flowassay.defence.loop import Answer
from flowassay.defence.runner import Runner
from flowassay.errors import InputError, quote
from flowassay.inputs import usercode
from flowassay.inputs.jsontext import strings_in
from flowassay.kinds.table import kind_of
from flowassay.prices import dollars
from flowassay.records import Arm, Case, Study, Trial, TrialKey, fingerprints, now
from flowassay.runs.ledger import Batch, Ledger
from flowassay.runs.lineage import is_same_study, sampled_again
from flowassay.runs.userscores import apply_study_scorers
from flowassay.storage import store
from flowassay.storage.blobs import Blobs
from flowassay.storage.trials import appending_trials
from flowassay.study.attachments import store_files
from flowassay.targets.calls.budget import Budget
from flowassay.targets.calls.client import Client, run_workers, unpriced
from flowassay.targets.calls.failures import NOT_SENT

Cell = tuple[Case, Arm, int]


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

    @property
    def missing(self) -> int:
        return self.wanted - self.answered.total()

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


def trials_in(folder: Path | None, study: Study) -> list[Trial]:
    """List the stored trials that this version of the study can use."""
    if not study.arms:
        raise InputError(
            f'The study "{study.name}" has no arms. Add one, as in arms: {{small: {{model: ...}}}}.'
        )
    if not (folder and store.is_run(folder)):
        return []
    held = store.read_snapshot(folder)
    if held.sources:
        raise InputError(f"{folder}: this run holds imported trials. Sample into another folder.")
    if not is_same_study(held, study) and any(not trial.failed for trial in store.stored_trials(folder)):
        raise InputError(
            f"{folder}: this run holds another study, {quote(held.name)}, with other cases or arms. "
            "Sample into another folder."
        )
    return store.open_run(folder, study).trials


def runner_for(study: Study, arm: Arm) -> Runner:
    """Make the arm's runner, or refuse an arm that cannot be handed the study's files."""
    runner = kind_of(study).runner(study, arm)
    for file in dict.fromkeys(file for case in study.cases for file in case.files):
        for objection in filter(None, (target.objection_to(file) for target in runner.targets)):
            where = f"{study.name}, arm {quote(arm.name)}"
            raise InputError(
                f"{where}: it cannot take the file {quote(file.name)}: {objection}. No call was made."
            )
    return runner


def missing_cells(study: Study, stored: list[Trial]) -> list[Cell]:
    """List the cells to sample, arm by arm, so that a local server need not swap models or drop its cache."""
    failed = {trial.key: trial.failed for trial in stored}
    cells = [
        (case, arm, repeat)
        for arm in study.arms
        for case in study.cases
        for repeat in range(1, study.repeats + 1)
        if failed.get((case.id, arm.name, repeat), True)
    ]
    if study.max_cost is not None:
        # What a cap leaves can only be compared if every arm has answered the same cases.
        position = {case.id: index for index, case in enumerate(study.cases)}
        cells.sort(key=lambda cell: (cell[2], position[cell[0].id]))
    # Cells that failed before go last, so that cases which always fail cannot stop an arm's other cells.
    return sorted(cells, key=lambda cell: (cell[0].id, cell[1].name, cell[2]) in failed)


def keys_of(cells: Iterable[Cell]) -> set[TrialKey]:
    return {(case.id, arm.name, repeat) for case, arm, repeat in cells}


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
    outcome.notes += await apply_study_scorers(folder, study.scorers)
    return outcome


async def _sample(study: Study, folder: Path, progress: bool) -> Sampled:
    stored = trials_in(folder, study)
    cells = missing_cells(study, stored)
    outcome = Sampled(len(study.cases) * len(study.arms) * study.repeats - len(cells), len(cells))
    arms = list({arm.name: arm for _, arm, _ in cells}.values())
    usercode.refuse_clashes(strings_in([[arm.procedure, arm.target] for arm in arms]))
    runners = {arm.name: runner_for(study, arm) for arm in arms}
    _check_cap(study, runners)
    outcome.notes += sampled_again(folder, study, keys_of(cells))
    for note in outcome.notes if progress else ():
        print(note, file=sys.stderr)  # While there is still time to stop.
    store.save_study(folder, study)
    blobs = Blobs(folder)
    store_files(study.cases, blobs)
    if not cells:
        return outcome
    batches = _batches(cells, runners)
    answered = [trial for trial in stored if not trial.failed]
    finished = {(t.arm, t.repeat, case) for t in answered for case in (t.case, "")} - batches.keys()
    ledger = Ledger(folder, finished, answered)
    del stored, answered, finished
    budget = Budget(study.max_cost, ledger.spent, ledger.charge)
    client = Client(
        study.timeout, study.concurrency, study.requests_per_minute, budget, lambda: ledger.error, blobs
    )
    for arm, runner in runners.items():
        for endpoint in runner.endpoints:
            client.vet(endpoint, arm)
    with (
        ledger.open(),
        appending_trials(folder, in_background=True) as append,
        tqdm(total=len(cells), desc=study.name, unit="trial", disable=not progress) as bar,
    ):
        await _work_through(batches, study, runners, client, ledger, outcome, append, bar.update)
    if ledger.error and outcome.missing:
        raise ledger.error
    _sum_up(outcome, runners, client, ledger)
    return outcome


def _check_cap(study: Study, runners: dict[str, Runner]) -> None:
    if study.max_cost is None:
        return
    if not 0 < study.max_cost < math.inf:
        raise InputError(f"The spending cap must be an amount of dollars above 0, not {study.max_cost:g}.")
    for arm, runner in runners.items():
        for problem in filter(None, map(unpriced, runner.endpoints)):
            raise InputError(f"{study.name}, arm {quote(arm)}: {problem}")


def _batches(cells: list[Cell], runners: dict[str, Runner]) -> dict[Batch, list[Case]]:
    """The first batch of each endpoint leads, so that all of them are tried out at the start and together."""
    batches: dict[Batch, list[Case]] = {}
    leading: dict[object, Batch] = {}
    for case, arm, repeat in cells:
        batch = arm.name, repeat, "" if runners[arm.name].together else case.id
        batches.setdefault(batch, []).append(case)
        leading.setdefault(tuple(each.address for each in runners[arm.name].endpoints), batch)
    return {batch: batches[batch] for batch in leading.values()} | batches


async def _work_through(
    batches: dict[Batch, list[Case]],
    study: Study,
    runners: dict[str, Runner],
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

    def deliver(batch: Batch, case: Case, answer: Answer) -> None:
        arm, repeat, _ = batch
        trial = Trial(
            case=case.id,
            arm=arm,
            repeat=repeat,
            fingerprint=prints[case.id, arm],
            origin="sampled",
            steps=answer.steps,
            output=answer.output,
            termination=answer.termination,
            finished=now(),
        )
        # A trial that we cut short is neither the target's failure nor the provider's. It stays missing.
        if any(step.error and step.error.startswith(NOT_SENT) for step in trial.steps):
            return
        trial = replace(client.redactor.record(trial), case=case.id, arm=arm)
        append([trial])
        if trial.failed:
            outcome.failed[arm] += 1
            outcome.errors[arm] = next((step.error for step in reversed(trial.steps) if step.error), "")
        else:
            outcome.answered[arm] += 1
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
            if not client.why_not(arm):
                ask = ledger.resuming(batch, partial(client.ask, arm=arm))
                await runners[arm].run(cases, repeat, ask, partial(deliver, batch))
            if arm in first_trial_over:
                first_trial_over[arm].set()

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
        outcome.notes.append(f"The cap cannot see what your own code spends in: {', '.join(own)}.")
    if ledger.reused:
        outcome.notes.append(
            f"Replies kept from unfinished trials, and not paid for again: {ledger.reused:,}."
        )
