"""A wide table of results: one row for each case, and one column of scores for each arm."""

import re
from collections.abc import Iterator
from itertools import count, permutations
from statistics import median

from flowassay.errors import InputError
from flowassay.importers import names
from flowassay.importers.imported import Imported, listed, make_trial
from flowassay.importers.options import Options
from flowassay.importers.outages import ended_in_error
from flowassay.importers.table.blanks import settle_blanks
from flowassay.importers.table.columns import ALWAYS_TAGS, FIXED, Column, Role, Roles, folded
from flowassay.importers.table.rows import keys_of, own_cases
from flowassay.inputs.cells import MISSING, numeric_columns, refuse_mixed_units
from flowassay.inputs.columns import Cells
from flowassay.inputs.sheets import Row, Sheet, column_key
from flowassay.inputs.totals import is_total, sums_up
from flowassay.records import Source, Trial
from flowassay.storage.trials import Trials

_SUMS_UP = "it sums up the other columns"
_DERIVED = {"best", "worst", "any", "all", "both", "either", "oracle", "delta", "diff", "difference", "gain"}
_VERDICT = re.compile(r"\W*((in)?correct|right|wrong|pass(ed)?|fail(ed)?|partial)\b", re.I)

Scores = dict[str, Cells]


def read_wide(sheet: Sheet, notes: list[str], options: Options) -> Imported:
    """Read the scores as one metric, which `options.metric` names."""
    blank = [number for number in sheet.numbers if _is_no_case(sheet.row(number))]
    if options.fills_blanks:
        blank = sorted({*blank} - _unmarked_cases(sheet, blank))
    sheet.drop(blank)
    notes += listed(f"Passed over these {sheet.row_word}s, which have no scores", map(str, blank))
    roles, metric = Roles(), column_key(options.metric or "score")
    columns = [Column(sheet, name) for name in sheet.columns if name not in FIXED]
    for column in columns:
        roles.of[column.name] = _role(column, roles, options)
    if not (arms := roles.having(Role.SCORES)):
        problem = f"{sheet.path}: no column holds an arm's scores."
        raise InputError(" ".join([problem, *roles.sentences(), "Name one with --arm-column."]))
    scores = numeric_columns(sheet, ["repeat", *arms], ["repeat", *arms], ["repeat"])
    key_of = keys_of(sheet, scores.pop("repeat", None))
    for column in (column for column in columns if column.name in scores):
        refuse_mixed_units(sheet, column.name, scores[column.name])
        if column.name not in options.arm_columns and _sums_up_the_rest(column, scores):
            del scores[column.name]
            roles.of[column.name] = _SUMS_UP
    for column in columns:
        if column.name in scores and column.name not in options.arm_columns:
            _refuse_derived(column, scores)
    if metric not in options.scales:
        _refuse_other_scales(sheet, scores, metric)
    settled = {*arms, *options.tags, "expected", "label", *filter(_is_of_the_case, sheet.columns)}
    for column in columns:
        if column.name not in settled:
            _refuse_lost_arm(column, scores)
    notes += settle_blanks(sheet, list(scores), metric, options)
    if options.fills_blanks:
        scores = numeric_columns(sheet, scores, scores)
    by_arm = [(sheet.headings[name].strip(), own.by_row()) for name, own in scores.items()]

    def trial_at(place: int) -> Trial:
        column, row = divmod(place, len(sheet.numbers))
        (arm, values), number = by_arm[column], sheet.numbers[row]
        case, _, repeat = key_of(number)
        return make_trial((case, arm, repeat), {metric: values[number]})

    trials = Trials(trial_at, range(len(by_arm) * len(sheet.numbers)))
    notes += roles.sentences()
    return Imported(Source("table", sheet.path.name), own_cases(sheet, roles, notes), trials, notes)


def _is_no_case(row: Row) -> bool:
    """Tell a footnote, a heading between groups of cases, or a row of dashes."""
    return all(name == "case" for name in row) or all(folded(cell) in MISSING for cell in row.values())


def _unmarked_cases(sheet: Sheet, bare: list[int]) -> set[int]:
    """Find the cases among rows that hold only a name. Where blanks are scores, every arm may have left one blank."""
    ids, marked = sheet.texts("case"), sorted({*sheet.numbers} - {*bare})
    alone = [number for number in bare if len(sheet.row(number)) == 1]
    texts = (Column(sheet, name).strays for name in sheet.columns if name != "case")
    # A case would have its text or its tags, if all the others do.
    if not marked or any(all(number in cells for number in marked) for cells in texts):
        return set()
    shape_of = {number: re.sub(r"\d+", "0", ids[number]) for number in sheet.numbers}
    shapes = {shape_of[number] for number in marked}
    if 2 * len(shapes) <= len(marked):
        return {number for number in alone if shape_of[number] in shapes}
    # Names of no pattern are cases down to the first gap under the scores, where footnotes begin.
    end = next(number for number in count(marked[-1]) if number not in shape_of)
    return {number for number in alone if number < end}


