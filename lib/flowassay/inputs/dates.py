"""Dates as people write them in cells and names. Each is given in ISO form, to the month, the day or the second."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905

_NUMBER_OF = {name.lower()[:size]: number for number, name in enumerate(MONTHS, 1) for size in (3, 9)}
_NUMBER_OF["sept"] = 9
_YEAR, _NAME = r"(?:19|20)\d\d", rf"(?<![^\W\d_])(?:{'|'.join(_NUMBER_OF)})(?![^\W\d_])"
_GAP, _DAY = "[ _.,/-]{0,2}", r"\d\d?(?:st|nd|rd|th)?"
_FORMS = {
    "ymd": rf"({_YEAR})[-_./年](\d\d?)[-_./月](\d\d?)日?|({_YEAR})(\d\d)(\d\d)",
    "??y": rf"(\d\d?)[-_./](\d\d?)[-_./]({_YEAR})",
    "mdy": rf"({_NAME}){_GAP}({_DAY})[ _.,/-]{{1,2}}({_YEAR})",
    "dmy": rf"(?<![a-z])({_DAY}){_GAP}({_NAME}){_GAP}({_YEAR})",
    "ym": rf"({_YEAR})[-_./年](\d\d|\d(?=月))月?|({_YEAR}){_GAP}({_NAME})",
    "my": rf"({_NAME}){_GAP}({_YEAR})|(\d\d)[-_./]({_YEAR})",
    "m": rf"({_NAME})",
}
_ANY_FORM = re.compile("|".join(rf"(?<!\d)(?:{form})(?!\d)" for form in _FORMS.values()) + f"|{_NAME}", re.I)


def dates_in(text: str) -> list[str]:
    """Find the dates in a text. A month with no year is "--10". One that can be read in two ways is left out."""
    found = (
        {_read(match[0], order) for order in ("dmy", "mdy")} - {""} for match in _ANY_FORM.finditer(text)
    )
    return [readings.pop() for readings in found if len(readings) == 1]


def without_dates(text: str) -> str:
    return " ".join(_ANY_FORM.sub(" ", text).split()).strip(" _-.,")


def has_year(day: str) -> bool:
    return day[:1].isdigit()


def agreed(dates: Iterable[str]) -> str:
    """Give the most exact of these dates if the others hold it, as October holds its 28th, and otherwise ""."""
    *others, exact = sorted(["", *dates], key=len)
    holds = (exact.startswith(each) or each == f"--{exact[5:7]}" for each in others)
    return exact if all(holds) else ""


def latest(cells: Iterable[object]) -> str:
    """Give the last of these dates, times or Unix times, or "" unless all can be read, and in only one way."""
    texts = [str(cell).strip() for cell in cells]
    for read in (_iso_time, _unix_time):
        with suppress(ValueError, OverflowError):
            return max(map(read, texts)).isoformat(timespec="seconds")
    written = set()
    for match in map(_ANY_FORM.search, texts):
        if not match:
            return ""
        written.add(match[0])
    readings = ([_read(text, order) for text in written] for order in ("dmy", "mdy"))
    last = {max(days, default="") for days in readings if all(map(has_year, days))}
    return last.pop() if len(last) == 1 else ""


def _iso_time(text: str) -> datetime:
    """Read a time in UTC. A day alone is refused, as it must not pass for its midnight."""
    if ":" not in text:
        raise ValueError(text)
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def is_unix_time(number: float) -> bool:
    """Tell whether a number could be a time of this century, in seconds or milliseconds since 1970."""
    return 1e9 < number < 3e9 or 1e12 < number < 3e12


def _unix_time(text: str) -> datetime:
    if not is_unix_time(number := float(text)):
        raise ValueError(text)
    return datetime.fromtimestamp(number / 1000 if number > 1e12 else number, UTC)


def _read(text: str, order: str) -> str:
    """Read one date, or give "". The `order` is that of a date such as 3/4/2026."""
    for fields, form in _FORMS.items():
        if match := re.fullmatch(form, text.lower()):
            numbers = (_NUMBER_OF.get(part) or int(part.rstrip("stndrh")) for part in match.groups() if part)
            parts = dict(zip(order if "?" in fields else fields, numbers, strict=True))
            with suppress(ValueError):
                day = date(parts.get("y", 2000), parts["m"], parts.get("d", 1)).isoformat()
                return day if "d" in parts else day[:7] if "y" in parts else f"--{day[5:7]}"
    return ""
