"""Sampling the trials that a run still lacks."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tqdm import tqdm

from flowassay import store
from flowassay.defence import Answer
from flowassay.errors import InputError
from flowassay.kinds import kind_of
from flowassay.models import Client, is_permanent, limited, run_workers
from flowassay.records import Arm, Case, Record, Study, Trial, fingerprints, now
from flowassay.runner import Runner

# An arm that has had no answer yet stops after this many failures, whatever their cause.
FAILURES_WITHOUT_AN_ANSWER = 12

Cell = tuple[Case, Arm, int]


@dataclass
class Sampled:
    """`errors` has each arm's last provider error. An arm in `stopped` was not tried to the end."""

    reused: int
    wanted: int
    answered: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    errors: dict[str, str] = field(default_factory=dict)
    stopped: set[str] = field(default_factory=set)

    @property
    def missing(self) -> int:
        return self.wanted - self.answered.total()

    def __str__(self) -> str:
        lines = [f"Trials sampled: {self.answered.total():,}; already there: {self.reused:,}."]
        for arm, error in self.errors.items():
            lines.append(
                f"{arm}: {'stopped' if arm in self.stopped else f'{self.failed[arm]} failed'}: {error}"
            )
        return "\n".join(
            lines + [f"Still missing: {self.missing:,}. Run again to retry them."] * bool(self.missing)
        )


def missing_cells(study: Study, folder: Path) -> list[Cell]:
    """Arm by arm, so that a local server need not swap models and can reuse the prompt's cache."""
    if not study.arms:
        raise InputError(
            f'The study "{study.name}" has no arms. Add one, as in arms: {{small: {{model: ...}}}}.'
        )
    stored = store.open_run(folder, study).trials if store.is_run(folder) else []
    failed = {trial.key: trial.failed for trial in stored}
    cells = [
        (case, arm, repeat)
        for arm in study.arms
        for case in study.cases
        for repeat in range(1, study.repeats + 1)
        if failed.get((case.id, arm.name, repeat), True)
    ]
    # Cells that failed before go last, so that cases which always fail cannot stop an arm's other cells.
    return sorted(cells, key=lambda cell: (cell[0].id, cell[1].name, cell[2]) in failed)


async def sample(study: Study, run: str | Path, progress: bool = True) -> Sampled:
    """Call the models for each missing trial, and store each as it finishes. In a notebook, await this."""
    folder = Path(run)
    with store.locked(folder):
        if store.is_run(folder) and store.read_snapshot(folder).sources:
            raise InputError(f"{folder}: this run holds imported trials. Sample into another folder.")
        cells = missing_cells(study, folder)
        outcome = Sampled(len(study.cases) * len(study.arms) * study.repeats - len(cells), len(cells))
        arms = {arm.name: arm for _, arm, _ in cells}.values()
        models = [model for arm in arms for model in (arm.model, arm.reviewer) if model]
        client = Client(models, study.timeout) if cells else None
        runners = {arm.name: kind_of(study).runner(study, arm) for arm in arms}
        store.save_study(folder, study)
        if client:
            with (
                store.appending(folder / store.TRIALS) as append,
                tqdm(total=len(cells), desc=study.name, unit="trial", disable=not progress) as bar,
            ):
                await _work_through(cells, study, runners, client, outcome, append, bar.update)
    return outcome


async def _work_through(
    cells: list[Cell],
    study: Study,
    runners: dict[str, Runner],
    client: Client,
    outcome: Sampled,
    append: Callable[[Iterable[Record]], None],
    tick: Callable[[], object],
) -> None:
    prints, ask = fingerprints(study), limited(client.ask, study.concurrency)
    batches: dict[tuple[str, int, str], list[Case]] = {}
    for case, arm, repeat in cells:
        batches.setdefault((arm.name, repeat, "" if runners[arm.name].together else case.id), []).append(case)
    pending = iter(batches.items())

    def deliver(arm: str, repeat: int, case: Case, answer: Answer) -> None:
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
        append([trial])
        _tally(trial, outcome)
        tick()

    async def worker() -> None:
        for (arm, repeat, _), cases in pending:
            if arm not in outcome.stopped:
                await runners[arm].run(cases, repeat, ask, partial(deliver, arm, repeat))

    await run_workers(worker, min(study.concurrency, len(batches)))


def _tally(trial: Trial, outcome: Sampled) -> None:
    if not trial.failed:
        outcome.answered[trial.arm] += 1
        return
    outcome.failed[trial.arm] += 1
    error = outcome.errors[trial.arm] = trial.steps[-1].error or ""
    hopeless = is_permanent(error) or outcome.failed[trial.arm] >= FAILURES_WITHOUT_AN_ANSWER
    if hopeless and not outcome.answered[trial.arm]:
        outcome.stopped.add(trial.arm)
