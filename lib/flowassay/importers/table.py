"""A table of results: one row for each case, arm and repeat."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from flowassay.errors import InputError, quote, suggest
from flowassay.importers import names, wide
from flowassay.importers.columns import (
    ALWAYS_TAGS,
    FIXED,
    MEASURES,
    Context,
    Roles,
    changes,
    holds_verdicts,
    roles_of,
)
from flowassay.importers.imported import Imported, Options, listed, metrics_in
from flowassay.importers.outages import ended_in_error, error_step, outages_among, take_errors
from flowassay.importers.rows import keys_of, own_cases, study_cases
from flowassay.importers.totals import take_totals
from flowassay.inputs.cells import numeric_columns, refuse_mixed_units, refuse_other_currencies
from flowassay.inputs.sheets import Sheet, cell_text, column_key, read_sheet
from flowassay.records import Source, Step, Study, Termination, Trial
from flowassay.storage.store import Run

COLUMNS = (*FIXED, *MEASURES, *ALWAYS_TAGS, "input_tokens", "output_tokens", "error", "call", "expected")
_TERMINATIONS = get_args(Termination)


def read(
    paths: Sequence[Path], arms: Sequence[str], study: Study | None, options: Options, stored: Run | None
) -> list[Imported]:
    """Read tables together, so that a column means the same in all of them and in the `stored` run.

    A table that has a name in `arms` needs no column of arms.
    """
    for ours in options.columns:
        if ours not in COLUMNS:
            raise InputError(f"--column cannot map {quote(ours)}. {suggest(ours, COLUMNS)}")
    if options.wide and study:
        raise InputError("A wide table holds scores and no outputs, so it takes no --study.")
    opened = [_open(path, arm, study, options) for path, arm in zip(paths, arms, strict=True)]
    sheets = [sheet for sheet, _ in opened]
    columns = dict.fromkeys(column for sheet in sheets for column in sheet.columns)
    for name in [*options.tags, *options.ignore, *options.arm_columns]:
        if name not in columns or name in ("case", "arm"):
            others = [column for column in columns if column not in ("case", "arm")]
            raise InputError(
                f"{paths[0]}: there is no column {quote(name)} for an option to name. {suggest(name, others)}"
            )
    context = Context(options, sheets, _held_metrics(stored), _held_tags(stored), scored=bool(study))
    read = []
    for sheet, notes in opened:
        ignored = [column for column in sheet.columns if column in options.ignore]
        for column in ignored:
            sheet.columns.remove(column)
            for row in sheet.rows.values():
                row.pop(column, None)
        notes += listed("Ignored", ignored)
        if where := next(iter(changes(sheet, "input").values()), None):
            raise InputError(
                f"{sheet.path}: one id stands for different inputs: {where}. Mend the ids. "
                "If each arm logs its own prompt for the same case, add --ignore input."
            )
        read.append(wide.read(sheet, options, notes) if options.wide else _long(sheet, study, context, notes))
    return read


def _held_metrics(stored: Run | None) -> list[str]:
    """The run's metrics. One with no headline is from a release that took every number for a metric."""
    if stored is None:
        return []
    return metrics_in(stored.trials) if stored.study.metric else stored.study.lower_is_better


def _held_tags(stored: Run | None) -> set[str]:
    return {tag for case in stored.study.cases for tag in case.tags} if stored else set()


def _open(path: Path, arm: str, study: Study | None, options: Options) -> tuple[Sheet, list[str]]:
    """The table's rows of results, and a sentence about those that were totals."""
    required = ["case"] if arm or options.wide else ["case", "arm"]
    if study:
        required.append("output")
    try:
        sheet = read_sheet(path, required, {theirs: ours for ours, theirs in options.columns.items()})
    except InputError as error:
        if 'no column "arm"' in str(error):
            raise InputError(
                f"{error} Name the column with --column arm=NAME, or the file's one arm with --arm NAME. "
                "If each arm has a column of its own, add --wide."
            ) from None
        if 'no column "case"' in str(error):
            raise InputError(f"{error} Name the column with --column case=NAME.") from None
        raise
    if options.wide and "arm" in sheet.columns:
        raise InputError(f'{path}: this table has a column "arm", so it is not wide. Leave out --wide.')
    totals = take_totals(sheet)
    if not sheet.rows:
        raise InputError(f"{path}: there are no rows under the header.")
    for name in ("case", "arm", "repeat"):
        empty = (number for number, row in sheet.rows.items() if name not in row)
        if name in sheet.columns and name not in options.ignore and (number := next(empty, None)):
            raise InputError(f"{sheet.place(number)}: {name} is empty.")
    if "arm" not in sheet.columns and not options.wide:
        sheet.rows = {number: row | {"arm": arm} for number, row in sheet.rows.items()}
    return sheet, listed(f"Passed over the totals and averages on these {sheet.row_word}s", map(str, totals))


