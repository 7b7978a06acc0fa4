"""Expected dates, however they are typed, in the spelling that a schema's `format` asks of the answer."""

import re
from collections.abc import Iterable

from flowassay.errors import quote
from flowassay.inputs.values import YEAR_LAST, moment_in

EXAMPLES = {"date": "2026-03-04", "date-time": "2026-03-04T10:00:00Z"}
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def is_day_first(texts: Iterable[str]) -> bool | None:
    """Tell the order from the dates that fit only one. None if there is no such date, or they disagree."""
    pairs = [(int(found[1]), int(found[2])) for found in map(YEAR_LAST.search, texts) if found]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def spelt(text: str, form: str, day_first: bool | None) -> str:
    """Spell a date in this format, or raise ValueError with the rest of a sentence about it."""
    advice = f"Write it as in {EXAMPLES[form]}."
    year_last = YEAR_LAST.search(text)
    moment = moment_in(text, bool(year_last and day_first))
    if moment is None:
        raise ValueError(
            f"is {quote(text)}, which is no date with a day, a month and a four-digit year. {advice}"
        )
    if year_last and day_first is None and (other := moment_in(text, True)) != moment:
        raise ValueError(f"is {quote(text)}, which could be {moment:%Y-%m-%d} or {other:%Y-%m-%d}. {advice}")
    if form == "date":
        return moment.date().isoformat()
    if moment.tzinfo is None:
        raise ValueError(f"is {quote(text)}, and a date-time needs a time and its offset from UTC. {advice}")
    return text if _RFC_3339.fullmatch(text) else moment.isoformat().replace("+00:00", "Z")
