"""What a run still lacks of a study, worked out with no request and no change to the run."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from flowassay.defence.runner import DefendedRunner, Runner
from flowassay.errors import InputError, quote
from flowassay.inputs import usercode
from flowassay.inputs.jsontext import strings_in
from flowassay.kinds.table import kind_of
from flowassay.records import Arm, Case, Study, Trial
from flowassay.runs.judges import Judging, caller_name
from flowassay.runs.lineage import is_same_study, sampled_again
from flowassay.runs.readfiles import revised
from flowassay.storage import store
from flowassay.storage.scores import ScoreLog
from flowassay.storage.trials import stored_trials
from flowassay.targets.target import Target

Cell = tuple[Case, Arm, int]


@dataclass(frozen=True)
class Needs:
    """The `study` as the run will hold it, the `stored` trials that it can use, and the `cells` to sample."""

    study: Study
    stored: list[Trial]
    cells: list[Cell]
    runners: dict[str, Runner]
    judging: Judging
    notes: list[str]

    @property
    def warnings(self) -> list[str]:
        """What to know of the cases before paying for the `cells`."""
        study = self.study
        return kind_of(study).scorer(study.settings).trap_warnings(study.cases) if self.cells else []


def needs_of(study: Study, folder: Path | None) -> Needs:
    """Find what is missing, or raise InputError if the study cannot be run into this folder."""
    stored: list[Trial] = []
    log, notes = ScoreLog([]), []
    if folder and store.is_run(folder):
        held = store.read_snapshot(folder)
        _refuse_another_study(held, study, folder)
        notes += [f"{arm.name} stays as it was imported." for arm in held.arms if arm.imported]
        study = revised(_with_imported(study, held), held)
        stored = list(store.open_run(folder, study).trials)
        log = store.read_scores(folder) if study.judges else log
    if not study.arms:
        raise InputError(
            f'The study "{study.name}" has no arms. Add one, as in arms: {{small: {{model: ...}}}}.'
        )
    cells = _missing_cells(study, stored)
    notes += sampled_again(folder, study, {(case.id, arm.name, repeat) for case, arm, repeat in cells})
    arms = list({arm.name: arm for _, arm, _ in cells}.values())
    usercode.refuse_clashes(strings_in([[arm.procedure, arm.target] for arm in arms]))
    runners, judging = {arm.name: kind_of(study).runner(study, arm) for arm in arms}, Judging(study, log)
    _refuse_conversations(study, runners)
    for name, runner in runners.items():
        for target in runner.targets:
            target.expect(any(case.follows or case.messages for case in study.cases))
        _refuse_files(study, f"arm {quote(name)}", runner.targets)
    for name, endpoint in judging.endpoints.items():
        _refuse_files(study, caller_name(quote(name)), [endpoint])
    return Needs(study, stored, cells, runners, judging, notes)


def _refuse_another_study(held: Study, study: Study, folder: Path) -> None:
    inputs = {case.id: case.parts for case in study.cases}
    if held.sources and not (
        held.kind == study.kind and any(inputs.get(c.id) == c.parts for c in held.cases)
    ):
        raise InputError(
            f"{folder}: this run holds imported trials that were not scored by this study. "
            "Import them with --study, or sample into another folder."
        )
    is_same = bool(held.sources) or is_same_study(held, study)
    if not is_same and any(not trial.failed for trial in stored_trials(folder)):
        raise InputError(
            f"{folder}: this run holds another study, {quote(held.name)}, with other cases or arms. "
            "Sample into another folder."
        )


def _with_imported(study: Study, held: Study) -> Study:
    """Keep the run's imported arms. An arm of the same name in the study file only describes one."""
    imported = {arm.name: arm for arm in held.arms if arm.imported}
    if not imported:
        return study
    arms = list(({arm.name: arm for arm in study.arms} | imported).values())
    return replace(
        study,
        arms=arms,
        sources=held.sources,
        lower_is_better=held.lower_is_better,
        scales=held.scales,
        truths=held.truths,
    )


def _refuse_conversations(study: Study, runners: dict[str, Runner]) -> None:
    """Refuse an arm that could not be shown its own earlier answers: a route, a skill or an agent."""
    unable = [arm.name for arm in study.arms if arm.route]
    unable += [name for name, runner in runners.items() if not isinstance(runner, DefendedRunner)]
    if unable and (later := next((case for case in study.cases if case.follows), None)):
        raise InputError(
            f"{study.name}: the case {quote(later.id)} follows another, and the arm {quote(unable[0])} "
            "cannot go on from its own answers. Routes, skills and agents take cases that stand alone."
        )


def _refuse_files(study: Study, who: str, targets: Iterable[Target]) -> None:
    for file in dict.fromkeys(file for case in study.cases for file in case.files):
        for objection in filter(None, (target.objection_to(file) for target in targets)):
            raise InputError(
                f"{study.name}, {who}: it cannot take the file {quote(file.name)}: {objection}. No call was made."
            )


def _missing_cells(study: Study, stored: list[Trial]) -> list[Cell]:
    """List the cells to sample, arm by arm, so that a local server need not swap models or drop its cache."""
    failed = {trial.key: trial.failed for trial in stored}
    cells = [
        (case, arm, repeat)
        for arm in study.arms
        if arm.is_sampled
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
