"""Joining imported results to a run, in memory."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from flowassay.defence.contracts import objections
from flowassay.errors import InputError, quote
from flowassay.importers import names
from flowassay.importers.imported import Imported, by_arm
from flowassay.inputs.cells import number_in
from flowassay.kinds.table import KINDS
from flowassay.records import Arm, Case, Study, Trial, digest, fingerprints
from flowassay.storage.store import Run

_ELSEWHERE = "Import into another folder."


class Draft:
    """A run as it will be. `changed` names the arms whose trials are not on disk yet.

    With `reread`, results that the run already holds are replaced by their new reading.
    """

    def __init__(self, folder: Path, stored: Run | None, reread: bool) -> None:
        if stored and not stored.study.sources:
            raise InputError(f"{folder}: this run holds sampled trials. {_ELSEWHERE}")
        self.folder, self.reread = folder, reread
        self.study = stored.study if stored else None
        self.arms = by_arm(stored.trials) if stored else {}
        self.changed: dict[str, None] = {}
        self._digests = {arm.name: arm.imported for arm in stored.study.arms} if stored else {}
        # An earlier release, which stored no headline, scored some errors as wrong answers.
        self._may_blank = reread or bool(stored and not stored.study.metric and not stored.study.kind)
        self._rated = {rating.score.arm for rating in stored.ratings} if stored else set()

    def add(self, imported: Imported, study: Study | None) -> tuple[list[str], bool]:
        """Add a file's arms. Returns their names in the run, and whether it held all of them already."""
        new = _study_of(imported, study)
        old = self.study or replace(new, cases=[], sources=[])
        if (old.kind, digest(old.settings)) != (new.kind, digest(new.settings)):
            raise InputError(f"{self.folder}: this run is scored in another way. {_ELSEWHERE}")
        cases = self._cases(old, imported)
        seen = any(
            (each.format, each.name) == (new.sources[0].format, new.sources[0].name) for each in old.sources
        )
        placed = dict(self._place(name, own, imported, seen) for name, own in by_arm(imported.trials).items())
        held = not any(placed.values())
        self.study = replace(
            old,
            cases=old.cases if held and not self.reread else cases,
            sources=old.sources if seen or held else old.sources + new.sources,
        )
        return list(placed), held

    def _place(self, name: str, trials: list[Trial], imported: Imported, seen: bool) -> tuple[str, bool]:
        """Put an arm's trials in the run. Returns the arm's name there, and whether that changed it."""
        cases = {trial.case for trial in trials}
        for choice in _names_for(name, imported):
            held = self.arms.get(choice, [])
            # One model's logs of different tasks are one arm.
            rest = [trial for trial in held if trial.case not in cases] if imported.task else []
            rivals = [trial for trial in held if trial.case in cases] if imported.task else held
            if rivals and _content(trials) in (self._digests.get(choice), _content(rivals)):
                return choice, False
            if rivals and not (seen and _alike(rivals, trials, imported.is_log, self._may_blank)):
                continue
            if rivals and not self.reread:
                return choice, False
            if choice in self._rated:
                raise InputError(
                    f"{self.folder}: the arm {quote(choice)} has ratings, so it cannot change. {_ELSEWHERE}"
                )
            self.arms[choice] = rest + (
                trials if choice == name else [replace(each, arm=choice) for each in trials]
            )
            self.changed[choice] = None
            return choice, True
        raise InputError(
            f"{self.folder}: this run already has other results for the arm {quote(name)}. "
            f"Name the new ones with --arm."
        )

    def _cases(self, old: Study, imported: Imported) -> list[Case]:
        cases = {case.id: case for case in old.cases}
        for case in imported.cases:
            known = cases.get(case.id, case)
            # A table need not give inputs, and the first one stays, as the trials' fingerprints hold it.
            if known.input != case.input and (imported.is_log or (known.input and case.input)):
                advice = "" if imported.is_log else " If each arm logs its own prompt, add --ignore input."
                raise InputError(
                    f"{imported.source.name}: the case {quote(case.id)} has another input than in the other arms. "
                    f"{_ELSEWHERE}{advice}"
                )
            if known.cluster != case.cluster and not imported.is_log:
                raise InputError(
                    f"{self.folder}: the case {quote(case.id)} has another cluster here. {_ELSEWHERE}"
                )
            before, now = _label(known), case.expected.get("label")
            if not old.kind and before and now and not _same_label(before, now):
                raise InputError(
                    f"{imported.source.name}: the case {quote(case.id)} was graded against {quote(now)}, and the "
                    f"other arms against {quote(before)}. Grade all by the same labels, or import into another folder."
                )
            expected = case.expected if old.kind else known.expected or case.expected
            cases[case.id] = replace(case, input=known.input, expected=expected, tags=known.tags | case.tags)
        return list(cases.values())

    def finished(self, study: Study | None) -> Study:
        """The run's study with all of its arms. The study file, if there is one, sets the bar."""
        assert self.study
        arms = {arm.name: arm for arm in self.study.arms}
        described = {arm.name: arm.description for arm in study.arms} if study else {}
        repeats = self.study.repeats
        for name in self.changed:
            arms[name] = Arm(name, settings=described.get(name, {}), imported=_content(self.arms[name]))
            repeats = max(repeats, *Counter(trial.case for trial in self.arms[name]).values())
        merged = replace(self.study, arms=list(arms.values()), repeats=repeats)
        if study is None:
            return merged
        pairs = [pair for pair in study.compare if set(pair) <= arms.keys()]
        return replace(
            merged,
            metric=study.metric or merged.metric,
            compare=list(dict.fromkeys(merged.compare + pairs)),
            require=study.require,
            margin=study.margin,
        )

    def new_trials(self, study: Study) -> list[Trial]:
        """The trials to write, as they are stored."""
        prints = fingerprints(study)
        trials = [
            replace(trial, fingerprint=prints[trial.case, name])
            for name in self.changed
            for trial in self.arms[name]
        ]
        return _with_terminations(trials, study)


