"""Joining imported results to a run, in memory."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from flowassay.defence.contracts import objections
from flowassay.errors import InputError, quote
from flowassay.importers.imported import Imported
from flowassay.importers.options import Options
from flowassay.importers.tallies import Tally, by_arm, metrics_in, tally_of
from flowassay.inputs.cells import number_in
from flowassay.kinds.table import KINDS
from flowassay.records import Arm, Case, Source, Study, Trial, digest, fingerprints
from flowassay.storage.store import StoredRun
from flowassay.storage.trials import Trials
from flowassay.study.clusters import lone_cluster
from flowassay.work.progress import progress

_ELSEWHERE = "Import into another folder."


class Draft:
    """A run as it will be, under the study file if one is `given`. `changed` has the arms that are not on disk."""

    def __init__(self, folder: Path, stored: StoredRun | None, given: Study | None, options: Options) -> None:
        self.folder, self.stored, self.given, self.options = folder, stored, given, options
        self.study = stored.study if stored else None
        self.arms = {arm.name: arm for arm in stored.study.arms} if stored else {}
        self.tallies = by_arm(stored.trials) if stored else {}
        self.held = metrics_in(self.tallies.values())
        self.changed: dict[str, None] = {}

    def add(self, imported: Imported, arms: dict[str, Tally]) -> dict[str, bool]:
        """Add a file's arms. Return their names in the run, each with whether that changed it."""
        scoring, options = self.given or imported, self.options
        if not scoring.kind and any(arm.is_sampled for arm in self.arms.values()):
            raise InputError(
                f"{self.folder}: this run holds sampled trials, so give --study, or another folder."
            )
        title = imported.title or imported.task or Path(imported.source.name).stem
        name = self.given.name if self.given else title
        old = self.study or Study(name, scoring.kind, [], [], 1, settings=scoring.settings)
        if (old.kind, digest(old.settings)) != (scoring.kind, digest(scoring.settings)):
            raise InputError(f"{self.folder}: this run is scored in another way. {_ELSEWHERE}")
        cases = {case.id: case for case in old.cases}
        for case in imported.cases:
            cases[case.id] = _joined(cases.get(case.id, case), case, imported, bool(old.kind))
        promoted = options.metrics & imported.trials[0].recorded.keys() - {*self.held}
        answers = options.tags, options.ignore, options.columns, options.encoding, options.blank
        reread = bool(promoted) or any(answers)
        placed = dict(
            self._place(arm, arms[arm], imported, reread) for arm in progress(arms, "Joining", "arms")
        )
        old = replace(old, sources=_with_source(old, imported.source, any(placed.values())))
        has_news = (
            reread or imported.kind or any(placed.values())
        )  # A benchmark's own cases may have changed.
        self.study = replace(old, cases=list(cases.values())) if has_news else old
        return placed

    def _place(self, name: str, tally: Tally, imported: Imported, reread: bool) -> tuple[str, bool]:
        """Put an arm's trials in the run. With `reread`, they replace an earlier reading of the same file."""
        cases = set(tally.cases)
        planned = {arm.name: arm for arm in self.given.arms} if self.given else {}
        for choice in _names_for(name, imported):
            arm, held = self.arms.get(choice, Arm(choice)), self.tallies.get(choice) or Tally(())
            # One model's logs of different tasks are one arm.
            rest = held.of_cases(lambda case: bool(imported.task) and case not in cases)
            rivals = held.of_cases(lambda case: not imported.task or case in cases)
            same_file = imported.file in arm.files
            if rivals and (
                (same_file and not reread) or tally.content in (arm.imported, tally_of(rivals).content)
            ):
                return choice, False
            if rivals and not same_file:
                continue
            is_users_name = bool(self.options.arms) and choice == name
            if imported.is_log and not same_file and not is_users_name:
                self._refuse_if_read_by_an_earlier_release(imported.source)
            if self.stored and any(rating.score.arm == choice for rating in self.stored.ratings):
                raise InputError(f"{self.folder}: {quote(choice)} has ratings and must stay. {_ELSEWHERE}")
            if rest:
                tally = tally_of(Trials.joined([rest, tally.trials]))
            files = arm.files if same_file else [*arm.files, imported.file]
            described = _as_imported(planned.get(choice, Arm(choice)))
            self.arms[choice] = replace(described, imported=tally.content, files=files)
            self.tallies[choice], self.changed[choice] = tally, None
            return choice, True
        self._refuse_if_read_by_an_earlier_release(imported.source)
        advice = (
            "To replace them with corrected results, import into a new folder, and write its report in place of "
            "the old one, with the same --out. Results of another date need a run and a report of their own. "
            "If these are further arms, name them with --arm."
        )
        if cases.isdisjoint(held.cases):
            advice = (
                "These are on other cases. If they are parts of one table, give them the same columns and import "
                "them in one command, into another folder. If they are another arm, name it with --arm."
            )
        raise InputError(f"{self.folder} has other results for the arm {quote(name)}. {advice}")

    def _refuse_if_read_by_an_earlier_release(self, source: Source) -> None:
        """Refuse a file that the run may hold. Such a release's arms name no files, so there is no telling."""
        is_earlier = not all(arm.files for arm in self.arms.values() if arm.imported)
        if is_earlier and self.stored and _lists(self.stored.study, source):
            raise InputError(
                f"{self.folder} already holds a file named {source.name}, as an earlier release read it. "
                "To read it anew, import into another folder. If these are other results, name them with --arm."
            )

    def finished(self) -> Study:
        """Give the run's study with all of its arms. The study file, if there is one, sets the bar."""
        assert self.study
        repeats = max([self.study.repeats, *(self.tallies[arm].most_repeats for arm in self.changed)])
        if any(arm.is_sampled for arm in self.arms.values()):
            repeats = self.study.repeats  # It says what to sample.
        name = self.options.name or self.study.name
        study = replace(self.study, name=name, arms=list(self.arms.values()), repeats=repeats)
        if not (given := self.given):
            return replace(study, cases=[_untagged(case, self.options.ignore) for case in study.cases])
        planned = [pair for pair in given.compare if set(pair) <= self.arms.keys()]
        pairs, metric = list(dict.fromkeys(study.compare + planned)), given.metric or study.metric
        return replace(
            study,
            about=study.about or given.about,
            metric=metric,
            compare=pairs,
            require=given.require,
            margin=given.margin,
            judges=given.judges,
        )

    def new_trials(self, study: Study) -> Trials:
        """Give the trials to write, each answer held to the study's contract as a sampled one would have been."""
        prints = fingerprints(study)

        def placed(arm: str) -> Trials:
            own = self.tallies[arm].trials
            return own.mapped(lambda trial: replace(trial, arm=arm, fingerprint=prints[trial.case, arm]))

        trials = Trials.joined([placed(arm) for arm in self.changed])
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

        return trials.mapped(judged)


