"""When a table says that its results were made."""

import re

from flowassay.importers import names
from flowassay.inputs import dates
from flowassay.inputs.cells import is_filled
from flowassay.inputs.sheets import Sheet, cell_text

_MOMENTS = {"date", "datetime", "timestamp", "ts", "time", "month", "at", "on", "created", "日期"}
# Any other word, as in `order_date`, makes it a date of the case.
_OF_A_TRIAL = {"run", "eval", "evaluation", "evaluated", "test", "tested", "utc", "unix"}
_OF_A_TRIAL |= {"start", "started", "end", "ended", "finished", "completed"}
_LABELLED = re.compile(r"(?:^|\t)((?:\w+ )?\w+) ?[:\t]+ ?([^\t:][^\t]*)")


def date_of(sheet: Sheet, is_wide: bool) -> tuple[str, str]:
    """Give the date of the results and where it stands: in a column, or above the header. Both may be ""."""
    for name in filter(_names_the_date, sheet.columns):
        # A wide table's row is a case, so it is the case that was created.
        is_the_cases = is_wide and "created" in names.words(name)
        if not is_the_cases and (found := dates.latest(filter(is_filled, sheet.cells(name).distinct()))):
            return found, f"the column {name}"
    lines = ["\t".join(filter(None, map(cell_text, row))) for row in sheet.above]
    labelled = [text for line in lines for label, text in _LABELLED.findall(line) if _names_the_date(label)]
    for texts in (labelled, lines[:1]):
        if dates.has_year(found := dates.agreed(day for text in texts for day in dates.dates_in(text))):
            return found, "the rows above the header"
    return "", ""


def _names_the_date(name: str) -> bool:
    words = set(names.words(name))
    return bool(words & _MOMENTS) and words <= _MOMENTS | _OF_A_TRIAL
