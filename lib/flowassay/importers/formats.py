"""The formats that can be imported, and the one way in for the command and for Python."""

import gc
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from flowassay.errors import InputError, quote, suggest
from flowassay.importers import FORMATS, metrics, pairing, table
from flowassay.importers.imported import Imported, Options, listed, metrics_in
from flowassay.importers.merging import Draft
from flowassay.importers.saving import STAGE, save
from flowassay.inputs.files import text_encoding
from flowassay.inputs.sheets import column_key
from flowassay.records import Study
from flowassay.storage import store


def import_sources(
    sources: Sequence[Path],
    format: str,
    run: Path,
    study: Study | None = None,
    arms: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    lower_is_better: Sequence[str] = (),
    *,
    metric: str | None = None,
    higher_is_better: Sequence[str] = (),
    scales: Mapping[str, tuple[float, float]] | None = None,
    tags: Sequence[str] = (),
    ignore: Sequence[str] = (),
    wide: bool = False,
    arm_columns: Sequence[str] = (),
    encoding: str | None = None,
    require: Mapping[str, float] | None = None,
    margin: float | None = None,
) -> list[str]:
    """Make a run from the sources or add them to one, all or nothing. Returns sentences on how they were read.

    The keywords are the options of `flowassay import`.
    """
    options = Options(
        columns=dict(columns or {}),
        metric=metric or None,
        lower_is_better=_names(lower_is_better),
        higher_is_better=_names(higher_is_better),
        scales={name: (float(low), float(high)) for name, (low, high) in (scales or {}).items()},
        tags=[column_key(name) for name in _names(tags)],
        ignore=[column_key(name) for name in _names(ignore)],
        wide=wide or bool(arm_columns),
        arm_columns=[column_key(name) for name in _names(arm_columns)],
        require={name: float(level) for name, level in (require or {}).items()},
        margin=margin,
    )
    _check(sources, format, options)
    with _no_collection():
        stored = store.open_run(run) if store.is_run(run) else None
        with text_encoding(encoding):
            read = _read(sources, format, _names(arms), study, options, stored)
    return _join(read, run, study, options, stored)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Rows hold no cycles, and looking for them takes a third of the time that a large table needs."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _names(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _check(sources: Sequence[Path], format: str, options: Options) -> None:
    if format not in FORMATS:
        raise InputError(f"There is no format {quote(format)}. {suggest(format, FORMATS)}")
    if not sources:
        raise InputError("There is nothing to import. Name at least one file.")
    for option, given in (("--column", options.columns), ("--tag", options.tags), ("--wide", options.wide)):
        if given and format != "table":
            raise InputError(f"{format} brings its own columns, so it takes no {option}.")
    if both := (options.metrics & {*options.tags, *options.ignore}) | ({*options.tags} & {*options.ignore}):
        raise InputError(f"{quote(min(both))} can be only one of a metric, a tag and ignored.")


def _read(
    sources: Sequence[Path],
    format: str,
    arms: list[str],
    study: Study | None,
    options: Options,
    stored: store.Run | None,
) -> list[Imported]:
    reader = import_module(f"flowassay.importers.{format.replace('-', '_')}")
    has_folders = hasattr(reader, "files_in")
    groups = [reader.files_in(source) if has_folders and source.is_dir() else [source] for source in sources]
    if len(arms) == sum(map(len, groups)):
        groups = [[file] for group in groups for file in group]
    if arms and len(arms) != len(groups):
        raise InputError(
            f"Give --arm once for each source: there are {len(sources)} sources and {len(arms)} names."
        )
    arms = arms or [""] * len(groups)
    if format == "table":
        read = [[each] for each in table.read(sources, arms, study, options, stored)]
    else:
        read = [[reader.read(file, study) for file in group] for group in groups]
    named = [each for group, arm in zip(read, arms, strict=True) for each in _named(group, arm)]
    named = _evaluations_apart(named)
    return _without(named, options.ignore) if options.ignore and format != "table" else named


def _named(group: list[Imported], name: str) -> list[Imported]:
    """A source with several arms keeps their names, after this one."""
    if not name:
        return group
    several = len({trial.arm for each in group for trial in each.trials}) > 1
    return [
        replace(
            each,
            trials=[replace(trial, arm=f"{name} {trial.arm}" if several else name) for trial in each.trials],
        )
        for each in group
    ]


