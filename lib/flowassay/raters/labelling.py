"""The sheet that checks a judge: a blinded random sample of answers goes out, and people's labels come back."""

from collections.abc import Sequence
from itertools import islice
from math import inf
from pathlib import Path

import yaml
from openpyxl.worksheet.datavalidation import DataValidation

from flowassay.errors import InputError, quote
from flowassay.inputs.cells import numeric_columns
from flowassay.inputs.sheets import Sheet, cell_text, column_key
from flowassay.present.words import listing
from flowassay.raters import blindsheets
from flowassay.records import Judge, Metric, RaterScore, Trial, TrialKey, digest
from flowassay.runs import labels
from flowassay.runs.judges import shown_to_judge
from flowassay.runs.results import KEY, Results
from flowassay.runs.scoretables import USERS
from flowassay.storage import store

CASES = 50
GUIDE = [
    ("How", "Score each answer on your own. Work from the top and skip none, hard ones included."),
    ("Stopping", "You may stop at any row, as the rows above it are still a random sample."),
]


def judges(results: Results) -> list[str]:
    """List the metrics that a sheet asks about unless it is told: the judges', or else the user's scorers'."""
    study, scores = results.study, results.scores
    if study.judges or results.group("rubric"):
        return list(study.judges)
    return labels.judged_metrics(study, scores) or list(scores["metric"][scores["source"] == USERS].unique())


def _judge_of(results: Results, metric: Metric) -> Judge | None:
    return results.study.judges.get(labels.settler(results.study, metric.name) or metric.name)


def _heading(results: Results, metric: Metric) -> str:
    return f"your score: {labels.question(results.study, metric.name)}"


def _scale(results: Results, metric: Metric) -> tuple[float, float] | None:
    """The values that a label may have, or None for yes and no."""
    if judge := _judge_of(results, metric):
        return judge.scale
    return None if metric.yes_no else metric.scale or (-inf, inf)


def _asked(results: Results, metric: Metric) -> str:
    scale = _scale(results, metric)
    if scale is None:
        return "yes or no"
    return f"a number from {scale[0]:g} to {scale[1]:g}" if scale[1] < inf else "a number"


def _rule(results: Results, metric: Metric) -> DataValidation | None:
    scale = _scale(results, metric)
    if scale is None:
        return blindsheets.one_of(["yes", "no"])
    return blindsheets.between(*scale) if scale[1] < inf else None


def _sample(results: Results, metrics: Sequence[Metric], size: int | None) -> list[tuple[str, Trial]]:
    """Take the next answers that lack a label, by whole cases, in an order that depends on their ids alone.

    Every case gives one answer from each arm before any gives a second, as more cases tell more than repeats.
    """
    scores = results.automatic_scores
    judged: set[TrialKey] = set()
    waiting: set[TrialKey] = set()
    for metric in metrics:
        rows = scores[labels.judged_rows(results.study, scores, metric.name)]
        judged |= set(rows[KEY].itertuples(index=False, name=None))
        rows = rows[rows["people"].isna()] if "people" in rows else rows
        waiting |= set(rows[KEY].itertuples(index=False, name=None))
    turns: dict[tuple[str, str], int] = {}
    groups: dict[tuple[int, str], list[tuple[str, Trial]]] = {}
    for item, trial in blindsheets.coded(results, for_labels=True).items():
        if trial.key in judged:
            turn = turns[trial.key[:2]] = turns.get(trial.key[:2], 0) + 1
            if trial.key in waiting:
                groups.setdefault((turn, digest(["labels", trial.case])), []).append((item, trial))
    sample: list[tuple[str, Trial]] = []
    for place in islice(sorted(groups), None if size else CASES):
        if len(sample) < (size or inf):
            sample += groups[place]
    return sample


