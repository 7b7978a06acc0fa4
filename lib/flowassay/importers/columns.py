"""What each column of a table of results is: a metric, a measure, a tag, or something to pass over."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from statistics import median
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.importers import names
from flowassay.importers.imported import Options, listed
from flowassay.inputs.cells import MISSING, VERDICTS, number_in, strays
from flowassay.inputs.sheets import Sheet, cell_text

MEASURES = ("seconds", "tokens", "cost")
FIXED = ("case", "arm", "repeat", "cluster", "input", "output", "termination", "finish_reason")
ALWAYS_TAGS = ("scenario", "difficulty")
# A typical call that takes longer than this is more likely to be in milliseconds.
LONGEST_SECONDS = 100

_NO_RESULT: dict[str | None, str] = {
    "answer": "an answer, not a score",
    "time": "a time",
    "setting": "a setting",
    "remark": "not a score",
    "measure": "not a whole call's time, tokens or dollars",
}


@dataclass
class Roles:
    """The columns by what they hold. `measures` has, for a step's field, its column and the factor to our unit."""

    metrics: list[str] = field(default_factory=list)
    measures: dict[str, tuple[str, float]] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    label: str = ""
    call: str = ""
    passed_over: dict[str, str] = field(default_factory=dict)

    def sentences(self) -> list[str]:
        measures = (
            name if name == column else f"{column} as {name}" for name, (column, _) in self.measures.items()
        )
        said = listed("Measures", measures) + listed("Tags", self.tags)
        if self.label:
            said.append(f"The expected answers are in {self.label}.")
        if self.call:
            said.append(
                f"Cases with the same {self.call} were answered together, so they are not independent. "
                f"If they were not, add --ignore {self.call}."
            )
        return said + [f"Passed over {column}: {why}." for column, why in self.passed_over.items()]


@dataclass(frozen=True)
class Context:
    """What bears on a table's columns from outside it: the import's other tables, and the run that it joins."""

    options: Options
    sheets: Sequence[Sheet]
    metrics: Collection[str] = ()
    tags: Collection[str] = ()
    scored: bool = False


def cells_of(sheet: Sheet, column: str) -> dict[int, Any]:
    return {number: row[column] for number, row in sheet.rows.items() if column in row}


def roles_of(sheet: Sheet, columns: Sequence[str], context: Context) -> Roles:
    """Options decide first, then a column's name, then its values."""
    roles, options = Roles(), context.options
    asked = options.metrics | {*context.metrics} - {*options.tags}
    open_columns = []
    # A column with our own name for a measure, or with the total, comes before its rivals.
    for column in sorted(columns, key=lambda name: (name not in MEASURES, "total" not in name)):
        if column not in options.tags:
            _add_measure(sheet, column, roles)
    measured = {column for column, _ in roles.measures.values()}
    for column in columns:
        meaning = names.meaning(column)
        if column in asked and column not in MEASURES:
            roles.metrics.append(column)
        elif column in measured or column in roles.passed_over:
            continue
        elif column in options.tags:
            add_tag(sheet, column, roles, insist=True)
        elif meaning in _NO_RESULT:
            roles.passed_over[column] = _NO_RESULT[meaning]
        elif meaning == "call" and not roles.call and _is_shared(sheet, column):
            roles.call = column
        elif meaning == "label" and not roles.label:
            add_label(sheet, column, roles)
        elif meaning in ("id", "call", "label"):
            _add_if_it_groups(sheet, column, roles, "an id" if meaning != "label" else "an expected value")
        elif column in ALWAYS_TAGS:
            add_tag(sheet, column, roles)
        else:
            open_columns.append(column)
    _sort_by_values(sheet, open_columns, roles, context)
    roles.metrics.sort(key=sheet.columns.index)
    return roles


def _add_measure(sheet: Sheet, column: str, roles: Roles) -> None:
    if not (found := names.measure(column)):
        return
    name, factor = found
    cells = cells_of(sheet, column)
    typical = median([number_in(cell) or 0 for cell in islice(cells.values(), 1000)] or [0])
    if name in roles.measures:
        roles.passed_over[column] = f"{roles.measures[name][0]} already gives the {name}"
    elif column in MEASURES:
        roles.measures[name] = column, 1
    elif unread := strays(cells):
        roles.passed_over[column] = f"{sheet.row_word} {unread[0]} holds no number"
    elif typical * (factor or 1) > 1e8:
        roles.passed_over[column] = "a time"
    elif factor is None and typical > LONGEST_SECONDS:
        roles.passed_over[column] = (
            f"its unit is not clear. Add --column seconds={column}, or name it {column}_ms"
        )
    else:
        roles.measures[name] = column, factor or 1


def _sort_by_values(sheet: Sheet, columns: list[str], roles: Roles, context: Context) -> None:
    numeric, mixed = [], {}
    for column in columns:
        cells = cells_of(sheet, column)
        unread = strays(cells)
        numbers = sum(number_in(cell) is not None for cell in cells.values())
        if numbers and (not unread or names.is_outcome(column)):
            numeric.append(column)
        elif not numbers and not unread:
            roles.passed_over[column] = "it is empty"
        elif numbers >= len(unread) and (names.meaning(column) == "metric" or changes(sheet, column)):
            mixed[column] = unread[0]
        elif set(names.words(column)) & {"error", "exception", "failure"}:
            roles.passed_over[column] = "the text of errors"
        else:
            add_tag(sheet, column, roles)
    has_headline = (
        context.scored or context.options.metric or any(map(names.is_outcome, roles.metrics + numeric))
    )
    for column, number in mixed.items():
        if has_headline:
            roles.passed_over[column] = f"{sheet.row_word} {number} holds text among its numbers"
        else:
            # It may be the score, so reading it strictly names the cell to mend.
            roles.metrics.append(column)
    for column in numeric:
        alone = len(numeric) == 1 and not roles.metrics and not context.scored
        _sort_numbers(sheet, column, roles, context, alone)


