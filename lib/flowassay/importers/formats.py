"""The one way in, for the command and for Python: read the sources, join them to the run, and say how."""

from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.importers import FORMATS
from flowassay.importers.imported import Frame, Imported, counted, file_stamp, listed
from flowassay.importers.logs.pairing import on_run, on_study
from flowassay.importers.merging import Draft
from flowassay.importers.metrics import Metrics
from flowassay.importers.options import Options
from flowassay.importers.saving import STAGE, save
from flowassay.importers.table.reading import read_tables
from flowassay.importers.tallies import Tally, by_arm
from flowassay.inputs.files import text_encoding
from flowassay.records import MEASURES, Study, Trial, digest
from flowassay.runs.engines import run_on_engine
from flowassay.storage import store
from flowassay.storage.trials import Trials, uncollected


def import_sources(
    sources: Sequence[Path | Frame], format: str, run: Path, study: Study | None = None, **given: Any
) -> list[str]:
    """Make a run from the sources or add them to one, all or nothing, and return sentences on how they were read.

    The keywords are the fields of `Options`.
    """
    options = Options(**{name: value for name, value in given.items() if value is not None})
    refuse_unknown(format, FORMATS, f"There is no format {quote(format)}.")
    if not sources:
        raise InputError("There is nothing to import. Name at least one file.")
    if format != "table" and (options.columns or options.tags or options.wide):
        raise InputError(f"{format} brings its own columns, so it takes no --column, --tag or --wide.")
    if format != "table" and (options.sheet or options.blank):
        raise InputError(f"--sheet and --blank are for tables, and {format} takes neither.")
    scorers = study.scorers if study else []
    with uncollected():
        stored = store.open_run(run) if store.is_run(run) else None
        draft = Draft(run, stored, study, options)
        with text_encoding(options.encoding):
            read = _read(list(sources), format, study, draft)
        said, files = _add(read, draft, study)
        merged = draft.finished()
        metrics = Metrics(draft.tallies, read, files, options, merged)
        if draft.changed or study or options != Options(options.arms, wide=options.wide):
            merged = metrics.settle(merged, stored, draft.held, bool(scorers))
        trials = draft.new_trials(merged)
        if stored and not study and any(arm.is_sampled for arm in merged.arms):
            drawn = {case.id for case in stored.study.cases}  # The study may have only a subset of the cases.
            merged = replace(merged, cases=[case for case in merged.cases if case.id in drawn])
    if not stored or merged != stored.study or scorers or (run / STAGE).exists():
        said += save(run, stored, merged, trials, scorers)
    for _ in run_on_engine(run, merged, said):
        pass
    return said + metrics.describe(merged)


def _add(read: list[Imported], draft: Draft, study: Study | None) -> tuple[list[str], list[dict[str, Tally]]]:
    """Add the sources to the draft. Give sentences on them, and the arms of each."""
    tasks = {(each.trials[0].arm, each.task) for each in read}
    several_tasks = len(tasks) > len({arm for arm, _ in tasks})
    said, files = [], []
    for each in read:
        if date := draft.options.date:
            each = replace(each, source=replace(each.source, date=date, is_date_given=True))
        if each.is_log and study:
            each = on_study(each, study, trusts_ids="input" in draft.options.ignore)
        elif each.is_log:
            each = on_run(each, draft.study, several_tasks)
        files.append(arms := by_arm(each.trials))
        errors = sum(tally.errors for tally in arms.values())
        said.append(_summary(each, draft.folder, draft.add(each, arms), errors))
    if several_tasks:
        said.append("A model's tasks are one arm. To compare the tasks instead, name each log with --arm.")
    return said + _unpaired(draft.tallies), files


def _unpaired(tallies: dict[str, Tally]) -> list[str]:
    """Say so if an arm has none of the first arm's cases, as their ids may only be spelt differently."""
    (first, ids), *others = ((arm, tally.cases) for arm, tally in tallies.items() if tally.cases)
    held = set(ids)
    for arm, own in others:
        if held.isdisjoint(own):
            return [
                f"The arms {quote(first)} and {quote(arm)} share no case, so they cannot be compared. "
                f"Their ids start with {quote(ids[0])} and {quote(own[0])}."
            ]
    return []


