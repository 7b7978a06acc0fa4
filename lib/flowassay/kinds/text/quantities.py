"""Reading the numbers of a text with their units, and telling whether two are the same quantity."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from flowassay.inputs.facts import Figure, Statement
from flowassay.inputs.values import exact_number, nearness_for

_CURRENCIES = (
    "$ us$ usd dollar",
    "€ eur euro",
    "£ gbp",
    "¥ jpy cny rmb yen yuan 元",
    "₹ inr rupee",
    "₩",
    "chf",
)
_MEASURES = (
    "% percent", "cent ¢", "kg kilogram kilo", "g gram", "mg milligram", "lb pound", "oz ounce", "mi mile",
    "km kilometer kilometre", "m meter metre", "cm centimeter centimetre", "mm millimeter millimetre",
    "ft foot feet", "l liter litre", "ml milliliter millilitre", "h hr hour", "min minute", "s sec second",
    "km/h kph", "mph", "m/s", "°c", "°f", "° degree", "kb", "mb", "gb", "tb", "v volt", "w watt", "kwh",
)  # fmt: skip
UNITS = {name: names.split()[0] for names in (*_CURRENCIES, *_MEASURES) for name in names.split()}
_MONEY = {names.split()[0] for names in _CURRENCIES}
_TIMES = {
    "%": "0.01",
    "cent": "0.01",
    "quarter": "0.25",
    "dozen": "12",
    "hundred": "100",
    "lakh": "1e5",
    "crore": "1e7",
}
_UNIT = re.compile(r"\** ?([%€£¥₹¢元]|°[cf]?|[a-z]+(?:/[a-z]+)?)(?![a-z])")
_FRACTION = re.compile(r"(?<![\d/.])(?:(\d{1,9}) (?:and )?)?(\d{1,9}) ?[/⁄] ?([1-9]\d{0,8})(?![\d/]|\.\d)")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = dict(zip(f"{_SMALL} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_TO_99 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{'|'.join(_SMALL.split()[1:10])}))?|{_SMALL.replace(' ', '|')})\b"
_TO_999 = rf"{_TO_99}(?: hundred(?: (?:and )?{_TO_99})?)?"
_SPELT = re.compile(
    rf"\b(?<!no )(?<!the )(?<!this ){_TO_999}(?: thousand(?:,? (?:and )?{_TO_999})?)?(?! of\b)", re.I
)
_ASKS_PERCENT = re.compile(r"(?i)\b(?:what|which|a|the|in|many) per ?cent|\(%\)|in %")
_ASKS_NUMBERING = re.compile(r"(?i)\b(?:version|release|section|clause|chapter|paragraph)\b|版本")


class Number(NamedTuple):
    """A number with the ways to read its digits, and its currency or the word after it."""

    readings: tuple[Figure, ...]
    unit: str

    @property
    def value(self) -> Decimal:
        return self.readings[0].value

    def __str__(self) -> str:
        is_told = self.unit in UNITS or self.unit in _TIMES
        return f"{self.value:f} {self.unit}" if is_told and self.unit != "$" else f"{self.value:f}"

    def matches(self, expected: "Number", tolerance: Mapping[str, float], question: str) -> bool | None:
        """Tell whether it is the expected quantity, or give None if that depends on what was meant."""
        is_near = nearness_for(exact_number, tolerance)

        def equal(times: str = "1", expected_times: str = "1") -> bool:
            return any(
                is_near(wanted, given.value) if is_near else given.equals(str(wanted))
                for given in (each._replace(value=each.value * Decimal(times)) for each in self.readings)
                for wanted in (each.value * Decimal(expected_times) for each in expected.readings)
            )

        units = {self.unit, expected.unit}
        if len(units) == 2 and units <= _MONEY:
            return False
        if "cent" in units and units & _MONEY:
            return equal(_TIMES.get(self.unit, "1"), _TIMES.get(expected.unit, "1"))
        if self.unit in _TIMES and len(units) == 2:
            as_written, scaled = equal(), equal(_TIMES[self.unit])
            meant, is_scaled = self._is_meant(expected, question)
            return (
                True
                if (as_written and meant) or (scaled and is_scaled)
                else None
                if as_written or scaled
                else False
            )
        if expected.unit in _TIMES and self.unit not in UNITS and len(units) == 2:
            return equal() or equal("1", _TIMES[expected.unit])
        if len(units) == 2 and expected.unit and expected.unit not in _MONEY and units & UNITS.keys():
            # No unit is converted, so 5000 g is not called wrong for 5 kg.
            return None if equal() or self.unit in UNITS else False
        if len(units) == 2 and all(units) and not units & _MONEY:
            return None if equal() else False
        if _ASKS_NUMBERING.search(question) and not any(units & UNITS.keys()) and self.value % 1:
            return None if equal() and str(self.value) != str(expected.value) else equal()
        return equal() or (None if self._rounds_to(expected) else False)

    def _rounds_to(self, expected: "Number") -> bool:
        """Whether the expected number may be this one rounded, as 0.33 may be 1/3."""
        places = -int(expected.value.as_tuple().exponent)
        return places >= 2 and abs(self.value - expected.value) < Decimal(5).scaleb(-places - 1)

    def _is_meant(self, expected: "Number", question: str) -> tuple[bool, bool]:
        """Whether the expected number may count the unit, as 5 does for 5%, and whether it may be worked out."""
        if self.unit == "%":
            counts = abs(expected.value) >= 1 or not expected.value or bool(_ASKS_PERCENT.search(question))
            return counts, not counts
        is_asked = re.search(rf"(?i)\b{self.unit}s?\b", question)
        if self.unit == "cent":
            return bool(is_asked or not re.search(r"(?i)[$€]|dollar|euro", question)), True
        return bool(is_asked), True


def in_digits(text: str) -> str:
    """Write the numbers that a text spells out, up to 999,999, in digits."""

    def digits(spelt: re.Match[str]) -> str:
        total = 0
        for word in re.findall(r"\w+", spelt[0].casefold()):
            hundreds = total % 1000 * 99 if word == "hundred" else 0
            total = total * 1000 if word == "thousand" else total + hundreds + _WORDS.get(word, 0)
        return str(total)

    return _SPELT.sub(digits, text)


def numbers_in(text: str) -> tuple[str, list[Number]]:
    """Give a text in its plain spelling, with fractions worked out, and the numbers in that."""

    def decimal(parts: re.Match[str]) -> str:
        return f"{int(parts[1] or 0) + Decimal(parts[2]) / Decimal(parts[3]):f}"

    text = re.sub(r"(?<=\d) and (?:a|one)[ -]half\b", "½", text)
    text = re.sub(
        r"(\d?) ?([¼-¾⅐-⅞])", lambda each: f"{each[1]} {unicodedata.normalize('NFKC', each[2])}", text
    )
    said = Statement(_FRACTION.sub(decimal, text))
    numbers = []
    for (_, end), same in groupby(said.figures, lambda figure: (figure.start, figure.end)):
        readings = tuple(same)
        if said.text[end - 1] == "%":
            numbers.append(Number(readings[: len(readings) // 2], "%"))
            continue
        after = _UNIT.match(said.text, end)
        word = after[1] if after else ""
        word = UNITS.get(word) or UNITS.get(word.removesuffix("s"), word.removesuffix("s"))
        currency = UNITS.get(readings[0].currency, readings[0].currency[-1:])
        numbers.append(Number(readings, word if word in _TIMES or not currency else currency))
    return said.text, numbers


def as_number(text: str, with_unit: bool = False) -> Number | None:
    """Read a text that is a number and nothing else, or a number `with_unit`. A code such as 007 is not."""
    text = re.sub(r"\A\$(.*)\$\Z", r"\1", text.strip("* ").rstrip(".")).strip("* ").rstrip("$")
    said, numbers = numbers_in(text)
    if len(numbers) != 1 or re.match(r"0\d", said) or numbers[0].readings[0].start:
        return None
    number, rest = numbers[0], said[numbers[0].readings[0].end :]
    is_unit = (
        with_unit and _UNIT.fullmatch(rest) and (number.unit in UNITS or re.search(r" [a-z]{3,}\Z", text))
    )
    return number if not rest or is_unit else None
