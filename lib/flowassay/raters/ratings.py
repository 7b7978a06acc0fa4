"""The rating sheet: blinded answers go out as xlsx, and people's scores come back into the run."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from flowassay.analysis.raters import AUTOMATIC, rating_gaps
from flowassay.errors import InputError, quote
from flowassay.inputs.cells import numeric_columns
from flowassay.inputs.files import text_encoding
from flowassay.inputs.sheets import Sheet, cell_text, read_sheet
from flowassay.raters import blindsheets, labelling
from flowassay.records import RaterScore, Trial, TrialKey
from flowassay.runs.results import Results
from flowassay.storage import store


def _parts(results: Results) -> dict[str, str]:
    if not results.group("rubric") or not results.kind:
        raise InputError(
            f"{results.folder}: this run has no judge and no rubric to rate by. Name the metric to label with --metric."
        )
    return {metric.name: metric.about for metric in results.kind.metrics if metric.group == "rubric"}


def export_sheet(
    run: Path, path: Path, size: int | None = None, arbitration: bool = False, metrics: Sequence[str] = ()
) -> int:
    """Write the sheet of which each rater gets a copy, and count its answers.

    It asks for labels for these `metrics` or the run's judges, or else for the rubric's parts, which `total` names.
    For `arbitration` it holds the open gaps, with the scores in dispute.
    """
    blindsheets.check_target(path, size)
    results = Results(run)
    chosen = [
        results.metric_named(name) for name in metrics or ([] if arbitration else labelling.judges(results))
    ]
    of_rubric = [
        each
        for each in chosen
        if results.group("rubric") and (each.group == "rubric" or each.name == "total")
    ]
    if len(of_rubric) < len(chosen):
        if arbitration or of_rubric:
            raise InputError(
                "Labels have a sheet of their own, with no part of the rubric and no --arbitration."
            )
        return labelling.export_sample(results, path, chosen, size)
    parts, disputes = _parts(results), _disputes(results) if arbitration else {}
    rows = [
        [item, *_shown(results, trial).values(), disputes.get(trial.key, "")]
        for item, trial in blindsheets.coded(results).items()
        if not arbitration or trial.key in disputes
    ][:size]
    widths = {"item": 14, "request": 50, "answer": 80} | ({"in dispute": 40} if arbitration else {})
    guide = [("Score each part from 0 to 100, on your own. Leave a cell empty to skip it.",), *parts.items()]
    blindsheets.write_sheet(path, widths, rows, {part: blindsheets.between(0, 100) for part in parts}, guide)
    return len(rows)


def _shown(results: Results, trial: Trial) -> dict[str, str]:
    return {"request": results.cases[trial.case].input, "answer": trial.output or "(no answer)"}


def _disputes(results: Results) -> dict[TrialKey, str]:
    if results.ratings.empty:
        raise InputError(f"{results.folder}: nobody has rated this run yet.")
    disputes: dict[TrialKey, str] = {}
    gaps = rating_gaps(results.ratings, results.automatic_scores)
    for gap in gaps[gaps["stands"].isna()].to_dict("records"):
        given = [
            f"{name.removeprefix('score: ')} {value:.0f}"
            for name, value in gap.items()
            if name.startswith("score: ") and pd.notna(value)
        ]
        key = gap["case"], gap["arm"], gap["repeat"]
        disputes[key] = f"{disputes.get(key, '')}{gap['metric']}: {', '.join(given)}\n"
    return disputes


def import_sheet(
    path: Path, run: Path, rater: str, arbitration: bool = False, encoding: str | None = None
) -> list[str]:
    """Store a filled sheet's ratings or labels in the run, if all of it is sound, and say how many."""
    if rater.strip().casefold() in ("", AUTOMATIC):
        raise InputError(f"--rater needs a person's name, not {quote(rater)}.")
    results = Results(run)
    notes: list[str] = []
    with text_encoding(encoding):
        sheet = read_sheet(path, ["item"])
        if results.group("rubric") and not labelling.holds_labels(sheet):
            ratings = _ratings(read_sheet(path, ["item", *_parts(results)]), results, rater, arbitration)
        elif arbitration:
            raise InputError(f"{path}: people's labels are averaged, so they take no --arbitration.")
        else:
            ratings, notes = labelling.read_labels(sheet, results, rater.strip())
    if not ratings:
        raise InputError(f"{path}: no score has been filled in.")
    with store.locked(run), store.appending(run / store.RATINGS) as append:
        append(ratings)
    return [f"Answers rated: {len({each.key for each in ratings}):,}.", *notes]


def _ratings(sheet: Sheet, results: Results, rater: str, arbitration: bool) -> list[store.Rating]:
    parts = _parts(results)
    columns = numeric_columns(sheet, parts, required=parts)
    ratings = []
    for number, row, trial in blindsheets.matched(sheet, results, partial(_shown, results)):
        for part, values in columns.items():
            if (value := values.get(number)) is not None:
                if not 0 <= value <= 100 or not cell_text(row[part])[-1].isdigit():
                    raise InputError(
                        f"{sheet.place(number)}: {part} is {quote(row[part])}; give a number from 0 to 100."
                    )
                score = RaterScore(*trial.key, part, value, rater.strip())
                ratings.append(store.Rating(trial.fingerprint, score, arbitration))
    return ratings