def export_sample(results: Results, path: Path, metrics: Sequence[Metric], size: int | None) -> int:
    """Write a sheet of about `size` answers that have no label yet, and count them."""
    names = listing(quote(metric.name) for metric in metrics)
    if not (sample := _sample(results, metrics, size)):
        raise InputError(f"{results.folder}: no answer is left to label for {names}.")
    if not any(trial.output or trial.origin == "sampled" or len(trial.steps) > 1 for _, trial in sample):
        raise InputError(
            f"{results.folder}: the answers were not imported, so there is nothing to show. Import them in a "
            "column named output, or put people's labels in a column and name it with --truth."
        )
    shown = [{"item": item, **_shown(results, trial)} for item, trial in sample]
    # The answer stands next to its score.
    columns = sorted(dict.fromkeys(name for row in shown for name in row), key=lambda name: name == "answer")
    widths = {name: {"item": 14, "answer": 80}.get(name, 45) for name in columns}
    rows = [[row.get(name, "") for name in widths] for row in shown]
    guide = list(GUIDE)
    for metric in metrics:
        judge = _judge_of(results, metric)
        guide.append(
            (metric.name, f"Give {_asked(results, metric)}.\n{judge.rubric if judge else metric.about}")
        )
    questions = {_heading(results, metric): _rule(results, metric) for metric in metrics}
    blindsheets.write_sheet(path, widths, rows, questions, guide)
    return len(rows)


def _shown(results: Results, trial: Trial) -> dict[str, str]:
    """What a judge is shown of a trial, as text for each column."""
    case = results.cases[trial.case]
    seen = shown_to_judge(case, trial) | {"files": [file.name for file in case.files]}
    seen["answer"] = seen["answer"] or "(no answer)"
    return {name.replace("_", " "): _text(value) for name, value in seen.items() if value}


def _text(value: object) -> str:
    return value if isinstance(value, str) else yaml.safe_dump(value, allow_unicode=True, sort_keys=False)


def holds_labels(sheet: Sheet) -> bool:
    return any(
        cell_text(item).upper().startswith(blindsheets.LABEL_CODE) for item in sheet.cells("item").values()
    )


def read_labels(sheet: Sheet, results: Results, rater: str) -> tuple[list[store.Rating], list[str]]:
    """Read a filled sheet's labels, and give any warning about them."""
    known = {column_key(_heading(results, metric)): metric for metric in results.metrics.values()}
    asked = [name for name in sheet.columns if name.startswith("your_score:")]
    for name in asked:
        if name not in known:
            raise InputError(
                f"{sheet.path}: {results.folder} has no metric for the column {quote(sheet.headings[name])}. "
                "If a judge's name or scale has changed, export a new sheet."
            )
    if not asked:
        raise InputError(
            f'{sheet.path}: no heading starts with "your score:". Keep those of the exported sheet.'
        )
    columns = numeric_columns(sheet, asked, required=asked)
    ratings, filled = [], []

    def lasting(trial: Trial) -> dict[str, str]:
        # The expected answers may have been mended since the sheet went out.
        return {name: text for name, text in _shown(results, trial).items() if name != "expected"}

    for number, row, trial in blindsheets.matched(sheet, results, lasting, for_labels=True):
        for name, values in columns.items():
            if (value := values.get(number)) is None:
                continue
            metric, scale = known[name], _scale(results, known[name])
            is_number = cell_text(row[name]).rstrip("% ")[-1].isdigit()
            if not (is_number and scale[0] <= value <= scale[1] if scale else value in (0, 1)):
                raise InputError(
                    f"{sheet.place(number)}: {metric.name} is {quote(row[name])}; give {_asked(results, metric)}."
                )
            score = RaterScore(*trial.key, labels.stored_name(results.study, metric.name), value, rater)
            ratings.append(store.Rating(trial.fingerprint, score))
            filled.append(number)
    last = max(filled, default=0)
    skipped = [
        number
        for number in sheet.rows
        if number < last and any(values.get(number) is None for values in columns.values())
    ]
    if not skipped:
        return ratings, []
    return ratings, [
        f"Warning: rows that were skipped: {len(skipped):,}, from row {skipped[0]}. If the hard answers were left "
        "out, the correction is biased. Fill them in, and import the sheet again."
    ]