def _is_of_the_case(name: str) -> bool:
    parts = names.words(name)
    is_about = len(parts) > 1 and parts[0] in ("is", "has", "n", "num", "question", "input")
    return is_about or name in (*ALWAYS_TAGS, "steps", "turns")


def _role(column: Column, roles: Roles, options: Options) -> Role | str:
    name, is_tag, is_text = column.name, column.name in options.tags, len(column.values) < len(column.strays)
    if name in options.arm_columns and column.values:
        return Role.SCORES
    if not column.values and not is_text:
        return "it is empty"
    if is_total(name) and not is_tag:
        return _SUMS_UP
    # Arms have names such as `few_shot`, `run_2` and `gpt-4o-hard`, so only a plain name tells against one.
    name_tells = is_text or is_tag or (name != "reference" and (name.isalpha() or column.meaning == "label"))
    if column.meaning in ("id", "time", "call", "measure") and not {*column.values.distinct()} <= {0, 1}:
        name_tells = True
    if name_tells and (role := roles.by_name(column, is_tag)):
        return role
    if is_text or _is_of_the_case(name) or (name_tells and column.meaning == "fact"):
        return column.as_tag()
    return column.counter_or_clock() or Role.SCORES


def _rows(column: Column, scores: Scores) -> Iterator[tuple[float, list[float]]]:
    """Pair each of the column's values with the other arms' scores in its row, where there are any."""
    others = [own for name, own in scores.items() if name != column.name]
    for row, value in column.values.items():
        if beside := [score for own in others if (score := own.get(row)) is not None]:
            yield value, beside


def _picks_one(rows: list[tuple[float, list[float]]]) -> bool:
    return any(all(value == pick(row) for value, row in rows) for pick in (min, max))


def _sums_up_the_rest(column: Column, scores: Scores) -> bool:
    """Tell whether each value is its row's mean or sum. An arm may agree with the others, so some must be new."""
    new = 0
    for value, row in _rows(column, scores):
        if len(row) > 1 and not sums_up(value, row):
            return False
        new += len(row) > 1 and value not in row
    return new > 2


def _refuse_derived(column: Column, scores: Scores) -> None:
    """Ask about a column that is named like a row's best, worst or difference, and whose values fit that."""
    if not _DERIVED & set(names.words(column.name)):
        return
    rows = list(_rows(column, scores))
    subtracts = all(any(abs(a - b - value) < 0.006 for a, b in permutations(row, 2)) for value, row in rows)
    if rows and (_picks_one(rows) or subtracts):
        raise InputError(
            f"{column.sheet.path}: {column.name} seems to be worked out from the other columns. If so, add "
            f"--ignore {column.name}. If it is an arm, add --arm-column {column.name}."
        )


def _refuse_other_scales(sheet: Sheet, scores: Scores, metric: str) -> None:
    """Ask about a column of some other number, which would be taken for the best arm."""
    highest = {name: max(value or 0 for value in own.distinct()) for name, own in scores.items()}
    usual = median(sorted(most for most in highest.values() if most > 0)[:-1] or [0])
    for name, most in highest.items():
        if usual and (most > 5 * usual or usual <= 1 < most):
            raise InputError(
                f"{sheet.path}: {name} reaches {most:g}, and other columns only {usual:g}. If it is no arm, add "
                f"--tag {name} or --ignore {name}. If it is one, add --scale {metric}=LOW:HIGH."
            )


def _refuse_lost_arm(column: Column, scores: Scores) -> None:
    """Ask about a column that was not read as an arm, though its values are like an arm's."""
    name, seen, strays = column.name, set(column.values.distinct()), column.strays
    usual = {value for own in scores.values() for value in own.distinct() if value is not None} | {0.0, 1.0}
    fits = seen <= usual or (len(usual) > 2 and min(usual) <= min(seen) and max(seen) <= max(usual))
    if not fits or column.meaning == "measure":
        return
    otherwise = f"If it is no arm, add --tag {name} or --ignore {name}."
    texts = {*map(str, strays.distinct())}
    are_outcomes = all(ended_in_error(text) or _VERDICT.match(text) for text in texts)
    if strays and (are_outcomes or (seen and column.meaning in (None, "metric"))):
        raise InputError(
            f"{column.sheet.place(min(strays))}: {name} has text in {len(strays):,} cells and scores in "
            f"{len(column.values):,}. If it is an arm, give them scores, or empty those with no answer. {otherwise}"
        )
    rows = list(_rows(column, scores)) if is_total(name) else []
    is_summary = is_total(name) and (_picks_one(rows) or all(sums_up(*each) for each in rows))
    if seen and not strays and not is_summary:
        raise InputError(
            f"{column.sheet.path}: {name} is not named like an arm, but its values are like an arm's scores. "
            f"If it is an arm, add --arm-column {name}. {otherwise}"
        )