def _study_of(imported: Imported, study: Study | None) -> Study:
    if study:
        return Study(study.name, study.kind, [], [], 1, settings=study.settings, sources=[imported.source])
    name = imported.title or imported.task or Path(imported.source.name).stem
    return Study(name, imported.kind, [], [], 1, settings=imported.settings, sources=[imported.source])


def _names_for(name: str, imported: Imported) -> Iterator[str]:
    """Two logs of one model are two arms. The later one is told apart by its file's name."""
    yield name
    if imported.is_log:
        suffix = imported.suffix or Path(imported.source.name).stem
        yield f"{name} ({suffix})"
        yield from (f"{name} ({suffix} {number})" for number in count(2))


def _content(trials: list[Trial]) -> str:
    return digest(
        [replace(trial, arm="", fingerprint="") for trial in sorted(trials, key=lambda trial: trial.key)]
    )


def _alike(held: list[Trial], trials: list[Trial], is_log: bool, may_blank: bool) -> bool:
    """Whether these are the held results, read with other options or by another release.

    A reading may leave out columns, totals, a log's cached repeats and, with `may_blank`, single scores.
    It changes no value.
    """
    new = {(trial.case, trial.repeat): trial for trial in trials}
    cases = {trial.case for trial in trials}
    held = [trial for trial in held if trial.case in cases or not names.is_total(trial.case)]
    if cases != {trial.case for trial in held} or (len(held) != len(new) and not is_log):
        return False
    compared = False
    for old in held:
        trial = new.get((old.case, old.repeat))
        if trial is None or (old.termination == "provider_error" and trial.termination != "provider_error"):
            return False
        before, now = _facts(old), _facts(trial)
        shared = [
            name for name, value in now.items() if name in before and (value is not None or not may_blank)
        ]
        if any(before[name] != now[name] for name in shared):
            return False
        compared = compared or bool(shared)
    return compared


def _facts(trial: Trial) -> dict[str, object]:
    facts: dict[str, object] = {"output": trial.output}
    for step in trial.steps[-1:]:
        facts |= {"seconds": step.seconds, "tokens": step.tokens, "cost": step.cost}
    return {name: value for name, value in facts.items() if value is not None} | trial.recorded


def _label(case: Case) -> str | None:
    """The case's label. Earlier releases kept it as a tag."""
    tagged = (value for tag, value in case.tags.items() if tag in ("expected", "target", "gold", "reference"))
    return case.expected.get("label") or next(tagged, None)


def _same_label(one: str, other: str) -> bool:
    """A spreadsheet saves 7 as 7.0, and true as TRUE."""
    return one.casefold() == other.casefold() or (
        number_in(one) is not None and number_in(one) == number_in(other)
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
