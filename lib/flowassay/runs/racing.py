"""Sampling in stages, for as long as a referee wants more of some arm."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from tqdm import tqdm

from flowassay.errors import InputError
from flowassay.kinds.kind import Scorer
from flowassay.kinds.table import kind_of
from flowassay.records import Case, Study, TrialKey
from flowassay.runs.cells import Cell, Needs
from flowassay.runs.engines import apply_engine
from flowassay.runs.sampler import Sampler, batches_of
from flowassay.runs.userscores import apply_study_scorers
from flowassay.storage import store

QUIET_SECONDS = 30


@dataclass(frozen=True)
class Ruling:
    """What a look found. The arms have `reached` these looks, and the `running` ones are still in.

    `wanted` lists the arms to take to their next look, given those that are stuck. `news` says who has left since
    the look before, `status` goes beside the progress bar, and `summary` is for the end.
    """

    reached: Mapping[str, float]
    running: list[str]
    wanted: Callable[[set[str]], list[str]]
    is_over: bool
    news: str
    status: str
    summary: str


# Rules on the run in a folder, from what is stored there.
Referee = Callable[[Path], Ruling]


def why_not_raced(needs: Needs, folder: Path | None) -> str:
    """Say why a plain run takes the race's place, if it does. Raise InputError if no look could be scored."""
    from flowassay.runs.looks import Looks  # A plain run has no need of pandas.

    study = needs.study
    if len(Looks(study).stages) == 1:
        return "There are too few independent cases for a race to stop early, so this is a plain run."
    tried = {trial.key for trial in needs.stored}
    was_raced = folder and store.is_run(folder) and store.read_snapshot(folder).race
    if not was_raced and all((case.id, arm.name, repeat) in tried for case, arm, repeat in needs.cells):
        return "Every trial has been tried already, so there is nothing to race."
    if needs.cells and (grader := _engine_grader(study)):
        try:
            grader.require()
        except InputError as problem:
            raise InputError(f"A race runs the answers as they come. {problem} No call was made.") from None
    return ""


def _engine_grader(study: Study) -> Scorer | None:
    return kind_of(study).scorer(study.settings).on_engine(study.cases)


