"""The user's answers to what a file leaves open."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flowassay.errors import InputError, quote
from flowassay.importers import names
from flowassay.inputs import dates
from flowassay.inputs.cells import number_in
from flowassay.inputs.sheets import column_key
from flowassay.records import MEASURES


@dataclass
class Options:
    """The options of `flowassay import`. `columns` maps our names to the file's, and `truths` metrics to labels."""

    arms: Sequence[str] = ()
    name: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    metric: str | None = None
    lower_is_better: Sequence[str] = ()
    higher_is_better: Sequence[str] = ()
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    tags: Sequence[str] = ()
    ignore: Sequence[str] = ()
    wide: bool = False
    arm_columns: Sequence[str] = ()
    encoding: str | None = None
    require: Mapping[str, float] = field(default_factory=dict)
    margin: float | None = None
    truths: Mapping[str, str] = field(default_factory=dict)
    date: str = ""
    sheet: str = ""
    blank: str = ""

    def __post_init__(self) -> None:
        self.arms = _several(self.arms)
        for option in ("lower_is_better", "higher_is_better", "tags", "ignore", "arm_columns"):
            setattr(self, option, [column_key(name) for name in _several(getattr(self, option))])
        self.scales = {column_key(name): (low, high) for name, (low, high) in self.scales.items()}
        self.wide = self.wide or bool(self.arm_columns)
        self.truths = {column_key(name): column_key(column) for name, column in self.truths.items()}
        self.blank = str(self.blank).strip().casefold()
        if self.fills_blanks and number_in(self.blank) is None:
            raise InputError(
                f"--blank takes fail, pass, yes, no, a number or missing, not {quote(self.blank)}."
            )
        if given := str(self.date):
            self.date = dates.latest([given])
            if not self.date or (":" not in self.date and dates.without_dates(given)):
                raise InputError(
                    f"--date takes a day or a month, as in 2026-10-28 or 2026-10, not {quote(given)}."
                )
        if self.truths and self.wide:
            raise InputError("--truth needs a long table, with a row for each case and arm.")
        if not all(map(math.isfinite, self.require.values())):
            raise InputError("--require needs finite numbers.")
        if both := (self.metrics & {*self.tags, *self.ignore}) | ({*self.tags} & {*self.ignore}):
            raise InputError(f"{quote(min(both))} can be only one of a metric, a tag and ignored.")
        if both := {*self.lower_is_better} & {*self.higher_is_better}:
            raise InputError(f"{quote(min(both))} cannot be both --lower-is-better and --higher-is-better.")

    def arms_for(self, count: int) -> Sequence[str]:
        """Give each source's name from `--arm`, or "" if there are none."""
        if len(self.arms) not in (0, count):
            raise InputError(f"Give --arm once for each source: {count} times, not {len(self.arms)}.")
        return self.arms or [""] * count

    @property
    def fills_blanks(self) -> bool:
        return self.blank not in ("", "missing")

    @property
    def metrics(self) -> set[str]:
        """The columns that an option calls a metric. A limit on a measure leaves it a measure."""
        levels = [name for name in self.require if names.measure(column_key(name))[0] not in MEASURES]
        named = [self.metric, *self.lower_is_better, *self.higher_is_better, *self.scales, *levels]
        named += [*self.truths, *self.truths.values()]
        return {column_key(name) for name in named if name}


def _several(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