def _long(sheet: Sheet, study: Study | None, context: Context, notes: list[str]) -> Imported:
    options = context.options
    others = [column for column in sheet.columns if column not in FIXED]
    errors, error_columns = _errors(sheet, others, context)
    others = [
        column
        for column in others
        if column not in error_columns or any(column in row for row in sheet.rows.values())
    ]
    roles = roles_of(sheet, others, context)
    if not roles.metrics and not study:
        raise InputError(
            " ".join([f"{sheet.path}: no column holds scores, as numbers or yes/no.", *roles.sentences()])
            + " Name one with --metric COLUMN. To score its outputs, add --study STUDY.yaml."
        )
    if "error" in options.columns:
        outages = set(errors)
    else:
        answers = ["output"] if study else roles.metrics
        outages = outages_among(sheet, errors, next(iter(error_columns), ""), answers)
    for number, row in sheet.rows.items():
        if ended_in_error(cell_text(row.get("finish_reason"))):
            errors.setdefault(number, "")
            outages.add(number)
    for number in outages:
        for metric in roles.metrics:
            sheet.rows[number].pop(metric, None)
    if error_columns:
        notes.append(f"Errors are in {', '.join(error_columns)}.")
    if kept := len(errors) - len(outages):
        notes.append(f"Rows whose error is about the answer keep their scores: {kept:,}.")
    trials = _trials(sheet, roles, {number: errors[number] for number in outages})
    if study:
        roles.passed_over |= dict.fromkeys(
            filter(None, [*roles.tags, roles.label]), "the study has the cases"
        )
        roles.tags, roles.label = [], ""
    return Imported(
        Source("table", sheet.path.name),
        study_cases(sheet, study) if study else own_cases(sheet, roles),
        trials,
        notes=notes + roles.sentences(),
        higher_is_better={metric: True for metric in roles.metrics if holds_verdicts(sheet, metric)},
        measures={
            column_key(sheet.headings[column]): (name, factor)
            for name, (column, factor) in roles.measures.items()
        },
    )


def _errors(sheet: Sheet, columns: list[str], context: Context) -> tuple[dict[int, str], list[str]]:
    options = context.options
    if "error" in options.columns:
        return take_errors(sheet, ["error"], flags=True)
    # With nothing else that could be a score, a yes/no column of errors is the score.
    scores = sum(names.meaning(column) in ("metric", None) or column in options.metrics for column in columns)
    taken = {*options.metrics, *options.tags, *context.metrics}
    return take_errors(sheet, [name for name in columns if name not in taken], context.scored or scores > 1)


def _trials(sheet: Sheet, roles: Roles, errors: dict[int, str]) -> list[Trial]:
    measured = [column for column, _ in roles.measures.values()]
    counts = ["repeat", *(column for name, (column, _) in roles.measures.items() if name.endswith("tokens"))]
    columns = list(dict.fromkeys(["repeat", *measured, *roles.metrics]))
    numbers = numeric_columns(sheet, columns, columns, counts)
    for metric in roles.metrics:
        refuse_mixed_units(sheet, metric, numbers.get(metric, {}))
    if "cost" in roles.measures:
        refuse_other_currencies(sheet, roles.measures["cost"][0])
    scores = {metric: numbers.get(metric, {}) for metric in roles.metrics}
    measures = {
        name: {
            number: value * factor for number, value in numbers.get(column, {}).items() if value is not None
        }
        for name, (column, factor) in roles.measures.items()
    }
    if "tokens" not in measures and {"input_tokens", "output_tokens"} <= measures.keys():
        sent, received = measures["input_tokens"], measures["output_tokens"]
        measures["tokens"] = {
            number: sent[number] + received[number] for number in sent.keys() & received.keys()
        }
    trials = []
    for number, key in keys_of(sheet, numbers.get("repeat", {})).items():
        row = sheet.rows[number]
        termination: Any = cell_text(row.get("termination")).casefold() or None
        if termination and termination not in _TERMINATIONS:
            raise InputError(
                f"{sheet.place(number)}: termination cannot be {quote(termination)}. "
                f"{suggest(termination, _TERMINATIONS)}"
            )
        if number in errors:
            step, termination = error_step(errors[number]), "provider_error"
        else:
            amounts: dict[str, Any] = {name: values.get(number) for name, values in measures.items()}
            step = Step("imported", finish_reason=cell_text(row.get("finish_reason")) or None, **amounts)
        trials.append(
            Trial(
                *key,
                fingerprint="",
                origin="imported",
                steps=[step],
                output=cell_text(row.get("output")) or None,
                termination=termination,
                recorded={metric: values.get(number) for metric, values in scores.items()},
                call=cell_text(row.get(roles.call)),
            )
        )
    return trials
