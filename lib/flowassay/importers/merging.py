"""What every importer returns, and how that becomes or joins a run."""

from collections import Counter
from itertools import chain, count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay import store
from flowassay.contracts import objections
from flowassay.errors import InputError, quote, suggest
from flowassay.kinds import KINDS
from flowassay.records import Arm, Case, Record, Source, Study, Trial, digest, fingerprints


class Imported(Record, frozen=True):
    """With a `kind`, outputs are scored by it. The trials have no fingerprints yet.

    In a log, the ids of cases and the names of arms are a tool's choice, so they may be changed to fit a run.
    """

    source: Source
    cases: list[Case]
    trials: list[Trial]
    kind: str | None = None
    settings: dict[str, Any] = {}
    title: str = ""
    note: str = ""
    is_log: bool = False


def save(
    imported: Imported, folder: Path, study: Study | None = None, lower_is_better: tuple[str, ...] = ()
) -> list[str]:
    """Make a run, or add the arms to one that holds other imports, and return their names.

    The same import twice changes nothing.
    """
    recorded = dict.fromkeys(metric for trial in imported.trials for metric in trial.recorded)
    for metric in lower_is_better:
        if metric not in recorded:
            raise InputError(
                f"{imported.source.name}: there is no metric {quote(metric)}. {suggest(metric, recorded)}"
            )
    if imported.is_log and study:
        imported = _on_cases(imported, study.cases, only=True)
    with store.locked(folder):
        stored = store.open_run(folder) if store.is_run(folder) else None
        if imported.is_log and stored:
            imported = _beside_arms(_on_cases(imported, stored.study.cases), stored.study.arms)
        new = replace(_study_of(imported, study), lower_is_better=list(lower_is_better))
        merged = _merged(stored.study, new, folder) if stored else new
        have = {trial.key for trial in stored.trials} if stored else set()
        prints = fingerprints(merged)
        trials = [
            replace(trial, fingerprint=prints[trial.case, trial.arm])
            for trial in imported.trials
            if trial.key not in have
        ]
        trials = _with_terminations(trials, merged)
        store.save_study(folder, merged)
        with store.appending(folder / store.TRIALS) as append:
            append(trials)
    return [arm.name for arm in new.arms]


def _on_cases(imported: Imported, known: list[Case], only: bool = False) -> Imported:
    """Pairs cases by their input where the ids disagree, as they do after a shuffle."""
    by_id = {case.id: case for case in known}
    by_input: dict[str, list[Case]] = {}
    for case in known:
        by_input.setdefault(case.input.strip(), []).append(case)
    uses = Counter(case.input.strip() for case in imported.cases)
    paired = {}
    for case in imported.cases:
        text = case.input.strip()
        alike = by_input.get(text, [])
        if len(alike) == 1 and uses[text] == 1 and text:
            paired[case.id] = alike[0]
        elif case.id in by_id and (only or by_id[case.id] in alike):
            paired[case.id] = by_id[case.id]
        elif only:
            raise InputError(
                f"{imported.source.name}: the study has no case with the id or input of {quote(case.id)}."
            )
        else:
            paired[case.id] = case
    if len({case.id for case in paired.values()}) < len(paired):
        raise InputError(
            f"{imported.source.name}: its ids belong to other inputs than those of the cases before."
        )
    trials = [replace(trial, case=paired[trial.case].id) for trial in imported.trials]
    return replace(imported, cases=list(paired.values()), trials=trials)


def _beside_arms(imported: Imported, arms: list[Arm]) -> Imported:
    """Two logs of one model are two arms. The later one is told apart by its file's name."""
    held = {arm.name: arm.imported for arm in arms}
    names = {}
    for name, trials in _by_arm(imported).items():
        stem = Path(imported.source.name).stem
        choices = chain([name, f"{name} ({stem})"], (f"{name} ({stem} {number})" for number in count(2)))
        content = _content(trials)
        names[name] = next(each for each in choices if held.get(each, content) == content)
    return replace(imported, trials=[replace(trial, arm=names[trial.arm]) for trial in imported.trials])


def _by_arm(imported: Imported) -> dict[str, list[Trial]]:
    by_arm: dict[str, list[Trial]] = {}
    for trial in imported.trials:
        by_arm.setdefault(trial.arm, []).append(trial)
    return by_arm


def _content(trials: list[Trial]) -> str:
    return digest([replace(trial, arm="") for trial in sorted(trials, key=lambda trial: trial.key)])


def _study_of(imported: Imported, study: Study | None) -> Study:
    by_arm = _by_arm(imported)
    described = {arm.name: arm.description for arm in study.arms} if study else {}
    arms = [
        Arm(name, settings=described.get(name, {}), imported=_content(trials))
        for name, trials in by_arm.items()
    ]
    repeats = max(Counter((trial.case, trial.arm) for trial in imported.trials).values())
    plain = Study(
        imported.title or Path(imported.source.name).stem, imported.kind, imported.cases, arms, repeats
    )
    if study is None:
        return replace(plain, settings=imported.settings, sources=[imported.source])
    return replace(
        plain,
        name=study.name,
        kind=study.kind,
        metric=study.metric,
        settings=study.settings,
        compare=[pair for pair in study.compare if set(pair) <= by_arm.keys()],
        sources=[imported.source],
    )


def _merged(old: Study, new: Study, folder: Path) -> Study:
    elsewhere = "Import into another folder."
    if not old.sources:
        raise InputError(f"{folder}: this run holds sampled trials. {elsewhere}")
    if (old.kind, digest(old.settings)) != (new.kind, digest(new.settings)):
        raise InputError(f"{folder}: this run is scored in another way. {elsewhere}")
    arms = {arm.name: arm for arm in old.arms}
    for arm in new.arms:
        if arms.setdefault(arm.name, arm).imported != arm.imported:
            raise InputError(
                f"{folder}: this run already has other results for the arm {quote(arm.name)}. "
                f"Name the new ones with --arm."
            )
    cases = {case.id: case for case in old.cases}
    for case in new.cases:
        known = cases.setdefault(case.id, case)
        if (known.input, known.cluster) != (case.input, case.cluster):
            raise InputError(
                f"{folder}: the case {quote(case.id)} has another input or cluster here. {elsewhere}"
            )
        cases[case.id] = replace(case, tags=known.tags | case.tags)
    return replace(
        old,
        cases=list(cases.values()),
        arms=list(arms.values()),
        repeats=max(old.repeats, new.repeats),
        lower_is_better=list(dict.fromkeys(old.lower_is_better + new.lower_is_better)),
        sources=old.sources + [source for source in new.sources if source not in old.sources],
    )


def _with_terminations(trials: list[Trial], study: Study) -> list[Trial]:
    """Each answer held to the study's contract, as a sampled one would have been."""
    make = KINDS[study.kind].contract if study.kind else None
    if make is None:
        return trials
    contract, requests = make(study.settings), {case.id: case.input for case in study.cases}

    def judged(trial: Trial) -> Trial:
        found = contract.violations(trial.output, trial.finish_reason, requests[trial.case])
        if checked := objections(found):
            trial = replace(trial, steps=[*trial.steps[:-1], replace(trial.steps[-1], checked=checked)])
        broken = any(each.severity == "error" for each in found)
        return replace(trial, termination=trial.termination or ("rejected" if broken else "first_pass"))

    return list(map(judged, trials))
