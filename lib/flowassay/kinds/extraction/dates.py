"""Expected dates, however they are typed, in the spelling that a schema's `format` asks of the answer."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from dateutil import parser

from flowassay.errors import InputError, quote
from flowassay.inputs.schemas import Schema, fields_of, flattened
from flowassay.inputs.sheets import Sheet, cell_text

_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d{4}")
_YEAR_FIRST = re.compile(r"\d{4}[-/. ]+(\d\d?)[-/. ]|\d{4}(\d\d)\d\d")
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_CHINESE = str.maketrans("年月日", "-- ")
_EXAMPLES = {"date": "2026-03-04", "date-time": "2026-03-04T10:00:00Z"}


def spell_dates(
    expected: dict[int, dict[str, Any]], path: str, field: Schema, root: Schema, sheet: Sheet
) -> None:
    """Rewrite the dates that each row expects of one field. A 25/4/2026 among them settles what 3/4/2026 is."""
    rows = {number: row for number, row in expected.items() if path in row}
    texts: list[str] = []
    for row in rows.values():
        _map_dates(row[path], field, root, lambda text, _: texts.append(text))
    day_first = _is_day_first(texts)
    for number, row in rows.items():
        try:
            row[path] = _map_dates(row[path], field, root, lambda text, form: _spelt(text, form, day_first))
        except ValueError as error:
            raise InputError(f"{sheet.place(number)}: the expected {path} {error}") from None


def _map_dates(value: Any, field: Schema, root: Schema, change: Callable[[str, str], Any]) -> Any:
    """Apply `change` to the text and format of each date, also within lists, objects and `any_of`."""
    if isinstance(value, list):
        item = flattened(field["items"], root) if "items" in field else field
        return [_map_dates(each, item, root, change) for each in value]
    if isinstance(value, dict):
        inner = {"any_of": field} | fields_of(field, root)
        return {key: _map_dates(each, inner.get(key, {}), root, change) for key, each in value.items()}
    text = unicodedata.normalize("NFKC", cell_text(value))
    options = [flattened(each, root) for each in field.get("anyOf") or field.get("oneOf") or ()]
    # A field that takes a date or something else, such as "unknown", may expect the something else.
    is_other = sum(each.get("type") != "null" for each in options) > 1 and not re.search(r"\d", text)
    is_date = field.get("format") in _EXAMPLES and text and not is_other
    return change(text, field["format"]) if is_date else value


def _is_day_first(texts: Iterable[str]) -> bool | None:
    """Tell the order from the dates that fit only one. None if there is no such date, or they disagree."""
    pairs = [(int(found[1]), int(found[2])) for found in map(_YEAR_LAST.search, texts) if found]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def _spelt(text: str, form: str, day_first: bool | None) -> str:
    advice = f"Write it as in {_EXAMPLES[form]}."
    year_last = _YEAR_LAST.search(text)
    moment = _parsed(text, bool(year_last and day_first))
    if moment is None:
        raise ValueError(
            f"is {quote(text)}, which is no date with a day, a month and a four-digit year. {advice}"
        )
    if year_last and day_first is None and (other := _parsed(text, True)) != moment:
        raise ValueError(f"is {quote(text)}, which could be {moment:%Y-%m-%d} or {other:%Y-%m-%d}. {advice}")
    if form == "date":
        return moment.date().isoformat()
    if moment.tzinfo is None:
        raise ValueError(f"is {quote(text)}, and a date-time needs a time and its offset from UTC. {advice}")
    return text if _RFC_3339.fullmatch(text) else moment.isoformat().replace("+00:00", "Z")


def _parsed(text: str, day_first: bool) -> datetime | None:
    """Parse a date, or give None where dateutil would fill in a part or put a wrong one right."""
    # dateutil reads UTC+2 as POSIX does, as two hours behind.
    text = re.sub(r"(UTC|GMT)(?=[+-])", "", text.translate(_CHINESE)).strip()
    try:
        moment, again = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=lambda _, offset: offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        is_whole = moment == again and f"{moment.year:04}" in text
    except (ValueError, OverflowError):
        return None
    year_first = _YEAR_FIRST.match(text)
    is_swapped = year_first and int(year_first[1] or year_first[2]) != moment.month
    return moment if is_whole and not is_swapped else None
