"""Finding the columns of the cases' ids and of their inputs, where they are not named `case` and `input`."""

from collections.abc import Sequence
from itertools import pairwise, takewhile, zip_longest
from typing import Any

from flowassay.importers import names
from flowassay.importers.options import Options
from flowassay.importers.table.columns import ALWAYS_TAGS, FIXED, Column
from flowassay.inputs.cells import is_stray, number_in
from flowassay.inputs.sheets import Sheet, cell_text

_ASKED = {"question", "questions", "query", "sentence", "utterance", "problem", "问题", "frage", "pregunta"}
_ASKED_WITH = {"user", "customer", "test", "input", "text", "the"}

Grid = Sequence[Sequence[Any]]


def wide_header(grids: Sequence[Grid]) -> list[str]:
    """Find a wide table's headings among a file's first rows: the fullest row of words with scores under it."""
    found = []
    for grid in grids:
        rows = [texts for row in grid if any(texts := [*map(cell_text, row)])]
        for place, row in enumerate(rows):
            headings, columns = [*filter(None, row)], zip_longest(row, *rows[place + 1 :])
            firsts = (next(filter(None, cells), "") for heading, *cells in columns if heading)
            has_scores = len(grid) == 1 or any(number_in(cell) is not None for cell in firsts)
            if len(headings) > 1 and has_scores and all(map(is_stray, headings)):
                found.append(headings)
    return max(found, key=len, default=[])


def names_cases(column: Column) -> bool:
    """Tell whether a wide table's first column is plainly its cases: texts or ids, of which no two are the same."""
    sheet = column.sheet
    # Headings between groups of rows may repeat, and so may a case that has repeats.
    rows = [row for row in column.cells if len(sheet.row(row)) > 1]
    ids, repeats = sheet.texts(column.name), sheet.texts("repeat")
    if not rows or len({(ids[row], repeats[row]) for row in rows}) < len(rows):
        return False
    if len(column.strays) > len(column.values):
        return True
    # Numbers may only count the rows. If another column could name the cases, it is not plain which does.
    others = (Column(sheet, name) for name in sheet.columns if name != column.name)
    is_rivalled = any(len(each.strays.distinct()) >= len(rows) and not _is_prose(each) for each in others)
    heading, values = sheet.headings[column.name], [*column.values.values()]
    rises = len(values) > 5 and all(a < b and b.is_integer() for a, b in pairwise(values))
    return "id" in names.words(heading) or (not is_rivalled and (rises or names.meaning(heading) == "id"))


def take_input(sheet: Sheet, options: Options) -> list[str]:
    """Make the column of the cases' own texts their input, if the table has no other, and say so."""
    if "input" in (*sheet.columns, *options.ignore):
        return []
    taken = {*FIXED, *ALWAYS_TAGS, *options.tags, *options.arm_columns, *options.metrics}
    columns = [Column(sheet, name) for name in sheet.columns if name not in taken]
    cases = Column(sheet, "case")
    texts = [column for column in columns if column.meaning is None and _has_own_texts(column, cases)]
    found = [column for column in texts if _is_asked(column.name)]
    # Under another name, a text may be an arm's answer or prompt, unless it is there once for all arms.
    if options.wide:
        before_scores = takewhile(lambda each: each.meaning or len(each.values) <= len(each.strays), columns)
        found += [column for column in before_scores if column in texts and _is_prose(column)]
    elif len(sheet.cells("arm").distinct()) > 1 and len(sheet.numbers) > len(cases.cells.distinct()):
        found += [column for column in texts if _is_prose(column) and not column.change]
    if found:
        name = found[0].name
        sheet.data["input"] = sheet.data.pop(name)
        sheet.columns[sheet.columns.index(name)] = "input"
        return [f"The cases' inputs are in {name}. If they are not, add --tag {name} or --ignore {name}."]
    if _is_asked(sheet.headings["case"]) and _is_prose(cases):
        sheet.data["input"] = sheet.cells("case")
        sheet.columns.append("input")
    return []


def _is_asked(name: str) -> bool:
    words = set(names.words(name))
    return bool(words & _ASKED) and words <= _ASKED | _ASKED_WITH


def _has_own_texts(column: Column, cases: Column) -> bool:
    """Tell whether most cases have a text of their own here, which a tag does not give them."""
    return 2 * sum(map(is_stray, column.cells.distinct())) > len(cases.cells.distinct())


def _is_prose(column: Column) -> bool:
    """Tell sentences from codes and names. Some scripts have no spaces."""
    texts = [*map(cell_text, column.cells.distinct()[:200])]
    are_long = (len(text.split()) > 3 or sum(letter > "\u0e00" for letter in text) > 7 for text in texts)
    return 2 * sum(are_long) > len(texts)
