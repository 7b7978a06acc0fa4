"""Telling whether a text states a fact: a whole word or phrase, or a number in any usual spelling."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

# Thai, kana, Chinese and Korean put no space between a word and what follows it.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_IN_WORD = rf"[^\W_{_UNSPACED}]"
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’ʼ′", "'")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
    | {"，": "、", "_": " "}
)
_LOOSE_SPACE = re.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
_RAISED = re.compile("([⁰¹²³⁴-⁹¼-¾⅐-⅞]+)")
_SCALES = {
    "thousand": 3,
    "million": 6,
    "billion": 9,
    "bn": 9,
    "k": 3,
    "千": 3,
    "万": 4,
    "百万": 6,
    "千万": 7,
    "亿": 8,
}
_CURRENCY = r"(?:[a-z]{0,2}[$€£¥₹₩]|usd|eur|gbp|cny|rmb|jpy|cad|aud|chf|inr|hkd)"
# A hyphen after a word or a figure joins an id or a range. Anywhere else it is a sign.
_MINUS = rf"(?:(?<![%)-])(?<!{_IN_WORD})(?<!\d[{_UNSPACED}])-|\bminus |\bnegative |负)"
_TOKEN = re.compile(
    # A time of day is no figure.
    rf"(?<![\d.,])\d\d?(?::[0-5]\d)+(?!\d)|(?P<minus>{_MINUS})?(?:(?P<currency>{_CURRENCY}) ?(?P<late_minus>-)?)?"
    r"(?P<digits>[1-9]\d{0,2}(?: \d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,']\d+)*|(?<![\w.])\.\d+)"
    r"(?:e(?P<exponent>[+-]?\d{1,2})(?!\w))?"
    rf"(?: ?(?P<scale>百万|千万|[万亿]|千(?![克米瓦卡])|(?:thousand|million|billion|bn|k)(?!{_LETTER}))"
    rf"|(?P<m>m)(?!{_LETTER})|(?P<percent> ?%)|(?=(?P<trailing> ?(?:[$€]|eur))))?"
    rf"|(?P<word>{_LETTER}{_IN_WORD}*(?:-\d{_IN_WORD}*)*)"
)
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d*)(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d+)(?:,\d+)?")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_LONGEST_NUMBER = 60


def plain(text: str) -> str:
    """Spell a text without differences of case, width, spacing or typography. 10² does not become 102."""
    parts = _RAISED.split(text.translate(_TYPOGRAPHY))
    parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
    return " ".join("".join(parts).casefold().split())


def states(text: str, fact: Any) -> bool:
    """Tell whether the text has the fact, or any one of a list of facts.

    "paid" is not in "unpaid", and 350 is in neither "-$350" nor "ORD-350". The text "350" is in that id.
    """
    return Statement(text).has(fact)


class Figure(NamedTuple):
    """A number, with its place in the plain text and the currency that stands before it, if any."""

    value: Decimal
    start: int
    end: int
    currency: str

    def equals(self, number: float | str) -> bool:
        """Tell whether it is this number, or the same but for rounding to the cent."""
        exact = Decimal(f"{number:.15g}" if isinstance(number, float) else number)
        return self.value == exact or _rounds_to(exact, self.value)


class Statement:
    """A text that is read once, to be asked for many facts."""

    def __init__(self, text: str) -> None:
        self.text = plain(text)
        self._phrased = _as_phrase(self.text)
        tokens = list(_TOKEN.finditer(self.text))
        self.words = {token["word"] for token in tokens if token["word"]}
        self.figures = list(_figures([token for token in tokens if token["digits"]]))

    def has(self, fact: Any) -> bool:
        """Tell whether it states the fact, as `states` does."""
        if isinstance(fact, list):
            return any(map(self.has, fact))
        if isinstance(fact, int | float) and not isinstance(fact, bool):
            return any(figure.equals(fact) for figure in self.figures)
        phrase = _as_phrase(plain(str(fact)))
        if _PLAIN_NUMBER.fullmatch(phrase):
            in_an_id = any(phrase in word.split("-") for word in self.words)
            return in_an_id or any(figure.equals(phrase) for figure in self.figures)
        return bool(phrase) and re.search(_whole(phrase), self._phrased) is not None


def _as_phrase(text: str) -> str:
    """Make the commas alike, and drop the spaces that some writers put around Chinese words."""
    return _LOOSE_SPACE.sub("", text.replace("、", ","))


def _whole(phrase: str) -> str:
    """The pattern of a phrase that is no part of a longer word or number."""
    before = f"(?<!{_IN_WORD})" if re.match(_IN_WORD, phrase[0]) else ""
    after = f"(?!{_IN_WORD})" if re.match(_IN_WORD, phrase[-1]) else ""
    if phrase[0].isdecimal():
        before += r"(?<!\d[.,])"
    if phrase[-1].isdecimal():
        # After an id, a comma starts the next item of a list.
        after += r"(?!\.\d)" if re.search(r"[a-z]-?\d+$", phrase) else r"(?![.,]\d)"
    # An address may have a line break in place of each comma.
    return before + re.escape(phrase).replace(",\\ ", ",? ") + after


def _rounds_to(first: Decimal, second: Decimal) -> bool:
    """Whether one is the other rounded to the cent or finer, as 33.33 is of 33.3333."""
    if not (first.is_finite() and 1 <= abs(first) < 10**12):
        return False
    coarse, fine = sorted(-int(each.as_tuple().exponent) for each in (first, second))
    return 2 <= coarse < fine and abs(first - second) <= Decimal(5).scaleb(-coarse - 1)


def _figures(tokens: list[re.Match[str]]) -> Iterator[Figure]:
    carried = Decimal(0)
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        power = int(token["exponent"] or 0) + _SCALES.get(token["scale"], 0)
        power += 6 if token["m"] and token["currency"] else 0
        sign = "-" if token["minus"] or token["late_minus"] or carried < 0 else ""
        readings = [Decimal(f"{sign}{each}e{power}") for each in _readings(token)]
        if carried:
            readings = [carried + each for each in readings]
        # 34万5200 is one number.
        goes_on = following and token["scale"] in ("万", "亿") and following.start("digits") == token.end()
        carried = readings[0] if goes_on and readings else Decimal(0)
        if not goes_on:
            readings += [each.scaleb(-2) for each in readings if token["percent"]]
            yield from (Figure(each, *token.span(), token["currency"] or "") for each in readings)


def _readings(token: re.Match[str]) -> list[str]:
    """What the digits stand for. 1.234 has a decimal point, and may be 1234 only in the style of "1.234 €"."""
    digits, readings = token["digits"], []
    if len(digits) <= _LONGEST_NUMBER and _WITH_POINT.fullmatch(digits):
        readings.append(re.sub("[, ']", "", digits))
    is_continental = not readings or ("." in digits and (token["trailing"] or token["currency"] == "€"))
    if is_continental and len(digits) <= _LONGEST_NUMBER and _WITH_COMMA.fullmatch(digits):
        readings.append(re.sub("[. ']", "", digits).replace(",", "."))
    listed = (each for each in digits.split(",") if len(each) <= _LONGEST_NUMBER)
    return readings or [each for each in listed if _PLAIN_NUMBER.fullmatch(each)]
