"""Pairing ids that one format writes as 7.0 and another as 7."""

import re
from collections.abc import Iterable

from flowassay.errors import quote
from flowassay.inputs.sheets import Sheet, cell_text

_WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]*)\.0")


class Spellings:
    """The ids that one column has had so far. Each keeps its first spelling, so a run's ids never change."""

    def __init__(self, column: str, known: Iterable[str]) -> None:
        self.column, self.known = column, set(known)

    def respell(self, sheet: Sheet) -> list[str]:
        """Spell the sheet's ids as they are known, and give a note if any changed. A sheet may hold both 7 and 7.0."""
        cells = sheet.cells(self.column)
        own = dict.fromkeys(map(cell_text, cells.distinct()))
        twins = ((name, _twin(name)) for name in own if self.known and name not in self.known)
        changed = {name: twin for name, twin in twins if twin in self.known and twin not in own}
        self.known.update(changed.get(name, name) for name in own)
        if not changed:
            return []
        sheet.data[self.column] = cells.mapped(lambda cell: changed.get(cell_text(cell), cell))
        name, twin = next(iter(changed.items()))
        return [f"The {self.column} {quote(name)} is the earlier {quote(twin)}, and so for all such numbers."]


def _twin(name: str) -> str:
    """Give a whole number's other spelling. Ids such as 007 and 1.10 have none."""
    if found := _WHOLE_FLOAT.fullmatch(name):
        return found[1]
    return f"{name}.0" if _WHOLE_FLOAT.fullmatch(f"{name}.0") else ""