def _read(given: list[Path | Frame], format: str, study: Study | None, draft: Draft) -> list[Imported]:
    options = draft.options
    if format == "table":
        tables = read_tables(given, study, options, draft.study, draft.held)
        return [_named([table], arm)[0] for table, arm in tables]
    sources = [source for source in given if isinstance(source, Path)]
    if len(sources) < len(given):
        raise InputError(f"A DataFrame is read as a table, so its format cannot be {quote(format)}.")
    reader = import_module(f"flowassay.importers.logs.{format.replace('-', '_')}")
    has_folders = hasattr(reader, "files_in")
    groups = [reader.files_in(source) if has_folders and source.is_dir() else [source] for source in sources]
    if [] in groups:
        raise InputError(f"{sources[groups.index([])]}: there are no {format} results in this folder.")
    if len(options.arms) == sum(map(len, groups)):
        groups = [[file] for group in groups for file in group]
    logs = []
    for group, arm in zip(groups, options.arms_for(len(groups)), strict=True):
        logs += _named([_stamped(_checked(reader.read(file), file, study), file) for file in group], arm)
    if logs[0].kind and (study or options.ignore):
        raise InputError(f"{format} brings its own cases and metrics, so it takes no --study or --ignore.")
    return _without(_evaluations_apart(logs), options.ignore, ["input"] if study else [])


def _checked(log: Imported, file: Path, study: Study | None) -> Imported:
    if not log.trials:
        raise InputError(f"{file}: there are no results here.")
    (case, arm, repeat), uses = Counter(trial.key for trial in log.trials).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{file}: case {quote(case)}, arm {quote(arm)}, repeat {repeat} is there twice.")
    if log.kind or study or any(value is not None for each in log.trials for value in each.recorded.values()):
        return log
    note = f"{file.name} has no scores. Score it with its own tool, or with --study."
    source = replace(log.source, credit=f"{log.source.credit} {note}".strip())
    return replace(log, source=source, notes=[*log.notes, note])


def _stamped(imported: Imported, file: Path) -> Imported:
    """Add the file's digest. A benchmark's results may lie in many files, so there the trials stand for them."""
    return replace(imported, file=digest(imported.trials) if imported.kind else file_stamp(file))


def _named(group: list[Imported], name: str) -> list[Imported]:
    """Give a source's arm this name. Several arms keep their own names, after it."""
    if not name:
        return group
    several = len({trial.arm for each in group for trial in each.trials}) > 1

    def renamed(trial: Trial) -> Trial:
        return replace(trial, arm=f"{name} {trial.arm}" if several else name)

    return [replace(each, trials=Trials.joined([each.trials]).mapped(renamed)) for each in group]


def _evaluations_apart(read: list[Imported]) -> list[Imported]:
    """Where a model did a task twice, make each of its later evaluations one arm, with all of its tasks."""
    uses = Counter((each.trials[0].arm, each.task) for each in read if each.suffix)
    twice = {arm for (arm, _), count in uses.items() if count > 1}
    first: dict[str, str] = {}
    apart = []
    for each in read:
        arm = each.trials[0].arm
        is_later = arm in twice and first.setdefault(arm, each.suffix) != each.suffix
        apart += _named([each], f"{arm} ({each.suffix})") if is_later else [each]
    return apart


def _without(logs: list[Imported], ignored: Sequence[str], others: Sequence[str]) -> list[Imported]:
    """Take these metrics and tags out of the logs. The `others` may be named too."""
    held: list[dict[str, Any]] = [trial.recorded for log in logs for trial in log.trials]
    held += [case.tags for log in logs for case in log.cases]
    known = sorted(set(others).union(*held))
    for name in ignored:
        refuse_unknown(name, known, f"There is no metric or tag {quote(name)} to ignore.")
        for values in held:
            values.pop(name, None)
    return [replace(log, notes=log.notes + listed("Ignored", ignored)) for log in logs]


def _summary(imported: Imported, run: Path, arms: dict[str, bool], errors: int) -> str:
    name, trials = imported.source.name, imported.trials
    dated = [f"The results are dated {imported.source.date}."] if imported.source.is_date_given else []
    if not any(arms.values()):
        return " ".join(
            [f"{run} already holds {name} as {', '.join(arms)}, so no trials were added.", *dated]
        )
    size = f"Trials: {len(trials):,}; arms: {len(arms)}; cases: {len(imported.cases):,}."
    lines = [f"Imported {name} into {run} as {', '.join(arms)}. {size}", *imported.notes, *dated]
    lines += counted("Trials that ended in a provider's error", errors)
    if imported.source.format != "table":
        steps = [step for trial in trials for step in trial.steps]
        lines += listed("Measures", (each for each in MEASURES if any(getattr(step, each) for step in steps)))
        lines += listed("Tags", dict.fromkeys(tag for case in imported.cases for tag in case.tags))
    return "\n  ".join(lines)
