"""Single values: reading one as a number, a date or a text, and telling whether two are the same."""

import json
import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from dateutil import parser
from rapidfuzz import fuzz

from flowassay.inputs.cells import NO, YES, number_in
from flowassay.inputs.facts import plain
from flowassay.inputs.fields import Field
from flowassay.inputs.sheets import cell_text

DEFAULT_LIKENESS = 0.8
YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d{4}")
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?")
_YEAR_FIRST = re.compile(r"\d{4}[-/. ]+(\d\d?)[-/. ]|\d{4}(\d\d)\d\d")
_CHINESE = str.maketrans("年月日", "-- ")
_MARKS = str.maketrans("、—", ",-")
_EXACT = re.compile(r"(?:(?<![\w)])-)?\d+|\b(?:i{2,3}|iv|vi{1,3}|ix|xi{1,3})\b|[$€£¥₹%]|(?<=[a-z])(?:\+\+|#)")
_LONGEST_DATE = 80

# Gives what a value means, or None if it cannot be read in this way.
Reader = Callable[[Any], Hashable | None]


def label(value: Any) -> str:
    """Spell a value without the differences that make it no less right."""
    if isinstance(value, list):
        labels = sorted(filter(None, map(label, value)))
        return json.dumps(labels, ensure_ascii=False) if len(labels) > 1 else "".join(labels)
    if isinstance(value, dict):
        labelled = {str(key): text for key, each in value.items() if (text := label(each))}
        return json.dumps(labelled, ensure_ascii=False, sort_keys=True) if labelled else ""
    return _plain(cell_text(value))


@lru_cache(maxsize=2**14)
def _plain(text: str) -> str:
    return plain(text).translate(_MARKS)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def exact_number(value: Any) -> Decimal | None:
    """Read a number with all its digits. Words such as "yes" are no numbers, and neither is 10²."""
    if isinstance(value, bool):
        return None
    if isinstance(value, int | float):
        # Digits past the 15th are a float's noise, as in 0.1 + 0.2.
        number = Decimal(f"{value:.15g}" if isinstance(value, float) and value % 1 else repr(value))
        return number if number.is_finite() else None
    text = _plain(str(value))
    if PLAIN_NUMBER.fullmatch(text):
        return exact_number(float(text) if "." in text.rstrip("0").rstrip(".") else int(Decimal(text)))
    if re.fullmatch(r"-?[1-9][0-9]{0,2}(?:[, '][0-9]{3}){2,30}", text):
        return Decimal(re.sub("[, ']", "", text))
    numerals = [each for each in text if each.isnumeric()]
    if not numerals or not all(each.isdecimal() for each in numerals):
        return None
    return None if (read := number_in(value)) is None else exact_number(read)


def truth(value: Any) -> bool | None:
    """Read a yes or a no."""
    text = label(value)
    return True if text in YES or text == "1" else False if text in NO or text == "0" else None


@lru_cache(maxsize=2**14)
def moment_in(text: str, day_first: bool = False) -> datetime | None:
    """Parse a date, or give None where dateutil would fill in a part or put a wrong one right."""
    # dateutil reads UTC+2 as POSIX does, as two hours behind.
    text = re.sub(r"(UTC|GMT)(?=[+-])", "", _plain(text).upper().translate(_CHINESE)).strip()
    if len(text) > _LONGEST_DATE:
        return None
    try:
        moment, again = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=lambda _, offset: offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        is_whole = moment == again and f"{moment.year:04}" in text
        moment.utcoffset()  # An offset of a day or more raises only when it is used.
    except (ValueError, ArithmeticError):
        return None
    year_first = _YEAR_FIRST.match(text)
    is_swapped = year_first and int(year_first[1] or year_first[2]) != moment.month
    return moment if is_whole and not is_swapped else None


def _moment(value: Any) -> datetime | None:
    """Read a date that has one meaning, as 3/4/2026 has not."""
    text = cell_text(value)
    moment = moment_in(text)
    return None if YEAR_LAST.search(text) and moment != moment_in(text, True) else moment


