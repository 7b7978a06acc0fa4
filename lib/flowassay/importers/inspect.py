"""A log of Inspect (inspect.aisi.org.uk), `.eval` or `.json`, read with Inspect's own reader."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowassay.errors import InputError, quote
from flowassay.importers.imported import Imported, labelled
from flowassay.importers.logs import tags_of
from flowassay.importers.outages import error_trial, is_outage
from flowassay.inputs.cells import VERDICTS, number_in
from flowassay.inputs.files import MAX_FILE_BYTES
from flowassay.inputs.jsontext import well_formed
from flowassay.inputs.sheets import cell_text, column_key
from flowassay.records import Case, Source, Step, Study, Trial

if TYPE_CHECKING:
    from inspect_ai.event import ModelEvent
    from inspect_ai.log import EvalLog, EvalSample

_MARKS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
# Inspect keeps these beside its logs.
_NOT_LOGS = ("logs.json", "listing.json", "eval-set.json")
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "unknown": None}


def files_in(folder: Path) -> list[Path]:
    logs = [
        each
        for each in sorted(folder.iterdir())
        if each.suffix in (".eval", ".json") and each.name not in _NOT_LOGS and not each.name.startswith(".")
    ]
    if not logs:
        raise InputError(f"{folder}: there are no Inspect logs in this folder.")
    return logs


def read(source: Path, study: Study | None) -> Imported:
    """The arm is the model, and an epoch is a repeat."""
    log = _read_log(source)
    samples = sorted(
        (each for each in log.samples or () if not each.invalidation), key=lambda each: each.epoch
    )
    if not samples:
        raise InputError(f"{source}: this log ({log.status}) holds no samples.")
    cluster = _cluster_key(log.model_dump(include={"eval": {"scorers", "metrics"}, "results": {"scores"}}))
    cases = {str(each.id): _case(each, cluster) for each in samples}
    if len({(str(each.id), each.epoch) for each in samples}) < len(samples):
        raise InputError(f"{source}: two samples have the same id and epoch.")
    distinct = _without_copies(samples, log.eval.model)
    trials = [_trial(each, log.eval.model) for each in distinct]
    notes = _reductions(log)
    if copies := len(samples) - len(distinct):
        notes.append(f"Copies of one cached reply are not new evidence, so {copies:,} were left out.")
    if cluster:
        notes.append(f"Samples with the same {cluster} are one cluster, as in Inspect's standard error.")
    if unread := sum(value is None for trial in trials for value in trial.recorded.values()):
        notes.append(f"Scores that are neither a number nor yes/no are missing here, not wrong: {unread:,}.")
    if log.status != "success":
        notes.append(
            f"{source.name} has the status {quote(log.status)}, so it holds only the samples that had ended."
        )
    if not study and not any(value is not None for trial in trials for value in trial.recorded.values()):
        notes.append(f"{source.name} has no scores. Run `inspect score` on it, or score it with --study.")
    origin = Source("inspect", source.name, " ".join(notes))
    # "C" is good, even from a scorer that is called `hallucination`.
    higher = {name: True for each in samples for name, value in _values(each) if _is_verdict(value)}
    return Imported(
        origin,
        list(cases.values()),
        trials,
        notes=notes,
        is_log=True,
        task=log.eval.task,
        higher_is_better=higher,
    )


def _reductions(log: "EvalLog") -> list[str]:
    """Why Inspect's own figure differs, where it did not average the epochs."""
    reducers = [name for name in log.eval.config.epochs_reducer or () if name != "mean"]
    if not reducers or (log.eval.config.epochs or 1) == 1:
        return []
    figures = [
        f"{score.name} {metric.value:.3g}"
        for score in (log.results.scores if log.results else ())
        for name, metric in score.metrics.items()
        if name in ("accuracy", "mean") and (score.reducer or reducers[0]) == reducers[0]
    ]
    reported = f" and reports {', '.join(figures)}" if figures else ""
    return [
        f"Inspect reduced each sample's {log.eval.config.epochs} epochs with {quote(reducers[0])}{reported}. "
        "Here each epoch is a repeat, and the figure is their mean: what one attempt achieves."
    ]


def _cluster_key(settings: Any) -> str | None:
    """The key of the metadata that `stderr(cluster=…)` names, wherever the metric was declared."""
    if isinstance(settings, dict):
        for holder in ("options", "params"):
            given = settings.get(holder)
            if "stderr" in str(settings.get("name")) and isinstance(given, dict) and given.get("cluster"):
                return str(given["cluster"])
        settings = list(settings.values())
    return next(filter(None, map(_cluster_key, settings)), None) if isinstance(settings, list) else None


def _calls(sample: "EvalSample", model: str) -> list["ModelEvent"]:
    return [event for event in sample.events if event.event == "model" and event.model == model]


def _without_copies(samples: list["EvalSample"], model: str) -> list["EvalSample"]:
    """Inspect caches each epoch apart unless told not to. Then epochs share one reply, and with it its id."""
    kept: dict[object, EvalSample] = {}
    for sample in samples:
        calls = _calls(sample, model)
        replies = tuple(call.output.message.id for call in calls if call.cache and call.output.choices)
        is_cached = bool(calls) and len(replies) == len(calls) and all(replies)
        kept.setdefault((sample.id, replies if is_cached else sample.epoch), sample)
    return list(kept.values())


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


def _case(sample: "EvalSample", cluster_key: str | None) -> Case:
    given = sample.input
    text = (
        given if isinstance(given, str) else "\n\n".join(each.text for each in given if each.role != "system")
    )
    text += "".join(f"\n- {choice}" for choice in sample.choices or ())
    group = cell_text((sample.metadata or {}).get(cluster_key or ""))
    return Case(
        str(sample.id),
        f"{cluster_key} {group}" if group else str(sample.id),
        well_formed(text),
        labelled(well_formed(cell_text(sample.target or ""))),
        tags_of(sample.metadata),
    )


def _trial(sample: "EvalSample", model: str) -> Trial:
    cached = any(call.cache == "read" for call in _calls(sample, model))
    scores = {name: _number(value) for name, value in _values(sample)}
    if sample.error and (not scores or is_outage(sample.error.message)):
        # Once the model has answered, an overflow may be its grader's.
        answered = bool(sample.output.completion) and not any(call.error for call in _calls(sample, model))
        return error_trial(str(sample.id), model, sample.epoch, "" if answered else sample.error.message)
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
    return Trial(str(sample.id), model, sample.epoch, "", "imported", [step], output, recorded=scores)


def _values(sample: "EvalSample") -> Iterator[tuple[str, Any]]:
    """Each scorer's value, or each of its keys' if it gives several."""
    for name, score in (sample.scores or {}).items():
        if isinstance(score.value, Mapping):
            yield from ((column_key(f"{name}_{key}"), value) for key, value in score.value.items())
        else:
            yield column_key(name), score.value


def _is_verdict(value: Any) -> bool:
    return isinstance(value, str) and (value in _MARKS or value.casefold() in VERDICTS)


def _number(value: Any) -> float | None:
    """As Inspect counts it, except that "pass" and "fail" are read, and the unreadable is missing, not wrong."""
    if isinstance(value, str) and len(value) == 1 and value.isalpha() and value.isascii():
        return _MARKS.get(value)
    number = number_in(value)
    return number if number is not None and math.isfinite(number) else None
