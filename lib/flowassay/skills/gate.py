"""The acceptance gate for a skill's output folder."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.schemas import fields_of
from flowassay.skills.job import CALLS, open_job
from flowassay.skills.pipeline import CallLog
from flowassay.skills.skill import CONFIDENCE
from flowassay.stats.intervals import Interval, mean_interval
from flowassay.storage import store


@dataclass(frozen=True)
class Criterion:
    """One demand of the gate. The estimate decides, and one that could not be measured is not met."""

    name: str
    interval: Interval | None
    over: str
    limit: float
    is_maximum: bool

    @property
    def met(self) -> bool:
        if self.interval is None:
            return False
        return (self.limit - self.interval.estimate) * (1 if self.is_maximum else -1) >= -1e-12

    def __str__(self) -> str:
        demand = f"{'at most' if self.is_maximum else 'at least'} {self.limit:.1%}"
        if not (found := self.interval):
            return f"FAIL {self.name}: not measured, as no call was answered. Run into a new folder with --no-cache."
        measured = f"{found.estimate:.1%} (95% interval {found.low:.1%} to {found.high:.1%}) of {self.over}"
        unsure = "; too few to be sure" if found.low < self.limit < found.high else ""
        return f"{'pass' if self.met else 'FAIL'} {self.name}: {measured}; needs {demand}{unsure}."


def gate(
    folder: Path,
    max_parse_failures: float = 0.02,
    min_completeness: float = 0.95,
    optional: Collection[str] = (),
) -> list[Criterion]:
    """Measure parse failures, and the share of output fields that are filled. A pending record has none."""
    if not (0 <= max_parse_failures <= 1 and 0 <= min_completeness <= 1):
        raise InputError("The gate's limits are shares from 0 to 1, such as 0.02.")
    job, outcomes = open_job(folder)
    fields = list(fields_of(job.output_schema, job.output_schema))
    for name in optional:
        if name not in fields:
            raise InputError(f"{folder}: the output has no field {quote(name)}. {suggest(name, fields)}")
    if not (fields := [name for name in fields if name not in (*optional, CONFIDENCE)]):
        raise InputError(f"{folder}: no field is left to measure completeness on.")
    failures = [
        not call.parsed for call in store.read_lines(folder / CALLS, CallLog) if call.parsed is not None
    ]
    outputs = [outcome.output if isinstance(outcome.output, dict) else {} for outcome in outcomes]
    filled = [
        sum(output.get(name) not in (None, "", [], {}) for name in fields) / len(fields) for output in outputs
    ]

    def interval(values: list[float] | list[bool]) -> Interval | None:
        return mean_interval(values, range(len(values)), len(values)) if values else None

    return [
        Criterion(
            "parse failures", interval(failures), f"{len(failures):,} answers", max_parse_failures, True
        ),
        Criterion(
            "field completeness", interval(filled), f"{len(filled):,} records", min_completeness, False
        ),
    ]