def _day(value: Any) -> date | None:
    return moment.date() if (moment := _moment(value)) else None


def _clock(value: Any) -> datetime | None:
    text = label(value)
    return moment_in(f"2000-01-02 {text}") if re.search(r"\d(:\d| ?[ap]\.?m)", text) else None


def _time_on_the_wall(value: Any) -> Hashable | None:
    return moment.time() if (moment := _clock(value)) else None


def _time_in_utc(value: Any) -> timedelta | None:
    moment = _clock(value)
    if moment is None or moment.tzinfo is None:
        return None
    return (moment - datetime(2000, 1, 1, tzinfo=UTC)) % timedelta(days=1)


def _cased(value: Any) -> str:
    """Read a text as `label` does, but keep its capitals."""
    letters = unicodedata.normalize("NFC", " ".join(cell_text(value).split()))
    return "".join(each if each.isupper() or each in " _" else _plain(each) for each in letters)


_TIME_READERS: dict[str, list[Reader]] = {
    "date": [_day],
    "date-time": [_moment],
    "time": [_time_in_utc, _time_on_the_wall],
}


def reader_for(expected: Any, field: Field) -> Reader:
    """Choose how to read the values that are compared with this one: by the field's type, or else by its own."""
    if isinstance(expected, bool) or ("boolean" in field.types and field.types <= {"boolean", "null"}):
        readers: list[Reader] = [truth]
    elif isinstance(expected, str) and (not field.types or "string" in field.types):
        is_possible = "number" in field.types or (field.is_numeric and "." not in expected)
        may_be_number = is_possible and PLAIN_NUMBER.fullmatch(expected)
        readers = [exact_number] if may_be_number else _TIME_READERS.get(field.time_format, [])
    else:
        readers = [exact_number] if field.is_numeric or not field.types else []
    for read in readers:
        if read(expected) is not None:
            return read
    return _cased if field.options.get("case_sensitive", field.has_twin_labels) else label


def nearness_for(read: Reader, options: Mapping[str, Any]) -> Callable[[Any, Any], bool] | None:
    """Give the test of two readings that these options ask for, or None if the readings must be equal."""
    if read is exact_number and ("within" in options or "relative" in options):
        within, relative = (Decimal(str(options.get(name, 0))) for name in ("within", "relative"))
        return lambda expected, given: abs(given - expected) <= max(within, relative * abs(expected))
    if read in (label, _cased) and (fuzzy := options.get("fuzzy")):
        least = DEFAULT_LIKENESS if fuzzy is True else fuzzy
        return lambda expected, given: expected == given or _is_alike(expected, given, least)
    return None


def is_same(expected: Any, given: Any, field: Field) -> bool:
    """Tell whether a single value is the expected one."""
    read = reader_for(expected, field)
    if (reading := read(given)) is None:
        return False
    is_near = nearness_for(read, field.options)
    return is_near(read(expected), reading) if is_near else read(expected) == reading


def _is_alike(first: str, second: str, least: float) -> bool:
    """Compare texts without their punctuation. Those whose numbers or symbols disagree are never alike."""
    (words, numbers), (other_words, other_numbers) = _words(first), _words(second)
    if not (words and other_words) or numbers != other_numbers:
        return False
    cutoff = 100 * least - 1e-9
    return any(
        score(words, other_words, score_cutoff=cutoff) for score in (fuzz.ratio, fuzz.token_sort_ratio)
    )


@lru_cache(maxsize=2**14)
def _words(text: str) -> tuple[str, list[str]]:
    """Give a text's words, and in order what a slip of the pen does not change."""
    text = re.sub(r"(?<=\d)[,' ](?=\d{3}(?!\d))", "", text)
    return " ".join(re.findall(r"\w+", text)), [each.lstrip("0") for each in _EXACT.findall(text.casefold())]
