"""A log of Inspect (inspect.aisi.org.uk), `.eval` or `.json`, read with Inspect's own reader."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowassay.errors import InputError, quote
from flowassay.files import MAX_FILE_BYTES
from flowassay.importers.logs import FAILED, tags_of, without_copies
from flowassay.importers.merging import Imported
from flowassay.jsontext import well_formed
from flowassay.records import Case, Source, Step, Study, Trial
from flowassay.sheets import column_key

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample

_MARKS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "unknown": None}


def read(source: Path, study: Study | None) -> Imported:
    """The arm is the model, and an epoch is a repeat."""
    log = _read_log(source)
    samples = sorted(
        (each for each in log.samples or () if not each.invalidation), key=lambda each: each.epoch
    )
    if not samples:
        raise InputError(f"{source}: this log ({log.status}) holds no samples.")
    cases = {str(each.id): _case(each) for each in samples}
    if len({(str(each.id), each.epoch) for each in samples}) < len(samples):
        raise InputError(f"{source}: two samples have the same id and epoch.")
    trials, copies = without_copies([_trial(each, log.eval.model) for each in samples])
    notes = [copies]
    if log.status != "success":
        notes.append(
            f"{source.name} has the status {quote(log.status)}, so it holds only the samples that had ended."
        )
    if not study and not any(value is not None for trial in trials for value in trial.recorded.values()):
        notes.append(f"{source.name} has no scores. Run `inspect score` on it, or score it with --study.")
    note = " ".join(filter(None, notes))
    origin = Source("inspect", source.name, note)
    return Imported(origin, list(cases.values()), trials, title=log.eval.task, note=note, is_log=True)


def _read_log(source: Path) -> "EvalLog":
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise InputError('Reading Inspect logs needs Inspect: pip install "inspect-ai>=0.3.299".') from None
    size, packed = source.stat().st_size, zipfile.is_zipfile(source)
    try:
        if packed:
            with zipfile.ZipFile(source) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > 4 * MAX_FILE_BYTES:
            raise InputError(
                f"{source}: the log is larger than the limit of {4 * MAX_FILE_BYTES // 10**9} GB."
            )
        with source.open("rb") as file:
            return read_eval_log(file, resolve_attachments="core", format="eval" if packed else "json")
    except (InputError, OSError):
        raise
    except Exception as error:  # The reader passes on whatever its zip, JSON and validation libraries raise.
        raise InputError(f"{source}: this is not a readable Inspect log ({type(error).__name__}).") from None


def _case(sample: "EvalSample") -> Case:
    given = sample.input
    text = (
        given if isinstance(given, str) else "\n\n".join(each.text for each in given if each.role != "system")
    )
    text += "".join(f"\n- {choice}" for choice in sample.choices or ())
    return Case(str(sample.id), str(sample.id), well_formed(text), tags=tags_of(sample.metadata))


def _trial(sample: "EvalSample", model: str) -> tuple[Trial, bool]:
    calls = [event for event in sample.events if event.event == "model" and event.model == model]
    cached = bool(calls) and calls[0].cache == "read"
    scores = dict(_scores({name: score.value for name, score in (sample.scores or {}).items()}))
    if sample.error and not scores:
        step = Step("imported", error=FAILED)
        return Trial(
            str(sample.id), model, sample.epoch, "", "imported", [step], None, "provider_error"
        ), False
    # Another model's tokens are a grader's.
    usage = None if cached else sample.model_usage.get(model)
    reason = sample.output.stop_reason if sample.output.choices else None
    step = Step(
        "imported",
        finish_reason=_FINISH_REASONS.get(reason or "unknown", reason),
        input_tokens=usage.total_tokens - usage.output_tokens if usage else None,
        output_tokens=usage.output_tokens if usage else None,
        tokens=usage.total_tokens if usage else None,
        seconds=None if cached else sample.working_time,
        cost=usage.total_cost if usage else None,
    )
    output = well_formed(sample.output.completion) or None
    return Trial(str(sample.id), model, sample.epoch, "", "imported", [step], output, recorded=scores), cached


def _scores(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _scores(value, f"{name}_")
        else:
            yield column_key(prefix + name), _number(value)


def _number(value: Any) -> float | None:
    """As Inspect counts it, except that what it cannot read is missing here, and not wrong."""
    if isinstance(value, str):
        value = _MARKS.get(value, _WORDS.get(value.lower(), value))
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None