def _evaluations_apart(read: list[Imported]) -> list[Imported]:
    """Where a model did a task twice, each of its later evaluations is one arm, with all of its tasks."""
    uses = Counter((each.trials[0].arm, each.task) for each in read if each.suffix)
    twice = {arm for (arm, _), count in uses.items() if count > 1}
    first: dict[str, str] = {}
    apart = []
    for each in read:
        arm = each.trials[0].arm
        is_later = arm in twice and first.setdefault(arm, each.suffix) != each.suffix
        apart += _named([each], f"{arm} ({each.suffix})") if is_later else [each]
    return apart


def _without(read: list[Imported], ignored: list[str]) -> list[Imported]:
    """The logs without these metrics and tags."""
    known = {name for each in read for trial in each.trials for name in trial.recorded}
    known |= {tag for each in read for case in each.cases for tag in case.tags}
    if unknown := next((name for name in ignored if name not in known), None):
        raise InputError(
            f"{read[0].source.name}: there is no metric or tag {quote(unknown)}. {suggest(unknown, sorted(known))}"
        )
    if read[0].kind:
        raise InputError(f"{read[0].source.format} brings its own metrics, so it takes no --ignore.")

    def kept(values: Mapping[str, object]) -> dict[str, object]:
        return {name: value for name, value in values.items() if name not in ignored}

    return [
        replace(
            each,
            cases=[replace(case, tags=kept(case.tags)) for case in each.cases],
            trials=[replace(trial, recorded=kept(trial.recorded)) for trial in each.trials],
            notes=each.notes + listed("Ignored", ignored),
        )
        for each in read
    ]


def _join(
    read: list[Imported], run: Path, study: Study | None, options: Options, stored: store.Run | None
) -> list[str]:
    held = metrics_in(stored.trials) if stored else []
    promoted = any(
        name not in held for each in read for name in options.metrics & each.trials[0].recorded.keys()
    )
    draft = Draft(run, stored, reread=bool(options.tags or options.ignore or options.columns or promoted))
    tasks = {(each.trials[0].arm, each.task) for each in read}
    several_tasks = len(tasks) > len({arm for arm, _ in tasks})
    said = []
    for imported in read:
        if imported.is_log:
            imported = (
                pairing.on_study(imported, study)
                if study
                else pairing.on_run(imported, draft.study, several_tasks)
            )
        arms, was_held = draft.add(imported, study)
        said.append(_summary(imported, run, arms, was_held))
    if several_tasks:
        said.append("A model's tasks are one arm. To compare the tasks instead, name each log with --arm.")
    merged = draft.finished(study)
    if options.ignore and not study:
        cases = [
            replace(case, tags={tag: value for tag, value in case.tags.items() if tag not in options.ignore})
            for case in merged.cases
        ]
        merged = replace(merged, cases=cases)
    trials = [trial for own in draft.arms.values() for trial in own]
    values = metrics.values_of(trials)
    scorers = study.scorers if study else []
    if draft.changed or study or options != Options(wide=options.wide):
        merged = metrics.settled(merged, values, read, options, stored, bool(scorers), trials)
    if not stored or merged != stored.study or scorers or (run / STAGE).exists():
        save(run, stored, merged, draft.new_trials(merged), scorers)
    return said + metrics.described(merged, values, read, options)


def _summary(imported: Imported, run: Path, arms: list[str], was_held: bool) -> str:
    if was_held:
        return f"{run} already holds {imported.source.name} as {', '.join(arms)}, so no trials were added."
    size = f"Trials: {len(imported.trials):,}; arms: {len(arms)}; cases: {len(imported.cases):,}."
    lines = [f"Imported {imported.source.name} into {run} as {', '.join(arms)}. {size}", *imported.notes]
    if errors := sum(trial.termination == "provider_error" for trial in imported.trials):
        lines.append(f"Trials that ended in a provider's error: {errors:,}.")
    if imported.is_log:
        steps = [step for trial in imported.trials for step in trial.steps]
        measures = ("seconds", "tokens", "cost")
        lines += listed("Measures", (name for name in measures if any(getattr(step, name) for step in steps)))
    if imported.source.format != "table":
        lines += listed("Tags", dict.fromkeys(tag for case in imported.cases for tag in case.tags))
    return "\n  ".join(lines)
