"""Reading a final answer as one number. A range, a bound, a choice of numbers or a denied one is none."""

import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import groupby, pairwise
from typing import NamedTuple

from flowassay.inputs.facts import Figure, Statement, plain
from flowassay.inputs.values import exact_number, nearness_for
from flowassay.kinds.text.final import Final
from flowassay.kinds.text.phrases import DENIAL, RETREAT, bare, sentences

_WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
_FRACTION = re.compile(r"(?<![\d/.])(?:(\d{1,9}) )?(\d{1,9}) ?[/⁄] ?([1-9]\d{0,8})(?![\d/]|\.\d)")
_BOUND = re.compile(r"(?:\b(?:than|between|at least|at most|up to)|[<>≤≥])\W*\Z")
_JOINED = re.compile(r"\b(?:or|maybe|perhaps|possibly|(?:could|might|may) be)\b|或|\A\W*(?:to|and)?\W*\Z")
_OPEN_ENDED = re.compile(r"\A ?(?:or (?:more|less|fewer|so)\b|[+^√π⁰¹²³⁴-⁹¼-¾]|\\(?:pi|sqrt))")
_REASON = re.compile(r",? (?:because|since|which)\b|, (?:not|as)\b")


class Number(NamedTuple):
    """A number as it was written, with what it may stand for: 50% is 50 or 0.5."""

    readings: tuple[Figure, ...]
    is_percent: bool

    @property
    def value(self) -> Decimal:
        return self.readings[0].value

    def matches(self, expected: "Number", tolerance: Mapping[str, float]) -> bool:
        is_near = nearness_for(exact_number, tolerance)
        most = 1 if self.is_percent and expected.is_percent else None
        return any(
            is_near(wanted.value, given.value) if is_near else given.equals(str(wanted.value))
            for given in self.readings[:most]
            for wanted in expected.readings[:most]
        )


def _numbers(text: str) -> tuple[str, list[Number]]:
    """Give a text in its plain spelling, with fractions worked out, and the numbers in that."""

    def decimal(parts: re.Match[str]) -> str:
        return f"{int(parts[1] or 0) + Decimal(parts[2]) / Decimal(parts[3]):f}"

    said = Statement(_FRACTION.sub(decimal, text))
    spans = groupby(said.figures, lambda figure: (figure.start, figure.end))
    return said.text, [Number(tuple(same), said.text[end - 1] == "%") for (_, end), same in spans]


def as_number(text: str) -> Number | None:
    """Read a text that is a number and nothing else. A code such as 007 is not."""
    said, numbers = _numbers(text.strip("*$ ").rstrip("."))
    if len(numbers) != 1 or re.match(r"0\d", said):
        return None
    return numbers[0] if numbers[0].readings[0][1:3] == (0, len(said)) else None


def number_of(final: Final, question: str = "") -> Number | None:
    """Find the one number that a reply gives. Beside it, the sentence may repeat numbers of the `question`."""
    lines = final.lines
    if bare(lines[0]) in _WORDS and (final.marked or len(lines) == 1):
        lines[0] = str(_WORDS.index(bare(lines[0])))
    parts = [sentence for line in lines for sentence in sentences(line)]
    places = [place for place, sentence in enumerate(parts) if re.search(r"\d", sentence)]
    if not places or (final.marked and (places[0] or parts[0].startswith("or "))):
        return None
    alone = {number.value for line in lines if (number := as_number(line))}
    if len(alone) > 1 and not final.marked:
        return None
    place = places[0] if final.marked or as_number(lines[0]) else places[-1]
    if RETREAT.search(plain(" ".join(parts[place + 1 :]))) or re.match(r"(?i)or\b|altern", parts[place]):
        return None
    return _only_number(parts[place], question)


def _only_number(sentence: str, question: str) -> Number | None:
    if re.search(r"(?i)\((?:or|maybe|perhaps|possibly)\b[^()]*\d", sentence):
        return None
    claim = _REASON.split(sentence)[0]
    for shorter in (re.sub(r"\([^()]*\)", "", claim), claim, sentence):
        if re.search(r"\d", shorter):
            break
    said, numbers = _numbers(shorter)
    spans = [number.readings[0] for number in numbers]
    gaps = [said[first.end : second.start] for first, second in pairwise(spans)]
    if any(_JOINED.search(gap) for gap in gaps if re.search("[a-z或]", gap)):
        return None
    result = max(said.rfind("="), said.rfind("≈"))
    if result < 0 and any(not re.search(r"\w", gap) for gap in gaps):
        return None
    numbers = [number for number in numbers if number.readings[0].start > result]
    bold = [each for each in numbers if said[: each.readings[0].start].count("**") % 2]
    asked = {figure.value for figure in Statement(question).figures} if len(numbers) > 1 else set()
    numbers = bold or [each for each in numbers if each.value not in asked] or numbers
    if len({number.value for number in numbers}) != 1:
        return None
    figure = numbers[-1].readings[0]
    before, after = re.split(r"[,;:] ", said[: figure.start])[-1], said[figure.end :]
    is_denied = DENIAL.search(before) or RETREAT.search(after)
    is_part = _OPEN_ENDED.match(after) or before.endswith(("√", "sqrt{", "sqrt(", "^", "^{"))
    return None if is_denied or is_part or _BOUND.search(before) else numbers[-1]
