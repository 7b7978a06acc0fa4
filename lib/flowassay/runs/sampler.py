"""Getting answers and judges' scores for a run, within its limits, and storing each as it comes."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from flowassay.defence.loop import Answer
from flowassay.defence.runner import Runner
from flowassay.prices import dollars
from flowassay.records import Case, Study, Trial, TrialKey, fingerprints, now
from flowassay.runs.cells import Cell
from flowassay.runs.conversations import Conversations
from flowassay.runs.judges import Judging, caller_name
from flowassay.runs.ledger import Batch, Ledger
from flowassay.runs.routes import routed_trials
from flowassay.storage import store
from flowassay.targets.calls.client import Client, run_workers
from flowassay.targets.calls.failures import NOT_SENT
from flowassay.targets.target import BEGAN
from flowassay.work.progress import progress as with_progress


@dataclass
class Sampled:
    """What sampling did. `errors` has each arm's last error. An arm in `stopped` was not tried to the end.

    `spent` is in dollars, over the whole life of the run, and `cap` is set if that stopped it.
    `race` says how a race stands. The trials that it has no need of are not `wanted`.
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
    race: str = ""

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
        lines += filter(None, [*self.notes, self.race])
        if self.missing:
            again = "Race again" if self.race else "Run again"
            advice = f"{again} to retry them." if self.cap is None else "Raise the cap to go on."
            lines.append(f"Still missing: {self.missing:,}. {advice}")
        return "\n".join(lines)


def batches_of(
    cells: list[Cell], runners: dict[str, Runner], talks: Conversations
) -> dict[Batch, list[Case]]:
    """Group the cells. Each endpoint's first batch leads, so that all are tried out at the start and together."""
    batches: dict[Batch, list[Case]] = {}
    leading: dict[object, Batch] = {}
    for case, arm, repeat in cells:
        batch = arm.name, repeat, "" if runners[arm.name].together else talks.opening(case)
        batches.setdefault(batch, []).append(case)
        leading.setdefault(tuple(each.address for each in runners[arm.name].endpoints), batch)
    return {batch: batches[batch] for batch in leading.values()} | batches


@dataclass
class Sampler:
    """Works for the run in `folder`, whose lock is held. Trials go to `append`, and `tick` hears of each."""

    study: Study
    folder: Path
    runners: dict[str, Runner]
    talks: Conversations
    judging: Judging
    client: Client
    ledger: Ledger
    outcome: Sampled
    append: Callable[[Iterable[Trial]], None]
    tick: Callable[[], object]

    def __post_init__(self) -> None:
        self.answered: set[TrialKey] = set()
        self._prints = fingerprints(self.study)
        self._first_trial_over: dict[str, asyncio.Event] = {}

    async def answer_all(self, batches: dict[Batch, list[Case]]) -> None:
        pending = iter(batches.items())

        async def worker() -> None:
            for batch, cases in pending:
                await self.answer(batch, cases)

        await run_workers(worker, min(self.study.concurrency, len(batches)))

    async def answer(self, batch: Batch, cases: list[Case]) -> None:
        """Try each case of the batch once."""
        arm, repeat, opening = batch
        runner, answered = self.runners[arm], list[Trial]()

        def deliver(case: Case, answer: Answer) -> None:
            if (trial := self._stored(case, arm, repeat, answer)) and not trial.failed:
                answered.append(trial)
                if len(answered) == len(cases):
                    self.ledger.finish(batch)

        # No pile of drafts is paid for before the reviewer is known to work.
        if arm in self._first_trial_over:
            await self._first_trial_over[arm].wait()
        elif opening and len(runner.targets) > 1:
            self._first_trial_over[arm] = asyncio.Event()
        began = self.ledger.began(batch)
        ask = self.ledger.resuming(batch, partial(self.client.ask, arm=arm), began)
        if any(target.stages for target in runner.targets):
            cases = [replace(case, setup=case.setup | {BEGAN: began}) for case in cases]
        for turn in self.talks.turns(cases, arm, repeat):
            if not self.client.why_not(arm):
                await runner.run(turn, repeat, ask, deliver)
        if arm in self._first_trial_over:
            self._first_trial_over[arm].set()
        # A race needs the scores. Under a cap, the answers would otherwise use up all that the judges need.
        if self.study.judges and (self.study.race or self.study.max_cost is not None):
            asked = [(name, trial) for trial in answered for name in self.study.judges]
            await self._judge(iter(asked), len(answered))

    def _stored(self, case: Case, arm: str, repeat: int, answer: Answer) -> Trial | None:
        client, outcome = self.client, self.outcome
        trial = Trial(
            case=case.id,
            arm=arm,
            repeat=repeat,
            fingerprint=self.talks.fingerprint(self._prints[case.id, arm], case, arm, repeat),
            origin="sampled",
            steps=answer.steps,
            output=answer.output,
            termination=answer.termination,
            finished=now(),
        )
        # A trial that we cut short is neither the target's failure nor the provider's. It stays missing.
        if any(step.error and step.error.startswith(NOT_SENT) for step in trial.steps):
            return None
        if not self.runners[arm].is_metered:
            client.redactor.look_around()
        trial = replace(client.redactor.record(trial), case=case.id, arm=arm)
        self.append([trial])
        self.talks.add(trial)
        # An own agent's calls do not go through the client, which charges the rest.
        if not self.runners[arm].endpoints:
            client.budget.charge(arm, sum(step.cost or 0 for step in trial.steps))
        if trial.failed:
            outcome.failed[arm] += 1
            outcome.errors[arm] = next((step.error for step in reversed(trial.steps) if step.error), "")
        else:
            outcome.answered[arm] += 1
            if self.study.race:
                self.answered.add(trial.key)
        self.tick()
        return trial

    def route(self) -> set[TrialKey]:
        """Make the trials that the routes lack, as far as their arms have answered, and give all that they have."""
        if not any(arm.route for arm in self.study.arms):
            return set()
        trials = store.open_run(self.folder, self.study).trials
        self.append(made := list(routed_trials(self.study, trials)))
        return {trial.key for trial in chain(trials, made) if trial.route}

    async def judge(self, progress: bool) -> Counter[str]:
        """Get the judges' scores that the run lacks, and count those of each judge that it lacks even then."""
        trials = store.open_run(self.folder, self.study).trials
        # Routes come last, as they reuse their arms' scores.
        for are_routes in (False, True):
            lacking = list(self.judging.lacking(trial for trial in trials if bool(trial.route) == are_routes))
            is_shown = progress and lacking and not are_routes
            taken = with_progress(lacking, "Judging", "scores") if is_shown else lacking
            await self._judge(iter(taken), len(lacking))
        return Counter(name for name, _ in self.judging.lacking(trials))

    async def _judge(self, pending: Iterator[tuple[str, Trial]], at_once: int) -> None:
        async def worker() -> None:
            for name, trial in pending:
                await self.judging.score(name, trial, self.client)

        await run_workers(worker, min(self.study.concurrency, at_once))

    async def finish(self, progress: bool) -> None:
        """Make the routes' trials and get the judges' scores, and add to the outcome how that went."""
        self.route()
        if not self.study.judges:
            return
        unjudged, outcome = await self.judge(progress), self.outcome
        outcome.unjudged = unjudged.total()
        outcome.notes.append(f"Judges' scores given: {self.judging.scored.total():,}.")
        for name, errors in self.judging.errors.items():
            (error, times), *others = Counter(errors).most_common()
            error += f" That was {times:,} of them." if others else ""
            outcome.errors[caller_name(name)], outcome.failed[caller_name(name)] = error, unjudged[name]