def _sort_numbers(sheet: Sheet, column: str, roles: Roles, context: Context, alone: bool) -> None:
    meaning = names.meaning(column)
    if meaning == "metric":
        roles.metrics.append(column)
        return
    values = [value for cell in cells_of(sheet, column).values() if (value := number_in(cell)) is not None]
    # Arms may happen to agree on a yes/no or a share. Other numbers on which they agree belong to the case.
    graded = not alone and not all(0 <= value <= 1 for value in values)
    was_a_tag = column in context.tags and not alone and not changes(sheet, column)
    if why := counter_or_clock(values):
        roles.passed_over[column] = why
    elif meaning == "fact" or was_a_tag or (graded and _is_set_by("case", "arm", column, context.sheets)):
        add_tag(sheet, column, roles)
    elif graded and _is_set_by("arm", "case", column, context.sheets):
        roles.passed_over[column] = "it never changes within an arm, so it is a setting"
    else:
        roles.metrics.append(column)


def counter_or_clock(values: Sequence[float]) -> str:
    """Why these numbers are no scores, if they count the rows or are Unix times."""
    if len(values) > 5 and all(later - earlier == 1 for earlier, later in pairwise(values)):
        return "it numbers the rows"
    return "a time" if all(1e9 < value < 3e9 or 1e12 < value < 3e12 for value in values) else ""


def _is_set_by(key: str, other: str, column: str, sheets: Sequence[Sheet]) -> bool:
    """Whether the column has one value for each `key`, though some `key` was seen with several of the `other`."""
    first: dict[str, tuple[float | None, str]] = {}
    compared = False
    for sheet in sheets:
        for row in sheet.rows.values():
            if (value := number_in(row.get(column))) is not None:
                earlier, beside = first.setdefault(cell_text(row[key]), (value, cell_text(row[other])))
                if earlier != value:
                    return False
                compared = compared or beside != cell_text(row[other])
    return compared


def _is_shared(sheet: Sheet, column: str) -> bool:
    first: dict[tuple[str, ...], Any] = {}
    return any(
        first.setdefault((cell_text(row.get("arm")), cell_text(row[column])), row["case"]) != row["case"]
        for row in sheet.rows.values()
        if column in row and cell_text(row[column]).casefold() not in MISSING
    )


def changes(sheet: Sheet, column: str) -> dict[str, str]:
    """For each case in which the column's value changes, where it does."""
    first: dict[str, int] = {}
    found: dict[str, str] = {}
    for number, row in sheet.rows.items():
        if column in row:
            case = cell_text(row["case"])
            earlier = first.setdefault(case, number)
            before, now = sheet.rows[earlier][column], row[column]
            if before != now and case not in found and _folded(before) != _folded(now):
                found[case] = (
                    f"case {quote(case)} has {quote(before, 40)} on {sheet.row_word} {earlier} "
                    f"and {quote(now, 40)} on {sheet.row_word} {number}"
                )
    return found


def _folded(cell: Any) -> str:
    return unicodedata.normalize("NFKC", cell_text(cell)).casefold()


def add_tag(sheet: Sheet, column: str, roles: Roles, insist: bool = False) -> None:
    """A tag never changes within a case."""
    where = next(iter(changes(sheet, column).values()), None)
    if where is None:
        roles.tags.append(column)
    elif insist:
        raise InputError(f"{sheet.path}: {column} cannot be a tag, as {where}.")
    else:
        roles.passed_over[column] = f"it is no tag, as {where}"


def _add_if_it_groups(sheet: Sheet, column: str, roles: Roles, otherwise: str) -> None:
    if _groups_cases(sheet, column) and not changes(sheet, column):
        roles.tags.append(column)
    else:
        roles.passed_over[column] = otherwise


def _groups_cases(sheet: Sheet, column: str) -> bool:
    distinct = {cell_text(cell) for cell in cells_of(sheet, column).values()}
    return 0 < len(distinct) < len({cell_text(row["case"]) for row in sheet.rows.values()})


def add_label(sheet: Sheet, column: str, roles: Roles) -> None:
    changed = changes(sheet, column)
    if not changed:
        roles.label = column
        if _groups_cases(sheet, column) and strays(cells_of(sheet, column)):
            roles.tags.append(column)
    elif column in ("label", "human_label", "judge_label"):  # Also the names of a grader's verdict.
        add_tag(sheet, column, roles)
    else:
        raise InputError(
            f"{sheet.path}: the rows were graded against different labels: in {column}, "
            f"{next(iter(changed.values()))}. Grade them again, or add --ignore {column} if that is meant."
        )


def holds_verdicts(sheet: Sheet, column: str) -> bool:
    """Whether the column says "pass" and "fail". Passing is then better, even if it is called `toxicity`."""
    return all(
        isinstance(row[column], str) and row[column].strip().casefold() in VERDICTS | MISSING
        for row in sheet.rows.values()
        if column in row
    )
