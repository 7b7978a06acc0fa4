"""A wide table of results: one row for each case, and one column of scores for each arm."""

from statistics import median

from flowassay.errors import InputError
from flowassay.importers import names
from flowassay.importers.columns import (
    ALWAYS_TAGS,
    FIXED,
    Roles,
    add_label,
    add_tag,
    cells_of,
    counter_or_clock,
)
from flowassay.importers.imported import Imported, Options, listed
from flowassay.importers.outages import is_outage
from flowassay.importers.rows import keys_of, own_cases
from flowassay.importers.totals import sums_up
from flowassay.inputs.cells import number_in, numeric_columns, refuse_mixed_units, strays
from flowassay.inputs.sheets import Sheet, column_key
from flowassay.records import Source, Step, Trial

_COUNTS = ("steps", "turns")
_ABOUT = ("is", "has", "n", "num", "question", "input")

Scores = dict[str, dict[int, float | None]]


def read(sheet: Sheet, options: Options, notes: list[str]) -> Imported:
    """The scores are one metric, which `options.metric` names."""
    roles, metric = Roles(), column_key(options.metric or "score")
    arms = [
        column for column in sheet.columns if column not in FIXED and _is_arm(sheet, column, options, roles)
    ]
    # A footnote, or a heading between groups of cases.
    blank = [number for number, row in sheet.rows.items() if arms and row.keys() == {"case"}]
    for number in blank:
        del sheet.rows[number]
    notes = notes + listed(f"Passed over these {sheet.row_word}s, which have no scores", map(str, blank))
    scores = numeric_columns(sheet, ["repeat", *arms], ["repeat", *arms], ["repeat"])
    keys = keys_of(sheet, scores.pop("repeat", {}))
    for column in arms:
        refuse_mixed_units(sheet, column, scores[column])
        if column not in options.arm_columns and _sums_up_the_rest(column, scores):
            del scores[column]
            roles.passed_over[column] = "it sums up the other columns"
    if not scores:
        raise InputError(" ".join([f"{sheet.path}: no column holds an arm's scores.", *roles.sentences()]))
    if metric not in map(column_key, options.scales):
        _refuse_other_scales(sheet, scores, metric)
    for column in sheet.columns:
        if column not in (*FIXED, *ALWAYS_TAGS, *_COUNTS, "expected", "label", *arms, *options.tags):
            _refuse_lost_arm(sheet, column, scores)
    steps = [Step("imported")]
    trials = [
        Trial(
            case,
            sheet.headings[column].strip(),
            repeat,
            "",
            "imported",
            steps,
            recorded={metric: scores[column].get(number)},
        )
        for column in scores
        for number, (case, _, repeat) in keys.items()
    ]
    return Imported(
        Source("table", sheet.path.name), own_cases(sheet, roles), trials, notes=notes + roles.sentences()
    )


def _is_arm(sheet: Sheet, column: str, options: Options, roles: Roles) -> bool:
    """Whether the column holds an arm's scores. If not, it is added to the `roles`."""
    cells = cells_of(sheet, column)
    values = [value for cell in cells.values() if (value := number_in(cell)) is not None]
    is_text = len(values) < len(strays(cells))
    meaning, parts = names.meaning(column), names.words(column)
    # Arms have names such as `few_shot`, `run_2` and `gpt-4o-hard`, so only a plain name tells against one.
    plain = is_text or column.isalpha()
    of_the_case = (
        column in _COUNTS or (len(parts) > 1 and parts[0] in _ABOUT) or (plain and meaning == "fact")
    )
    if column in options.arm_columns:
        return True
    if column in options.tags or column in ALWAYS_TAGS:
        add_tag(sheet, column, roles, insist=column in options.tags)
    elif not values and not is_text:
        roles.passed_over[column] = "it is empty"
    elif meaning == "label" and not roles.label and (is_text or column != "reference"):
        add_label(sheet, column, roles)
    elif names.is_total(column) and column not in ("max", "min"):
        roles.passed_over[column] = "it sums up the other columns"
    elif _is_no_score(meaning, plain, values):
        roles.passed_over[column] = "not an arm's score"
    elif is_text or of_the_case:
        add_tag(sheet, column, roles)
    elif why := counter_or_clock(values):
        roles.passed_over[column] = why
    else:
        return True
    return False


def _refuse_lost_arm(sheet: Sheet, column: str, scores: Scores) -> None:
    """Ask about a column that was not read as an arm, though its values are like an arm's."""
    cells, parts = cells_of(sheet, column), names.words(column)
    values = {number: value for number, cell in cells.items() if (value := number_in(cell)) is not None}
    if names.meaning(column) == "measure" or (len(parts) > 1 and parts[0] in _ABOUT):
        return
    usual = {value for own in scores.values() for value in own.values() if value is not None} | {0, 1}
    seen = set(values.values())
    if not (seen <= usual if len(usual) == 2 else all(min(usual) <= each <= max(usual) for each in seen)):
        return
    otherwise = f"If it is no arm, add --tag {column} or --ignore {column}."
    if unread := strays(cells):
        failed = all(
            is_outage(text) or text.casefold() == "error" for text in {str(cells[n]) for n in unread}
        )
        if failed or (values and not names.meaning(column)):
            raise InputError(
                f"{sheet.place(unread[0])}: {column} has text in {len(unread):,} cells and scores in {len(values):,}. "
                f"If it is an arm, give those cells scores, or empty them where it gave no answer. {otherwise}"
            )
        return
    rows = [
        (value, [own[n] for own in scores.values() if own.get(n) is not None]) for n, value in values.items()
    ]
    rows = [(value, row) for value, row in rows if row]
    tests = (sums_up, lambda value, row: value == max(row), lambda value, row: value == min(row))
    if values and not (names.is_total(column) and any(all(test(*each) for each in rows) for test in tests)):
        raise InputError(
            f"{sheet.path}: {column} is not named like an arm, but its values are like an arm's scores. "
            f"If it is an arm, add --arm-column {column}. {otherwise}"
        )


def _is_no_score(meaning: str | None, plain: bool, values: list[float]) -> bool:
    if meaning in ("id", "time", "call"):
        return plain or max(values) > 1
    if meaning == "measure":
        return plain or not set(values) <= {0, 1}
    return plain and meaning in ("answer", "remark", "setting")


def _sums_up_the_rest(column: str, scores: Scores) -> bool:
    """Whether each value is the mean or sum of its row. An arm may agree with the others, so some must be new."""
    new = 0
    for number, value in scores[column].items():
        others = [
            each for name in scores if name != column and (each := scores[name].get(number)) is not None
        ]
        if value is not None and len(others) > 1:
            if not sums_up(value, others):
                return False
            new += value not in others
    return new > 2


def _refuse_other_scales(sheet: Sheet, scores: Scores, metric: str) -> None:
    """A column of some other number would be taken for the best arm."""
    highest = {column: max(value or 0 for value in values.values()) for column, values in scores.items()}
    usual = median(sorted(top for top in highest.values() if top > 0)[:-1] or [0])
    for column, top in highest.items():
        if usual and (top > 5 * usual or usual <= 1 < top):
            raise InputError(
                f"{sheet.path}: {column} reaches {top:g}, and other columns only {usual:g}. If it is no arm, add "
                f"--tag {column} or --ignore {column}. If it is one, add --scale {metric}=LOW:HIGH."
            )
