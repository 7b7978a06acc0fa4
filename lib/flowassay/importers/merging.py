"""What every importer returns, and how that becomes or joins a run."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay import store
from flowassay.contracts import objections
from flowassay.errors import InputError, quote, suggest
from flowassay.kinds import KINDS
from flowassay.records import Arm, Case, Source, Study, Trial, digest, fingerprints


@dataclass(frozen=True)
class Imported:
    """With a `kind`, outputs are scored by it. The trials have no fingerprints yet."""

    source: Source
    cases: list[Case]
    trials: list[Trial]
    kind: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


def save(
    imported: Imported, folder: Path, study: Study | None = None, lower_is_better: tuple[str, ...] = ()
) -> Study:
    """Make a run, or add the arms to one that holds other imports. The same import twice changes nothing."""
    recorded = dict.fromkeys(metric for trial in imported.trials for metric in trial.recorded)
    for metric in lower_is_better:
        if metric not in recorded:
            raise InputError(
                f"{imported.source.name}: there is no metric {quote(metric)}. {suggest(metric, recorded)}"
            )
    new = replace(_study_of(imported, study), lower_is_better=list(lower_is_better))
    with store.locked(folder):
        stored = store.open_run(folder) if store.is_run(folder) else None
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
    return merged


def _study_of(imported: Imported, study: Study | None) -> Study:
    by_arm: dict[str, list[Trial]] = {}
    for trial in imported.trials:
        by_arm.setdefault(trial.arm, []).append(trial)
    described = {arm.name: arm.description for arm in study.arms} if study else {}
    arms = [
        Arm(
            name,
            settings=described.get(name, {}),
            imported=digest(sorted(trials, key=lambda trial: trial.key)),
        )
        for name, trials in by_arm.items()
    ]
    repeats = max(Counter((trial.case, trial.arm) for trial in imported.trials).values())
    plain = Study(Path(imported.source.name).stem, imported.kind, imported.cases, arms, repeats)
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
                f"{folder}: this run already has other results for the arm {quote(arm.name)}. {elsewhere}"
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
