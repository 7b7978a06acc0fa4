"""What can be told of an answer's text without understanding it: its length, its facts, and their rivals."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from flowassay.inputs.facts import Figure, Statement, plain
from flowassay.kinds.agent.task import Database, Fact

# How many times larger or smaller a figure may be and still be a rival: side by side, and anywhere in the text.
BESIDE, ANYWHERE = 10, 1.25
_CHINESE = r"[\u4e00-\u9fff]"
_ONE_LINK = re.compile(rf"[,、]? ?\(?(?:[a-z]+ |{_CHINESE}{{1,2}} ?)| ?[-/~] ?")
_MONEY = ("$", "€", "£", "¥", "dollars", "euros", "元", "美元")
_IN_WORDS = re.compile(
    r"\b(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:thir|four|fif|six|seven|eigh|nine)teen|eleven|twelve|ten"
    r"|zero|two|three|four|five|six|seven|eight|nine|dozen|hundred)\b|[两二三四五六七八九十壹贰叁肆伍陆柒捌玖拾]"
)
_UNIT = re.compile(rf" ?([$€£¥]|[a-z]+|{_CHINESE}?元|{_CHINESE})")


def words_in(text: str) -> int:
    """Count the words. Two Chinese characters count as one."""
    chinese = len(re.findall(_CHINESE, text))
    return len(re.findall(r"[^\s\u3000-\u9fff\uff00-\uffef]+", text)) + math.ceil(chinese / 2)


def facts_of(value: Any) -> list[Any]:
    """List what a text must state to give this value. A list among them holds alternatives."""
    match value:
        case {"any_of": list(options)}:
            return [options]
        case {"mentions": facts}:
            return facts if isinstance(facts, list) else [facts]
        case dict() | list():
            parts = value.values() if isinstance(value, dict) else value
            return [fact for part in parts for fact in facts_of(part)]
    return [value]


class Prose:
    """An answer's text, beside the `request`, the case's tables and all the facts that it is `required` to state."""

    def __init__(self, text: str, request: str, data: Database, required: list[Any]) -> None:
        self.said, self._request, self._data = Statement(text.replace("*", "")), Statement(request), data
        self._required = Statement(" ; ".join(str(each) for fact in required for each in _options(fact)))

    def repeats_request(self) -> bool:
        return words_in(self._request.text) > 5 and self._request.text in self.said.text

    def may_spell(self, fact: Fact) -> bool:
        """Tell whether the fact is a number that the text, having no figure in its place, may give in words."""
        is_number = any(isinstance(option, int | float) for option in _options(fact))
        return is_number and not self.rival_of(fact) and bool(_IN_WORDS.search(self.said.text))

    def rival_of(self, fact: Fact) -> str | None:
        """Find something in the text that could be its answer in place of the fact."""
        for option in _options(fact):
            is_number = isinstance(option, int | float)
            like = self._figures_like(option) if is_number else self._ids_like(str(option))
            for rival in (*self._in_its_column(option), *like):
                if not self._required.has(rival):
                    return str(rival)
        return None

    def stray_amount(self, written: list[Any]) -> str | None:
        """Find a sum of money that nothing gave, in a text that names no sum that was given or `written`."""
        given = Statement(f"{self._request.text} ; {self._required.text} ; {written} ; {self._data}")
        sums = [figure for figure in self.said.figures if self._unit(figure) in _MONEY or figure.currency]
        if not sums or any(given.has(float(figure.value)) for figure in sums):
            return None
        return f"{sums[0].value:f}"

    def _in_its_column(self, fact: Any) -> Iterator[Any]:
        spelt = plain(fact) if isinstance(fact, str) else fact
        for rows in self._data.values():
            for column in dict.fromkeys(
                key
                for row in rows
                for key, cell in row.items()
                if (plain(cell) if isinstance(cell, str) else cell) == spelt
            ):
                cells = (row.get(column) for row in rows)
                yield from (
                    cell for cell in cells if isinstance(cell, str | int | float) and self.said.has(cell)
                )

    def _ids_like(self, fact: str) -> list[str]:
        shape = re.sub(r"\d", "0", plain(fact))
        alike = (word for word in self.said.words if "0" in shape and re.sub(r"\d", "0", word) == shape)
        return sorted(word for word in alike if not self._request.has(word))

    def _figures_like(self, number: float) -> Iterator[float]:
        """Its negative, a figure that is listed beside it, or a near one in the same unit.

        If the number is not there at all, any figure of its size may stand in its place.
        """
        figures, is_absent = self.said.figures, not self.said.has(number)
        units = {self._unit(figure) for figure in figures if figure.equals(number)} - {""}
        rivals = [
            other
            for pair in pairwise(figures)
            for own, other in (pair, pair[::-1])
            if own.equals(number) and _is_within(other, number, BESIDE) and self._are_listed(*pair)
        ]
        for figure in figures:
            is_near = _is_within(figure, number, ANYWHERE) and self._unit(figure) in units
            is_near = is_near or (is_absent and _is_within(figure, number, BESIDE))
            if figure.equals(-number) or (is_near and not self._request.has(float(figure.value))):
                rivals.append(figure)
        values = dict.fromkeys(figure.value for figure in rivals if not figure.equals(number))
        return (int(value) if value == int(value) else float(value) for value in values)

    def _unit(self, figure: Figure) -> str:
        following = _UNIT.match(self.said.text, figure.end)
        return figure.currency or (following[1] if following else "")

    def _are_listed(self, first: Figure, second: Figure) -> bool:
        """Whether one word or a dash is all that parts them, as in "$800 or $880", and no currency does."""
        if first.currency and second.currency and first.currency != second.currency:
            return False
        gap = self.said.text[first.end : second.start]
        if not first.currency and (unit := self._unit(first)) == self._unit(second):
            gap = gap.replace(unit, "", 1).replace("  ", " ") if unit else gap
        return bool(_ONE_LINK.fullmatch(gap))


def _options(fact: Any) -> list[Any]:
    return fact if isinstance(fact, list) else [fact]


def _is_within(figure: Figure, number: float, factor: float) -> bool:
    return abs(number) / factor <= abs(float(figure.value)) <= abs(number) * factor
