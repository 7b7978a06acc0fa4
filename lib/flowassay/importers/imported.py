"""What every reader is given, and what it returns."""

from collections.abc import Iterable
from typing import Any

from flowassay.importers.names import measure
from flowassay.inputs.sheets import column_key
from flowassay.records import MEASURES, Case, Record, Source, Trial

MOST_NAMED = 12


class Options(Record, frozen=True):
    """The user's answers to what a file leaves open. `columns` maps our names to the file's."""

    columns: dict[str, str] = {}
    metric: str | None = None
    lower_is_better: list[str] = []
    higher_is_better: list[str] = []
    scales: dict[str, tuple[float, float]] = {}
    tags: list[str] = []
    ignore: list[str] = []
    wide: bool = False
    arm_columns: list[str] = []
    require: dict[str, float] = {}
    margin: float | None = None

    @property
    def metrics(self) -> set[str]:
        """The columns that an option calls a metric."""
        levels = [name for name in self.require if (measure(column_key(name)) or [None])[0] not in MEASURES]
        named = [self.metric, *self.lower_is_better, *self.higher_is_better, *self.scales, *levels]
        return {column_key(name) for name in named if name}


class Imported(Record, frozen=True):
    """One file's results. With a `kind`, outputs are scored by it. The trials have no fingerprints yet.

    In a log, the ids of cases and the names of arms are a tool's choice, so they may be changed to fit a run:
    ids are unique only within the `task`, and `suffix` tells an arm from an earlier one of the same name.
    `higher_is_better` has the directions that the file itself gives, and `notes` say how it was read.
    """

    source: Source
    cases: list[Case]
    trials: list[Trial]
    kind: str | None = None
    settings: dict[str, Any] = {}
    title: str = ""
    notes: list[str] = []
    is_log: bool = False
    task: str = ""
    suffix: str = ""
    higher_is_better: dict[str, bool] = {}
    measures: dict[str, tuple[str, float]] = {}


def by_arm(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    grouped: dict[str, list[Trial]] = {}
    for trial in trials:
        grouped.setdefault(trial.arm, []).append(trial)
    return grouped


def metrics_in(trials: Iterable[Trial]) -> list[str]:
    """The recorded metrics that have a value, in the file's order."""
    measured: dict[str, bool] = {}
    for trial in trials:
        for name, value in trial.recorded.items():
            measured[name] = value is not None or measured.get(name, False)
    return [name for name, has_value in measured.items() if has_value]


def labelled(label: str) -> dict[str, str]:
    """A case's `expected`, for the label that its results were graded against."""
    return {"label": label} if label else {}


def listed(heading: str, items: Iterable[str]) -> list[str]:
    """One sentence that names the items, or none if there are none."""
    names = list(items)
    more = f", and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return [f"{heading}: {', '.join(names[:MOST_NAMED])}{more}."] if names else []
