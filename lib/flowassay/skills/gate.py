"""The acceptance gate for a skill's output folder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.schemas import fields_of
from flowassay.skills.job import CALLS, open_job
from flowassay.skills.pipeline import CallLog
from flowassay.skills.skill import CONFIDENCE
from flowassay.stats.intervals import Interval, mean_interval
from flowassay.storage import store


def share_of(values: Sequence[float]) -> tuple[Interval, str]:
    """Give the mean of independent values with its interval, and both in words."""
    found = mean_interval(values, range(len(values)), len(values))
    return found, f"{found.estimate:.1%} (95% interval {found.low:.1%} to {found.high:.1%})"


@dataclass(frozen=True)
class Criterion:
    """One demand of the gate. The estimate decides, and one that could not be measured is not met."""

    name: str
    values: Sequence[float]
    unit: str
    limit: float
    is_maximum: bool

    @property
    def met(self) -> bool:
        if not self.values:
            return False
        excess = share_of(self.values)[0].estimate - self.limit
        return excess <= 1e-12 if self.is_maximum else excess >= -1e-12

    def __str__(self) -> str:
        demand = f"{'at most' if self.is_maximum else 'at least'} {self.limit:.1%}"
        if not self.values:
            return f"FAIL {self.name}: not measured, as no call was answered. Run into a new folder with --no-cache."
        found, share = share_of(self.values)
        measured = f"{share} of {len(self.values):,} {self.unit}"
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
        refuse_unknown(name, fields, f"{folder}: the output has no field {quote(name)}.")
    if not (fields := [name for name in fields if name not in (*optional, CONFIDENCE)]):
        raise InputError(f"{folder}: no field is left to measure completeness on.")
    failures = [
        not call.parsed for call in store.read_lines(folder / CALLS, CallLog) if call.parsed is not None
    ]
    outputs = [outcome.output if isinstance(outcome.output, dict) else {} for outcome in outcomes]
    filled = [
        sum(output.get(name) not in (None, "", [], {}) for name in fields) / len(fields) for output in outputs
    ]
    return [
        Criterion("parse failures", failures, "answers", max_parse_failures, is_maximum=True),
        Criterion("field completeness", filled, "records", min_completeness, is_maximum=False),
    ]