class Racing:
    """Takes the wanted arms from look to look, through the `cells` that the run lacks."""

    def __init__(
        self, sampler: Sampler, cells: list[Cell], referee: Referee, bar: tqdm, progress: bool
    ) -> None:
        from flowassay.runs.looks import Looks

        self._sampler, self._referee, self._bar = sampler, referee, bar
        self._progress, self._last_line = progress, monotonic()
        self._study = study = sampler.study
        self._looks = Looks(study)
        self._routes = {arm.name: arm.route for arm in study.arms if arm.route}
        self._lacked = [(case.id, arm.name, repeat) for case, arm, repeat in cells]
        self._untried = dict(zip(self._lacked, cells, strict=True))
        self._tasks: set[asyncio.Task[None]] = set()
        # Scorers and engines hold up this thread, which would add to the seconds of any call in flight.
        self._scores_here = bool(study.scorers or _engine_grader(study))

    async def run(self) -> None:
        """Race until the referee wants no more, and tell the outcome what is still wanted then."""
        try:
            ruling = await self._race()
            await asyncio.gather(*self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        sampler = self._sampler
        if self._tasks:  # The last answers decide nothing, but they count against what was saved.
            ruling = await self._look()
        self._bar.total = self._bar.n
        goals = {**ruling.reached, **self._next_looks(ruling, () if ruling.is_over else ruling.running)}
        missing = self._needed(goals, (key for key in self._lacked if key not in sampler.answered))
        sampler.outcome.wanted, sampler.outcome.race = len(sampler.answered) + len(missing), ruling.summary

    async def _race(self) -> Ruling:
        ruling, stuck = await self._look(), set[str]()
        if await self._take(ruling.reached, ()):  # What an outage took from the earlier looks.
            ruling = await self._look()
        while goals := self._next_looks(ruling, ruling.wanted(stuck)):
            await self._take(goals, self._early_cells(goals))
            before, ruling = ruling, await self._look()
            # All has been tried, so an arm that got no further is held up by errors or the cap.
            stuck |= {arm for arm in goals if ruling.reached[arm] <= before.reached[arm]}
        return ruling

    async def _look(self) -> Ruling:
        """Score what has come in, and have the referee rule on it."""
        sampler = self._sampler
        sampler.route()
        if self._study.judges:
            await sampler.judge(progress=False)
        if self._scores_here:
            await apply_engine(sampler.folder, self._study, self._progress, has_lock=True)
            await apply_study_scorers(sampler.folder, self._study.scorers, has_lock=True)
        ruling = await asyncio.to_thread(self._referee, sampler.folder)
        if self._progress:
            self._show(ruling)
        return ruling

    def _show(self, ruling: Ruling) -> None:
        """Say who has left. A log has no bar, so it also gets a line for a look after a long silence."""
        bar, line = self._bar, ruling.news
        if not bar.disable:
            at_most = self._needed(dict.fromkeys(ruling.running, 1), self._untried)
            bar.total = bar.n + len(self._tasks) + len(at_most)
            bar.set_postfix_str(ruling.status, refresh=False)
        elif not line and monotonic() - self._last_line > QUIET_SECONDS:
            line = f"Trials sampled: {len(self._sampler.answered):,}; {ruling.status}."
        if line:
            bar.write(line, file=sys.stderr)
            self._last_line = monotonic()

    def _next_looks(self, ruling: Ruling, arms: Iterable[str]) -> dict[str, float]:
        return {arm: self._looks.after(ruling.reached[arm]) for arm in arms}

    def _needed(self, goals: Mapping[str, float], among: Iterable[TrialKey]) -> list[TrialKey]:
        """List those of these trials that the arms need to reach their `goals`. A route needs its first choice's."""
        ways = {
            (case.id, route.first_for(case))
            for name, route in self._routes.items()
            for case in self._cases_to(goals.get(name, 0))
        }
        looks = self._looks.of_case
        return [key for key in among if looks[key[0]] <= goals.get(key[1], 0) or key[:2] in ways]

    def _cases_to(self, look: float) -> Iterator[Case]:
        return (case for case in self._study.cases if self._looks.of_case[case.id] <= look)

    def _early_cells(self, goals: Mapping[str, float]) -> list[TrialKey]:
        """The first half of the stage after these goals. No arm gets to a further look by it, so it decides nothing."""
        look, runners = max(goals.values()), self._sampler.runners
        if look == 1 or self._scores_here:
            return []
        stage = self._looks.stages[self._looks.shares.index(look) + 1]
        middle = stage[len(stage) // 2]
        keys = (
            (case.id, arm, repeat)
            for arm in goals
            if arm in runners and not runners[arm].together
            for case in stage[: len(stage) // 2]
            if case.cluster != middle.cluster
            for repeat in range(1, self._study.repeats + 1)
        )
        return [key for key in keys if key in self._untried]

    async def _take(self, goals: Mapping[str, float], early: Iterable[TrialKey]) -> bool:
        """Try all that the arms lack up to their `goals`, and tell whether there was any."""
        due = self._needed(goals, self._untried)
        await self._work(due, early)
        routes = {name: route for name, route in self._routes.items() if route.fallback and name in goals}
        made = self._sampler.route() if routes else ()
        second = dict.fromkeys(
            (case.id, route.fallback, repeat)
            for name, route in routes.items()
            for case in self._cases_to(goals[name])
            for repeat in range(1, self._study.repeats + 1)
            if (case.id, name, repeat) not in made and (case.id, route.fallback, repeat) in self._untried
        )
        await self._work(second, ())
        return bool(due or second)

    async def _work(self, due: Iterable[TrialKey], early: Iterable[TrialKey]) -> None:
        """Answer the `due` cells. While the last of them are awaited, free places go to the `early` ones."""
        sampler = self._sampler
        queue, spare = (
            deque(batches_of([self._untried[key] for key in keys], sampler.runners, sampler.talks).items())
            for keys in (due, early)
        )
        awaited = set(self._tasks)
        while queue or awaited:
            while len(self._tasks) < self._study.concurrency and (queue or spare):
                is_due = bool(queue)
                batch, cases = (queue or spare).popleft()
                for case in cases:
                    del self._untried[case.id, *batch[:2]]
                self._tasks.add(task := asyncio.create_task(sampler.answer(batch, cases)))
                if is_due:
                    awaited.add(task)
            done, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
            self._tasks -= done
            awaited -= done
            for task in done:
                task.result()
