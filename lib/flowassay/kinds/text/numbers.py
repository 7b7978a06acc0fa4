"""Reading a final answer as one number. A range, a bound, a choice of numbers or a denied one is none."""

import re
from itertools import pairwise

from flowassay.inputs.facts import Statement, plain
from flowassay.kinds.text.final import Final
from flowassay.kinds.text.phrases import DENIAL, RETREAT, sentences
from flowassay.kinds.text.quantities import Number, as_number, in_digits, numbers_in

_DIGIT = re.compile(r"[\d¼-¾⅐-⅞]")
_BOUND = re.compile(r"(?:\b(?:than|between|at least|at most|up to)|[<>≤≥±∓]|\+/-|\\pm|plus or minus)\W*\Z")
_JOINED = re.compile(r"\b(?:or|maybe|perhaps|possibly|(?:could|might|may) be)\b|或|\A\W*(?:to|and)?\W*\Z")
_OPEN_ENDED = re.compile(
    r"\A ?(?:or (?:more|less|fewer|so)\b|[+^√π±⁰¹²³⁴-⁹]|\\(?:pi|sqrt))|\A[abinxyz]\b"
    r"|\A[ -](?:and an? (?:third|quarter)|halves|thirds?|fifths?|below zero|squared|cubed|(?:less|more) than)\b"
)
# What follows an answer without being one: a check, a note, a confidence or an offer of more.
_ASIDE = re.compile(
    r"\W*(?:(?:(?:let's|let me|to|we can|quick|sanity|double)[ -]){0,2}(?:check|verify|confirm)(?:ing)?\b(?! out)"
    r"|verification|note\b|n\.?b\b|p\.s\b|tip\b|confidence|certainty|sources?\W*:|references?\W*:|assumptions?\W*:"
    r"|(?:this|that) assumes|i(?:'m| am) \S+ (?:sure|confident|certain)|let me know|would you like|want me to"
    r"|if you(?:'d)? (?:like|want|need)|(?:i )?hope (?:this|that))",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(r"(?i)\W*(?:so|therefore|thus|hence|in total|altogether|overall|finally)\b")
_DIGRESSES = re.compile(
    r"(?i)\(.*\)\W*\Z|\W*(?:if|had|otherwise|however|but if|that(?: is|'s| would)|this (?:is|would)|in other words"
    r"|equivalently|for (?:example|comparison|reference|context))\b"
)
_EXPLAINS = re.compile(
    r"(?i)\W*(?:here(?:'s| is) (?:why|how|the)|(?:explanation|reasoning|breakdown|why|steps)\W*\Z)"
)
_REASON = re.compile(r",? (?:because|since|which)\b|, (?:not|as)\b")


def number_of(final: Final, question: str = "") -> Number | None:
    """Find the one number that a reply gives. Beside it, the sentence may repeat numbers of the `question`."""
    lines = [line.replace("’", "'") for line in final.lines]
    if not _DIGIT.search(lines[0]) and (final.marked or len(lines) == 1):
        lines[0] = in_digits(lines[0])
    parts = [sentence for line in lines for sentence in sentences(line)]
    places = [place for place, sentence in enumerate(parts) if _DIGIT.search(sentence)]
    if not places or (final.marked and (places[0] or parts[0].startswith("or "))):
        return None
    alone = {number.value for line in lines if (number := as_number(line))}
    if len(alone) > 1 and not final.marked:
        return None
    place = places[0] if final.marked or as_number(lines[0]) else _answering(parts, places, question)
    if place is None:
        return None
    if RETREAT.search(plain(" ".join(parts[place + 1 :]))) or re.match(r"(?i)or\b|altern", parts[place]):
        return None
    return _only_number(parts[place], question)


def _answering(parts: list[str], places: list[int], question: str) -> int | None:
    """Find the sentence that answers, among those with numbers. It is the last, unless the reply shows otherwise."""

    def value(place: int) -> object:
        return (number := _only_number(parts[place], question)) and number.value

    def is_bold(place: int) -> bool:
        spans = parts[place].split("**")[1::2]
        return any(
            re.search(r"\d", each) and not re.search(r"(?i)step|:\Z|\A\d+\.(?!\d)", each) for each in spans
        )

    main, is_aside = [places[0]], False
    for place in range(places[0] + 1, len(parts)):
        if _ASIDE.match(parts[place]):
            is_aside = True
        elif _CONCLUDES.match(parts[place]) or re.match(r"(?i)\W*(?:step|now|next|then)\b", parts[place]):
            is_aside = False
        if not is_aside and place in places:
            main.append(place)
    first, last = main[0], main[-1]
    if first == last or is_bold(last) or _CONCLUDES.match(parts[last]):
        return last
    if bold := [place for place in main if is_bold(place)]:
        is_answer = bold == [0] or _CONCLUDES.match(parts[bold[-1]]) or _DIGRESSES.match(parts[last])
        if value(bold[-1]) != value(last):
            return bold[-1] if is_answer and "=" not in parts[bold[-1]] + parts[last] else None
        return last
    is_explained = main[1] > first + 1 and _EXPLAINS.match(parts[first + 1])
    rival = first if is_explained else main[-2] if _DIGRESSES.match(parts[last]) else last
    is_working = "=" in parts[rival] and not re.search(r"\bwould\b|\A\(", parts[last])
    return last if is_working or value(rival) in (None, value(last)) else None


def _only_number(sentence: str, question: str) -> Number | None:
    if re.search(r"(?i)\((?:or|maybe|perhaps|possibly)\b[^()]*\d", sentence):
        return None
    if re.search(r"(?i)\d\W*\((?:in )?(?:hundred|thousand|[mb]illion|trillion|dozen)s?\)", sentence):
        return None
    claim = _REASON.split(sentence)[0]
    for shorter in (re.sub(r"\([^()]*\)", "", claim), claim, sentence):
        if _DIGIT.search(shorter):
            break
    said, numbers = numbers_in(shorter)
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
