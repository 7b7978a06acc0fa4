"""A log of Inspect (inspect.aisi.org.uk), `.eval` or `.json`, read with Inspect's own reader."""

import zipfile
from collections.abc import Iterator, Mapping
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowassay.errors import InputError, quote
from flowassay.importers.imported import Imported, counted, error_trial, make_case, make_trial, tags_of
from flowassay.importers.outages import is_outage
from flowassay.inputs.cells import VERDICTS, number_in
from flowassay.inputs.dates import latest
from flowassay.inputs.files import MAX_FILE_BYTES
from flowassay.inputs.jsontext import well_formed
from flowassay.inputs.sheets import cell_text, column_key
from flowassay.records import Case, Source, Trial

if TYPE_CHECKING:
    from inspect_ai.event import ModelEvent
    from inspect_ai.log import EvalLog, EvalSample

_MARKS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
# Inspect keeps these beside its logs.
_NOT_LOGS = ("logs.json", "listing.json", "eval-set.json")
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "unknown": None}


def files_in(folder: Path) -> list[Path]:
    """List the logs in a folder."""
    logs = sorted([*folder.glob("[!.]*.eval"), *folder.glob("[!.]*.json")])
    return [each for each in logs if each.name not in _NOT_LOGS]


def read(source: Path) -> Imported:
    """Read a log. The arm is the model, and an epoch is a repeat."""
    log = _read_log(source)
    samples = [each for each in log.samples or () if not each.invalidation]
    samples.sort(key=lambda each: each.epoch)
    cluster = _cluster_key(log.model_dump(include={"eval": {"scorers", "metrics"}, "results": {"scores"}}))
    cases = {str(each.id): _case(each, cluster) for each in samples}
    trials = [_trial(each, log.eval.model) for each in _without_copies(samples, log.eval.model)]
    notes = _reductions(log)
    if copies := len(samples) - len(trials):
        notes.append(f"Copies of one cached reply are not new evidence, so {copies:,} were left out.")
    if cluster:
        notes.append(f"Samples with the same {cluster} are one cluster, as in Inspect's standard error.")
    unread = sum(value is None for trial in trials for value in trial.recorded.values())
    notes += counted("Scores that are neither a number nor yes/no are missing here, not wrong", unread)
    if log.status != "success":
        status = f"{source.name} has the status {quote(log.status)}"
        notes.append(f"{status}, so it holds only the samples that had ended.")
    origin = Source("inspect", source.name, " ".join(notes), latest([log.eval.created]))
    # "C" is good, even from a scorer that is called `hallucination`.
    higher = {name: True for each in samples for name, value in _values(each) if _is_verdict(value)}
    return Imported(origin, list(cases.values()), trials, notes, task=log.eval.task, higher_is_better=higher)


def _reductions(log: "EvalLog") -> list[str]:
    """Say why Inspect's own figure differs, where it did not average the epochs."""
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
    """Find the key of the metadata that `stderr(cluster=…)` names, wherever the metric was declared."""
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
    """Keep one of the epochs that shared a cached reply, and with it its id. By default none do."""
    kept: dict[object, EvalSample] = {}
    for sample in samples:
        calls = _calls(sample, model)
        replies = tuple(call.output.message.id for call in calls if call.cache and call.output.choices)
        is_cached = bool(calls) and len(replies) == len(calls) and all(replies)
        kept.setdefault((sample.id, replies) if is_cached else id(sample), sample)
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
            raise InputError(f"{source}: the log is over the limit of {4 * MAX_FILE_BYTES // 10**9} GB.")
        with source.open("rb") as file:
            return read_eval_log(file, resolve_attachments="core", format="eval" if packed else "json")
    except (InputError, OSError):
        raise
    except Exception as error:  # The reader passes on whatever its zip, JSON and validation libraries raise.
        raise InputError(f"{source}: this is not a readable Inspect log ({type(error).__name__}).") from None


def _case(sample: "EvalSample", cluster_key: str | None) -> Case:
    text = sample.input
    if not isinstance(text, str):
        text = "\n\n".join(message.text for message in text if message.role != "system")
    text += "".join(f"\n- {choice}" for choice in sample.choices or ())
    group = cell_text((sample.metadata or {}).get(cluster_key or ""))
    cluster, label = f"{cluster_key} {group}" if group else "", well_formed(cell_text(sample.target or ""))
    return make_case(str(sample.id), cluster, well_formed(text), label, tags_of(sample.metadata))


def _trial(sample: "EvalSample", model: str) -> Trial:
    key, calls = (str(sample.id), model, sample.epoch), _calls(sample, model)
    scores = {name: _number(value) for name, value in _values(sample)}
    if sample.error and (not scores or is_outage(sample.error.message)):
        # Once the model has answered, an overflow may be its grader's.
        answered = bool(sample.output.completion) and not any(call.error for call in calls)
        return error_trial(key, "" if answered else sample.error.message)
    reason = sample.output.stop_reason if sample.output.choices else "unknown"
    step: dict[str, Any] = {"finish_reason": _FINISH_REASONS.get(reason, reason)}
    if not any(call.cache == "read" for call in calls):
        step["seconds"] = sample.working_time
        # Another model's tokens are a grader's.
        if usage := sample.model_usage.get(model):
            step["tokens"], step["cost"] = usage.total_tokens, usage.total_cost
            step["output_tokens"] = usage.output_tokens
            step["input_tokens"] = usage.total_tokens - usage.output_tokens
    return make_trial(key, scores, well_formed(sample.output.completion), **step)


def _values(sample: "EvalSample") -> Iterator[tuple[str, Any]]:
    """Give each scorer's value, or each of its keys' if it gives several."""
    for name, score in (sample.scores or {}).items():
        if isinstance(score.value, Mapping):
            yield from ((column_key(f"{name}_{key}"), value) for key, value in score.value.items())
        else:
            yield column_key(name), score.value


def _is_verdict(value: Any) -> bool:
    return isinstance(value, str) and (value in _MARKS or value.casefold() in VERDICTS)


def _number(value: Any) -> float | None:
    """Count a score as Inspect does, but read "pass" and "fail", and take the unreadable as missing."""
    if isinstance(value, str) and len(value) == 1 and value.isalpha() and value.isascii():
        return _MARKS.get(value)
    return number if (number := number_in(value)) is not None and isfinite(number) else None
