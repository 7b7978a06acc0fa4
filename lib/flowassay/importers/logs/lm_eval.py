"""The samples that lm-evaluation-harness writes with `--log_samples`, and the results file beside them."""

import glob
import re
from collections import Counter
from math import isfinite
from pathlib import Path
from typing import Any

import msgspec

from flowassay.errors import InputError, quote
from flowassay.importers.imported import (
    LONGEST_TAG,
    Imported,
    listed,
    make_case,
    make_trial,
    tags_of,
    text_at,
)
from flowassay.inputs.dates import latest
from flowassay.inputs.files import read_json, read_json_lines
from flowassay.inputs.sheets import cell_text, column_key
from flowassay.inputs.validation import convert
from flowassay.records import Case, Source

MOST_TAG_VALUES = 20
_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT[\d.:-]+)")
# A sample's `perplexity` is its log-likelihood, in which higher is better. `bypass` stands for no score.
_NOT_SCORES = ("perplexity", "bypass")
_OF_A_CORPUS = ("perplexity", "weighted_perplexity", "bits_per_byte", "bypass")
# Left out of the input, so that a corrected label is not taken for another question.
_ANSWERS = ("answer", "answers", "answerKey", "answerkey", "label", "target", "gold")
_NOT_METRICS = ("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics")


class _Sample(msgspec.Struct):
    doc_id: int | str
    doc: dict[str, Any]
    target: Any = None
    resps: list[Any] = []
    filter: str | None = None
    metrics: list[str] | None = None


class _Results(msgspec.Struct, rename={"sizes": "n-samples"}):
    model_name: str | None = None
    configs: dict[str, dict[str, Any]] = {}
    higher_is_better: dict[str, dict[str, bool | None]] = {}
    sizes: dict[str, dict[str, int]] = {}


def files_in(folder: Path) -> list[Path]:
    """List the samples files by date within each model's folder, so that one evaluation's stay together."""
    return sorted(folder.rglob("samples_*.jsonl"), key=lambda file: (file.parent, _task_and_date(file)[::-1]))


def _task_and_date(file: Path) -> tuple[str, str]:
    match = _FILE_NAME.fullmatch(file.stem)
    return (match["task"], match["date"]) if match else (file.stem.removeprefix("samples_"), "")


def read(source: Path) -> Imported:
    """Read a samples file. A document has one line for each filter, and these are metrics of one trial."""
    if source.suffix.lower() == ".json" and source.is_file():
        raise InputError(f"{source}: this holds no samples. Import samples_*.jsonl files, or their folder.")
    task, date = _task_and_date(source)
    beside = sorted(source.parent.glob(f"*_{glob.escape(date)}.json")) if date else []
    results = convert(read_json(beside[0]), _Results, beside[0]) if beside else _Results()
    model = results.model_name or source.resolve().parent.name
    samples, scores = _samples(source)
    declared = convert(results.configs.get(task, {}).get("metric_list") or [], list[Any], source)
    pooled = {text_at(each, "metric") for each in declared if text_at(each, "aggregation") in _OF_A_CORPUS}
    usable = {key for own in scores.values() for key, value in own.items() if value is not None}
    every = list(dict.fromkeys(key for own in scores.values() for key in own))
    several = len({name for _, name in every}) > 1
    names = {
        (metric, name): column_key(f"{metric}_{name}" if several and name != "none" else metric)
        for metric, name in every
        if (metric, name) in usable and metric not in (*_NOT_SCORES, *pooled)
    }
    recorded = {doc: {name: own.get(key) for key, name in names.items()} for doc, own in scores.items()}
    trials = [make_trial((doc, model, 1), recorded[doc], _output(each)) for doc, each in samples.items()]
    left_out = dict.fromkeys(metric for metric, name in every if (metric, name) not in names)
    notes = listed("Passed over, as a sample has no score of its own in them", left_out)
    if not beside:
        notes.append("No results file is beside it, so the arm is named after the folder.")
    if (size := results.sizes.get(task, {}).get("effective", len(trials))) != len(trials):
        notes.append(f"lm-eval's own figure is for {size:,} documents, and this file has {len(trials):,}.")
    said = results.higher_is_better.get(task, {})
    higher = {name: bool(said[metric]) for (metric, _), name in names.items() if said.get(metric) is not None}
    origin = Source("lm-eval", source.name, date=latest([re.sub(r"T(\d\d)-(\d\d)-", r"T\1:\2:", date)]))
    return Imported(origin, _cases(samples), trials, notes, task=task, suffix=date, higher_is_better=higher)


def _samples(source: Path) -> tuple[dict[str, _Sample], dict[str, dict[tuple[str, str], float | None]]]:
    """Read each document's first line, and its scores by metric and filter."""
    samples: dict[str, _Sample] = {}
    scores: dict[str, dict[tuple[str, str], float | None]] = {}
    lines: Counter[str] = Counter()
    for number, row in read_json_lines(source):
        sample = convert(row, _Sample, f"{source}, line {number}")
        doc = str(sample.doc_id)
        samples.setdefault(doc, sample)
        lines[doc] += 1
        # Older releases name neither the filter nor the metrics.
        name = sample.filter or ("none" if lines[doc] == 1 else f"filter_{lines[doc]}")
        own = scores.setdefault(doc, {})
        unnamed = [key for key in row if key not in _NOT_METRICS and "_hash" not in key]
        for metric in sample.metrics or unnamed:
            if (metric, name) in own:
                raise InputError(f"{source}, line {number}: document {doc} repeats the filter {quote(name)}.")
            value = row.get(metric)
            own[metric, name] = float(value) if isinstance(value, int | float) and isfinite(value) else None
    return samples, scores


def _output(sample: _Sample) -> str | None:
    """Give the generated text. A multiple-choice task has log-likelihoods in its place."""
    first = sample.resps[0] if sample.resps else None
    text = first[0] if isinstance(first, list) and first else first
    return text if isinstance(text, str) else None


def _cases(samples: dict[str, _Sample]) -> list[Case]:
    """Make cases whose input is the document, as the prompt changes with the examples and the chat template."""
    tags = {doc: tags_of(sample.doc) for doc, sample in samples.items()}
    values = Counter(tag for tag, _ in {pair for own in tags.values() for pair in own.items()})
    grouping = {tag for tag, count in values.items() if 1 < count <= min(MOST_TAG_VALUES, len(samples) / 2)}
    too_long = {tag for each in samples.values() for tag in each.doc if len(str(each.doc[tag])) > LONGEST_TAG}
    grouping -= {*too_long, *_ANSWERS}
    cases = []
    for doc, sample in samples.items():
        fields = [f"{name}: {cell_text(value)}" for name, value in sample.doc.items() if name not in _ANSWERS]
        own = {tag: value for tag, value in tags[doc].items() if tag in grouping}
        cases.append(make_case(doc, "", "\n".join(fields), cell_text(sample.target), own))
    return cases