def _as_imported(arm: Arm) -> Arm:
    """Describe an imported arm by the study's arm of its name. Our default parameters did not apply to its answers."""
    ours = arm.model.defaults if arm.model else ()
    is_one_call = arm.model and not (arm.defence or arm.reviewer or arm.tools or arm.procedure or arm.target)
    settings = {key: value for key, value in arm.description.items() if key not in ours}
    return Arm(arm.name, prompt=arm.prompt if is_one_call else "", settings=settings)


def _lists(study: Study, source: Source) -> bool:
    return any((each.format, each.name) == (source.format, source.name) for each in study.sources)


def _with_source(study: Study, source: Source, has_news: bool) -> list[Source]:
    """List the run's sources with this one. A date that the user gave stays until they give another."""
    is_listed = _lists(study, source)
    if has_news and not is_listed:
        return [*study.sources, source]

    def updated(old: Source) -> Source:
        # The same results may come again under another file's name.
        if is_listed and (old.format, old.name) != (source.format, source.name):
            return old
        if has_news and source.credit not in old.credit:
            old = replace(old, credit=source.credit)
        if source.is_date_given or (has_news and not old.is_date_given and source.date > old.date):
            return replace(old, date=source.date, is_date_given=source.is_date_given)
        return old

    return list(map(updated, study.sources))


def _untagged(case: Case, ignored: Sequence[str]) -> Case:
    return replace(case, tags={tag: text for tag, text in case.tags.items() if tag not in ignored})


def _joined(known: Case, case: Case, imported: Imported, has_kind: bool) -> Case:
    """Join two accounts of one case. The first input stays, as the trials' fingerprints hold it."""
    where = f"{imported.source.name}: the case {quote(case.id)}"
    # A table need not give inputs.
    if known.input != case.input and (imported.is_log or (known.input and case.input)):
        advice = "" if imported.is_log else " If each arm logs its own prompt, add --ignore input."
        raise InputError(f"{where} has another input than in the other arms. {_ELSEWHERE}{advice}")
    if {known.cluster, case.cluster} == {case.id, lone_cluster(case.id)}:
        case = replace(case, cluster=lone_cluster(case.id))
    elif known.cluster != case.cluster and not imported.is_log:
        raise InputError(f"{where} has another cluster than in the other arms. {_ELSEWHERE}")
    # Earlier releases kept the label as a tag.
    tagged = (text for tag, text in known.tags.items() if tag in ("expected", "target", "gold", "reference"))
    before, now = known.expected.get("label") or next(tagged, None), case.expected.get("label")
    if not has_kind and before and now and _plain(before) != _plain(now):
        raise InputError(
            f"{where} was graded against {quote(now)}, and the other arms against {quote(before)}. "
            "Grade all by the same labels, or import into another folder."
        )
    expected = case.expected if has_kind else known.expected or case.expected
    return replace(case, input=known.input, expected=expected, tags=known.tags | case.tags)


def _plain(label: str) -> str | float:
    """Undo a spreadsheet's spelling, which saves 7 as 7.0 and true as TRUE."""
    return label.casefold() if (number := number_in(label)) is None else number


def _names_for(name: str, imported: Imported) -> Iterator[str]:
    """Offer names for an arm. Two logs of one model are two arms, told apart by the later one's file."""
    yield name
    if imported.is_log:
        suffix = imported.suffix or Path(imported.source.name).stem
        yield f"{name} ({suffix})"
        yield from (f"{name} ({suffix} {number})" for number in count(2))
