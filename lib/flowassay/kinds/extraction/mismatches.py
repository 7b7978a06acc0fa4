"""What a comparison with the expected values gives: partial credit, and a finding for each part that differs."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from rapidfuzz.distance import Prefix

from flowassay.errors import quote
from flowassay.inputs.comparison import Comparison, Mismatch, Outcome
from flowassay.inputs.values import label
from flowassay.records import Finding, Metric, Rule

MOST_OF_EACH = 20
_SHOWN, _LEAD = 80, 25

LAYER = "expected values"
FAULTS = {
    "Wrong value": "a well-formed field does not hold the expected value",
    "Missed value": "an expected value or item is not in the answer",
    "Invented value": "the answer has a value or item where none is expected",
}
RULES = {
    "wrong-value": Rule("Wrong value", LAYER, "A field is not what was expected."),
    "missed-value": Rule("Missed value", LAYER, "An expected value is absent, null or empty."),
    "invented-value": Rule("Invented value", LAYER, "A graded field, object or list has a value too many."),
}
_ERRORS: dict[Outcome, str] = {
    "missed": "expected values that the answer lacks",
    "invented": "values given where none is expected",
    "wrong": "values that differ from the expected ones",
}
METRICS = (
    Metric("f1", "partial credit, from the values that are right, wrong, missed and invented"),
    Metric("precision", "the share of the given values that are right", group="credit"),
    Metric("recall", "the share of the expected values that are given", group="credit"),
    *(
        Metric(f"values_{outcome}", about, maximum=None, higher_is_better=False, group="credit")
        for outcome, about in _ERRORS.items()
    ),
)


def overall(comparisons: Collection[Comparison], is_readable: bool) -> dict[str, float]:
    """Give the partial credit of a whole answer, and its counts of errors."""
    totals = sum((each.totals() for each in comparisons), Counter[Outcome]())
    return _credit(totals, is_readable) | {f"values_{outcome}": float(totals[outcome]) for outcome in _ERRORS}


def by_field(comparison: Comparison, paths: Iterable[str], is_readable: bool) -> dict[str, float]:
    """Give the partial credit of each of these fields, as in `f1.items.price`."""
    return {
        f"{name}.{path}": value
        for path in paths
        for name, value in _credit(comparison.totals(path), is_readable).items()
    }


def _credit(totals: Counter[Outcome], is_readable: bool) -> dict[str, float]:
    if not is_readable:
        return {"f1": 0.0, "precision": 0.0, "recall": 0.0}
    right = totals["right"]
    given, expected = (right + totals["wrong"] + totals[each] for each in ("invented", "missed"))
    return {
        "f1": 2 * right / (given + expected) if given + expected else 1.0,
        # Saying nothing is precise only where nothing is expected.
        "precision": right / given if given else float(not expected),
        "recall": right / expected if expected else 1.0,
    }


def findings(comparisons: Iterable[Comparison]) -> list[Finding]:
    """Give a finding for each mismatch, up to a limit for each outcome, and then one that counts the rest."""
    mismatches = [each for comparison in comparisons for each in comparison.mismatches]
    found, seen = [], Counter[Outcome]()
    for each in mismatches:
        seen[each.outcome] += 1
        if seen[each.outcome] <= MOST_OF_EACH:
            found.append(Finding(f"{each.outcome}-value", "error", _message(each), each.place[:200]))
    for outcome, count in seen.items():
        if count > MOST_OF_EACH:
            found.append(
                Finding(f"{outcome}-value", "error", f"… and {count - MOST_OF_EACH:,} more {outcome}.")
            )
    return found


def _message(mismatch: Mismatch) -> str:
    place, order = mismatch.place[:200], " The order counts." if mismatch.is_ordered else ""
    if mismatch.outcome == "missed":
        return f"{place} is missed; expected {quote(mismatch.expected, 200)}.{order}"
    if mismatch.outcome == "invented":
        return f"{place} is {quote(mismatch.given, 200)}, which is not expected.{order}"
    given, expected = _from_difference(mismatch.given, mismatch.expected)
    return f"{place} is {given}; expected {expected}."


def _from_difference(given: Any, expected: Any) -> list[str]:
    """Quote two values. Long texts start shortly before the first word in which they really differ."""
    if not (isinstance(given, str) and isinstance(expected, str)):
        return [quote(given, 200), quote(expected, 200)]
    if max(len(given), len(expected)) <= _SHOWN:
        return [json.dumps(each, ensure_ascii=False) for each in (given, expected)]
    # Where nothing but case differs, case is what was asked for.
    spell = str if label(given) == label(expected) else label
    sides = given.split(), expected.split()
    same_words = Prefix.similarity(*(list(map(spell, words)) for words in sides))
    same_letters = Prefix.similarity(*(spell("".join(words[same_words : same_words + 1])) for words in sides))
    starts = [max(0, len(" ".join(words[:same_words])) + same_letters - _LEAD) for words in sides]
    return [_excerpt(" ".join(words), start) for words, start in zip(sides, starts, strict=True)]


def _excerpt(text: str, start: int) -> str:
    before, after = "…" if start else "", "…" if len(text) > start + _SHOWN else ""
    return json.dumps(before + text[start : start + _SHOWN] + after, ensure_ascii=False)
