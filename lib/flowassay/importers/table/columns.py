"""A table's columns, and the roles that their names give them in long and wide tables alike."""

import unicodedata
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.importers import names
from flowassay.importers.imported import listed
from flowassay.inputs.cells import is_stray, number_in
from flowassay.inputs.columns import Cells
from flowassay.inputs.dates import is_unix_time
from flowassay.inputs.sheets import Sheet, cell_text

FIXED = ("case", "arm", "repeat", "cluster", "input", "output", "termination", "finish_reason")
ALWAYS_TAGS = ("scenario", "difficulty")

_NO_RESULT: dict[str | None, str] = {
    "answer": "an answer, not a score",
    "time": "a time",
    "setting": "a setting",
    "remark": "not a score",
    "measure": "not a whole call's time, tokens or dollars",
}

Role = Enum("Role", "SCORES MEASURE TAG LABEL CALL")


class Column:
    """One column. Its cells are keyed by their rows' numbers."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self.name, self.meaning, self.cells = sheet, name, names.meaning(name), sheet.cells(name)

    @cached_property
    def values(self) -> Cells:
        return self.cells.mapped(number_in).where(lambda value: value is not None)

    @cached_property
    def strays(self) -> Cells:
        """The cells that are not a number, yes/no or a mark for a missing value."""
        return self.cells.where(is_stray)

    @cached_property
    def change(self) -> str:
        """Where the column first has two values for one case, or "" if it never has."""
        if not self.cells:
            return ""
        first: dict[str, int] = {}
        cases, cells, word = self.sheet.texts("case"), self.cells.by_row(), self.sheet.row_word
        for row in self.cells:
            case, now = cases[row], cells[row]
            before = cells[first.setdefault(case, row)]
            if before != now and folded(before) != folded(now):
                earlier = f"{quote(before, 40)} on {word} {first[case]}"
                return f"case {quote(case)} has {earlier} and {quote(now, 40)} on {word} {row}"
        return ""

    def groups_cases(self) -> bool:
        own, cases = ({*map(cell_text, each.distinct())} for each in (self.cells, self.sheet.cells("case")))
        return 0 < len(own) < len(cases)

    def as_tag(self) -> Role | str:
        return f"it is no tag, as {self.change}" if self.change else Role.TAG

    def counter_or_clock(self) -> str:
        """Say why these numbers are no scores, if they count the rows or are Unix times."""
        values = self.values.distinct()
        if len(values) > 5 and all(later - earlier == 1 for earlier, later in pairwise(self.values.values())):
            return "it numbers the rows"
        return "a time" if all(map(is_unix_time, values)) else ""


def folded(cell: Any) -> str:
    """Give a cell's text without its letter case, its letters' width, or the way its accents are stored."""
    return unicodedata.normalize("NFKC", cell_text(cell)).casefold()


@dataclass
class Roles:
    """What a table's columns are for.

    `of` has each column's role, or why it is passed over. `measures` has each field's column and factor.
    """

    of: dict[str, Role | str] = field(default_factory=dict)
    measures: dict[str, tuple[str, float]] = field(default_factory=dict)

    def having(self, role: Role) -> list[str]:
        return [name for name, own in self.of.items() if own is role]

    def by_name(self, column: Column, is_tag: bool) -> Role | str:
        """Give the role that a column has by its name or by `--tag`, or "" if its values must tell."""
        if is_tag and column.change:
            raise InputError(f"{column.sheet.path}: {column.name} cannot be a tag, as {column.change}.")
        if is_tag or column.name in ALWAYS_TAGS:
            return column.as_tag()
        if column.meaning == "label" and not self.having(Role.LABEL):
            if not column.change:
                return Role.LABEL
            # These are also the names of a grader's verdict.
            if column.name in ("label", "human_label", "judge_label"):
                return column.as_tag()
            raise InputError(
                f"{column.sheet.path}: the rows were graded against different labels: in {column.name}, "
                f"{column.change}. Grade them again, or add --ignore {column.name} if that is meant."
            )
        if column.meaning in ("id", "call", "label"):
            otherwise = "an expected value" if column.meaning == "label" else "an id"
            return Role.TAG if column.groups_cases() and not column.change else otherwise
        return _NO_RESULT.get(column.meaning, "")

    def sentences(self) -> list[str]:
        """Say how the columns were read."""
        sources = {ours: name for ours, (name, _) in self.measures.items()}
        measures = (ours if ours == name else f"{name} as {ours}" for ours, name in sources.items())
        said = listed("Measures", measures) + listed("Tags", self.having(Role.TAG))
        said += [f"The expected answers are in {name}." for name in self.having(Role.LABEL)]
        said += [
            f"Cases with the same {name} were answered together, so they are not independent. "
            f"If they were not, add --ignore {name}."
            for name in self.having(Role.CALL)
        ]
        return said + [f"Passed over {name}: {why}." for name, why in self.of.items() if isinstance(why, str)]
