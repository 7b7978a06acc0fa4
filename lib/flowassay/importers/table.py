"""A table of results: one row for each case, arm and repeat."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from flowassay.cases import with_tags_spelt_alike
from flowassay.cells import numeric_columns
from flowassay.errors import InputError, quote, suggest
from flowassay.importers.merging import Imported
from flowassay.records import Case, Source, Step, Study, Termination, Trial
from flowassay.sheets import Sheet, cell_text, read_sheet

MEASURES = ("seconds", "tokens", "cost")
COLUMNS = ("case", "arm", "repeat", "cluster", "input", "output", "termination", "finish_reason", *MEASURES)
ALWAYS_TAGS = ("scenario", "difficulty")


def read(path: Path, study: Study | None, columns: Mapping[str, str], arm: str = "") -> Imported:
    """`columns` maps our names to the file's. With `arm`, the table needs no such column."""
    for ours in columns:
        if ours not in (*COLUMNS, *ALWAYS_TAGS):
            raise InputError(f"--column cannot map {quote(ours)}. {suggest(ours, COLUMNS)}")
    required = ["case", *["arm"] * (not arm), *["output"] * bool(study)]
    sheet = read_sheet(path, required, {theirs: ours for ours, theirs in columns.items()})
    if not sheet.rows:
        raise InputError(f"{path}: there are no rows under the header.")
    if "arm" not in sheet.columns:
        sheet.rows = {number: row | {"arm": arm} for number, row in sheet.rows.items()}
    others = [column for column in sheet.columns if column not in (*COLUMNS, *ALWAYS_TAGS)]
    numbers = numeric_columns(
        sheet, ["repeat", *MEASURES, *others], ("repeat", *MEASURES), ("repeat", "tokens")
    )
    metrics = [column for column in others if column in numbers]
    if not metrics and not study:
        raise InputError(
            f"{path}: no column holds numbers or yes/no. To score its outputs, add --study STUDY.yaml."
        )

    trials: dict[tuple[str, str, int], Trial] = {}
    first_row: dict[object, int] = {}
    for number, row in sheet.rows.items():
        trial = _trial(
            sheet, number, row, {name: column.get(number) for name, column in numbers.items()}, metrics
        )
        if (earlier := first_row.setdefault(trial.key, number)) != number:
            hint = (
                ""
                if "repeat" in sheet.columns
                else ' Add a "repeat" column, or name one with --column repeat=NAME.'
            )
            raise InputError(
                f"{sheet.place(number)}: case {quote(trial.case)}, arm {quote(trial.arm)}, repeat {trial.repeat} "
                f"is also on {sheet.row_word} {earlier}.{hint}"
            )
        spelt = cell_text(sheet.rows[first_row.setdefault(trial.arm.casefold(), number)]["arm"])
        if spelt != trial.arm:
            raise InputError(
                f"{sheet.place(number)}: the arm {quote(trial.arm)} is spelt {quote(spelt)} above."
            )
        trials[trial.key] = trial
    tags = [column for column in sheet.columns if column in (*ALWAYS_TAGS, *others) and column not in metrics]
    cases = _study_cases(sheet, study) if study else with_tags_spelt_alike(_own_cases(sheet, tags))
    return Imported(Source("table", path.name), cases, list(trials.values()))


def _trial(
    sheet: Sheet, number: int, row: dict[str, Any], numbers: dict[str, float | None], metrics: list[str]
) -> Trial:
    place = sheet.place(number)
    if empty := next(
        (name for name in ("case", "arm", "repeat") if name in sheet.columns and name not in row), None
    ):
        raise InputError(f"{place}: {empty} is empty.")
    repeat = numbers.get("repeat") if "repeat" in row else 1
    if repeat is None or repeat != int(repeat) or not 0 <= repeat < 2**53:
        raise InputError(f"{place}: repeat must be a whole number, not {quote(row['repeat'])}.")
    termination: Any = cell_text(row.get("termination")).casefold() or None
    if termination and termination not in get_args(Termination):
        raise InputError(
            f"{place}: termination cannot be {quote(termination)}. {suggest(termination, get_args(Termination))}"
        )
    step = Step(
        "imported",
        finish_reason=cell_text(row.get("finish_reason")) or None,
        tokens=numbers.get("tokens"),
        seconds=numbers.get("seconds"),
        cost=numbers.get("cost"),
    )
    return Trial(
        case=cell_text(row["case"]),
        arm=cell_text(row["arm"]),
        repeat=int(repeat),
        fingerprint="",
        origin="imported",
        steps=[step],
        output=cell_text(row.get("output")) or None,
        termination=termination,
        recorded={metric: numbers[metric] for metric in metrics},
    )


def _study_cases(sheet: Sheet, study: Study) -> list[Case]:
    known = {case.id: case for case in study.cases}
    used = set()
    for number, row in sheet.rows.items():
        if (name := cell_text(row["case"])) not in known:
            raise InputError(
                f"{sheet.place(number)}: the study has no case {quote(name)}. {suggest(name, known)}"
            )
        used.add(name)
    return [case for case in study.cases if case.id in used]


def _own_cases(sheet: Sheet, tags: list[str]) -> list[Case]:
    """A text column is a tag if it never changes within a case."""
    seen: dict[str, dict[str, str]] = defaultdict(dict)
    varying = set()
    for number, row in sheet.rows.items():
        name = cell_text(row["case"])
        facts = seen[name]
        for column in ("cluster", "input", *tags):
            if (
                column in row
                and facts.setdefault(column, cell_text(row[column])).casefold()
                != cell_text(row[column]).casefold()
            ):
                if column == "cluster":
                    raise InputError(
                        f"{sheet.place(number)}: case {quote(name)} is in the cluster {quote(facts[column])} above."
                    )
                varying.add(column)
    return [
        Case(
            id=name,
            cluster=facts.get("cluster", name),
            input=facts.get("input", ""),
            tags={tag: facts[tag] for tag in tags if tag in facts and tag not in varying},
        )
        for name, facts in seen.items()
    ]
