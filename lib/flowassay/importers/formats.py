"""The formats that can be imported, and the one way in for the command and for Python."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from flowassay.errors import InputError, quote, suggest
from flowassay.importers import FORMATS
from flowassay.importers.merging import Imported, save
from flowassay.records import Study
from flowassay.sheets import column_key
from flowassay.userscores import apply_study_scorers

# Inspect keeps these beside its logs.
_NOT_LOGS = ("logs.json", "listing.json", "eval-set.json")


def import_sources(
    sources: Sequence[Path],
    format: str,
    run: Path,
    study: Study | None = None,
    arms: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    lower_is_better: Sequence[str] = (),
) -> list[str]:
    """Returns a sentence or more about each source. All are read before any is saved."""
    if format not in FORMATS:
        raise InputError(f"There is no format {quote(format)}. {suggest(format, FORMATS)}")
    if columns and format != "table":
        raise InputError(f"{format} brings its own columns, so it takes no --column.")
    if format == "inspect":
        sources = [log for source in sources for log in _logs_in(source)]
    if arms and len(arms) != len(sources):
        raise InputError(
            f"Give --arm once for each source: there are {len(sources)} sources and {len(arms)} names."
        )
    reader = import_module(f"flowassay.importers.{format.replace('-', '_')}")
    read: list[Imported] = []
    for source, arm in zip(sources, arms or [""] * len(sources), strict=True):
        imported = (
            reader.read(source, study, columns or {}, arm)
            if format == "table"
            else reader.read(source, study)
        )
        read.append(_named(imported, arm) if arm else imported)
    said = []
    for imported in read:
        names = save(imported, run, study, tuple(map(column_key, lower_is_better)))
        size = f"Trials: {len(imported.trials):,}; arms: {len(names)}; cases: {len(imported.cases):,}."
        said.append(
            f"Imported {imported.source.name} into {run} as {', '.join(names)}. {size} {imported.note}".strip()
        )
    apply_study_scorers(run, study.scorers if study else ())
    return said


def _logs_in(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    logs = [
        each
        for each in sorted(source.iterdir())
        if each.suffix in (".eval", ".json") and each.name not in _NOT_LOGS
    ]
    if not logs:
        raise InputError(f"{source}: there are no Inspect logs in this folder.")
    return logs


def _named(imported: Imported, name: str) -> Imported:
    """A source with several arms keeps their names, after this one."""
    several = len({trial.arm for trial in imported.trials}) > 1
    trials = [replace(trial, arm=f"{name} {trial.arm}" if several else name) for trial in imported.trials]
    return replace(imported, trials=trials)
