"""Pairing the items of an expected list with those of an answer, so that as few leaves as possible are in error.

An error is a leaf on either side that has no equal. The gain of a pair is the errors that pairing them saves. Gains
are found for all pairs at once, a field at a time, since a list of 500 objects has 250,000 pairs.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, pairwise
from math import ceil
from typing import Any

import numpy as np
from rapidfuzz import fuzz, process

from flowassay.inputs.drafts import step_into
from flowassay.inputs.fields import Field
from flowassay.inputs.leaves import (
    expected_leaves,
    form_of,
    key_for,
    leaves,
    listed_in,
    shaped,
    statement_of,
    ungraded,
)
from flowassay.inputs.values import label, nearness_for, reader_for

MOST_PAIRS = 16_000_000
# Texts that are this alike are one item that is wrong. Others are an item missed and another invented.
_SAME_ITEM = 80
Pairs = list[tuple[int, int]]


def pair(expected: list[Any], given: list[Any], field: Field) -> Pairs:
    """Give the indexes of the pairs. Items that have nothing in common stay unpaired."""
    if field.positions:
        return [(index, index) for index in range(min(len(expected), len(given)))]
    rows, columns = list(range(len(expected))), list(range(len(given)))
    if (excess := _weight(expected) * _weight(given) / MOST_PAIRS) <= 1:
        return _best(expected, given, rows, columns, field)
    # Too long to weigh every pair. Equal items pair off, and the rest are paired with those that stand or sort near.
    pairs: Pairs = []
    if not field.options.get("ordered"):
        pairs, rows, columns = _equal_pairs(expected, given)
        excess = (
            _weight([expected[row] for row in rows]) * _weight([given[at] for at in columns]) / MOST_PAIRS
        )
    blocks = max(1, min(ceil(excess), len(rows), len(columns)))
    for some, others in zip(np.array_split(rows, blocks), np.array_split(columns, blocks), strict=True):
        pairs += _best(expected, given, some.tolist(), others.tolist(), field)
    return pairs


def _weight(value: Any) -> int:
    """Measure the work of pairing a value's lists. Each list within it takes a pairing of its own."""
    if isinstance(value, list):
        return 3 + len(value) + sum(map(_weight, value))
    return sum(map(_weight, value.values())) if isinstance(value, dict) else 0


def _equal_pairs(expected: list[Any], given: list[Any]) -> tuple[Pairs, list[int], list[int]]:
    """Pair the items that are spelt alike, and give the other indexes of each side, sorted by their spelling."""
    waiting: dict[str, list[int]] = defaultdict(list)
    for column in reversed(range(len(given))):
        waiting[label(given[column])].append(column)
    pairs, rows = [], []
    for text, row in sorted((label(each), row) for row, each in enumerate(expected)):
        if waiting.get(text):
            pairs.append((row, waiting[text].pop()))
        else:
            rows.append(row)
    return pairs, rows, [column for text in sorted(waiting) for column in waiting[text]]


def _best(expected: list[Any], given: list[Any], rows: list[int], columns: list[int], field: Field) -> Pairs:
    if not (rows and columns):
        return []
    expected, given = [expected[row] for row in rows], [given[column] for column in columns]
    if _weight(expected) * _weight(given) > 2 * MOST_PAIRS:
        # A few items hold very long lists, which are paired in their turn.
        return list(zip(rows, columns, strict=False))
    gains = _gains(expected, given, field.item())
    if len(rows) == len(columns) == 1 and gains.any():
        return [(rows[0], columns[0])]
    # Likeness decides only between pairings of equal gain, as all of it together is worth less than one error.
    texts = [[_text(each, field.item()) for each in side] for side in (expected, given)]
    likeness = process.cdist(*texts, scorer=fuzz.ratio, score_cutoff=_SAME_ITEM, dtype=np.uint8)
    chosen = _assigned(gains + likeness / (101.0 * min(gains.shape)), field)
    return [(rows[row], columns[column]) for row, column in chosen]


def _text(value: Any, field: Field) -> str:
    return " ".join(sorted(label(leaf) for leaf, _ in leaves(value, field)))[:64]


def _assigned(gains: np.ndarray, field: Field) -> Pairs:
    """Choose the pairs with the greatest total gain, in a way that keeps the order where that counts."""
    # Imported late: it is slow, and most studies have no lists.
    from scipy.optimize import linear_sum_assignment

    if field.options.get("ordered"):
        return _aligned(gains)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    return [each for each in zip(rows.tolist(), columns.tolist(), strict=True) if gains[each] > 0]


def _aligned(gains: np.ndarray) -> Pairs:
    """Find the best common subsequence, so that one dropped item does not make all later ones wrong."""
    row, column = gains.shape
    best = np.zeros((row + 1, column + 1))
    for index, line in enumerate(gains):
        best[index + 1, 1:] = np.maximum.accumulate(np.maximum(best[index, 1:], best[index, :-1] + line))
    pairs = []
    while row and column:
        if best[row, column] == best[row, column - 1]:
            column -= 1
        elif best[row, column] == best[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    return pairs[::-1]


def _gains(expected: Sequence[Any], given: Sequence[Any], field: Field) -> np.ndarray:
    """Give the gain of each expected value, as a row, with each given value, as a column."""
    gains = np.zeros((len(expected), len(given)), np.int32)
    for form, rows in _groups(form_of(each, field) for each in expected).items():
        if form != "blank":
            values = given if form in ("any_of", "mentions") else [shaped(each, form) for each in given]
            gains[rows] = _GAINS[form]([expected[row] for row in rows], values, field)
    return gains


def _groups(keys: Iterable[Hashable]) -> dict[Any, list[int]]:
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return groups


def _sizes(given: Iterable[Any], field: Field) -> np.ndarray:
    return np.array([sum(1 for _ in leaves(each, field)) for each in given], np.int32)


def _leaf_gains(expected: list[Any], given: Sequence[Any], field: Field) -> np.ndarray:
    gains = np.zeros((len(expected), len(given)), np.int32)
    for read, rows in _groups(reader_for(each, field) for each in expected).items():
        columns = _groups(None if each is None else read(each) for each in given)
        columns.pop(None, None)
        is_near = nearness_for(read, field.options)
        for wanted, places in _groups(read(expected[row]) for row in rows).items():
            readings = [each for each in columns if is_near(wanted, each)] if is_near else [wanted]
            if same := [column for each in readings for column in columns.get(each, ())]:
                gains[np.ix_([rows[place] for place in places], same)] = 2
    return gains


def _mention_gains(expected: list[Any], given: Sequence[Any], field: Field) -> np.ndarray:
    statements = [statement_of(each, field) for each in given]
    stated = [[all(map(each.has, listed_in(facts))) for each in statements] for facts in expected]
    return np.array(stated, np.int32) * (1 + _sizes(given, field))


def _option_gains(expected: list[Any], given: Sequence[Any], field: Field) -> np.ndarray:
    options, spans = _joined([listed_in(each) for each in expected])
    sizes = np.array([len(expected_leaves(each, field)) for each in options], np.int32)
    saved = _gains(options, given, field) - sizes[:, None]
    nothing = np.zeros(len(given), np.int32)
    return np.array(
        [saved[span].max(0) + sizes[span].min() if sizes[span].size else nothing for span in spans]
    )


def _object_gains(expected: list[Any], given: Sequence[Any], field: Field) -> np.ndarray:
    gains = np.zeros((len(expected), len(given)), np.int32)
    free = [ungraded(each, field) for each in expected]
    for name in {name for each in [*expected, *free] for name in each}:
        values = [each.get(key_for(name, each, field)) if each else None for each in given]
        if rows := [row for row, each in enumerate(expected) if name in each]:
            gains[rows] += _gains([expected[row][name] for row in rows], values, field.child(name))
        if rows := [row for row, names in enumerate(free) if name in names]:
            gains[rows] += _sizes(values, field.child(name))
    return gains


def _list_gains(expected: list[Any], given: Sequence[Any], field: Field) -> np.ndarray:
    gains = np.zeros((len(expected), len(given)), np.int32)
    if field.positions:
        for index in range(max(map(len, expected))):
            some, others = ([step_into(each, index) for each in side] for side in (expected, given))
            gains += _gains(some, others, field.item(index))
        return gains
    (items, rows), (given_items, columns) = _joined(expected), _joined(given)
    inner = _gains(items, given_items, field.item())
    owners = np.repeat(np.arange(len(given)), [len(each) for each in given])
    for row, span in enumerate(rows):
        for column in np.unique(owners[inner[span].any(0)]).tolist():
            block = inner[span, columns[column]]
            gains[row, column] = sum(block[each] for each in _assigned(block, field))
    return gains


def _joined(lists: Sequence[list[Any]]) -> tuple[list[Any], list[slice]]:
    """Join lists into one, and give the part of it that each is."""
    ends = accumulate(map(len, lists), initial=0)
    return [item for each in lists for item in each], [slice(*bounds) for bounds in pairwise(ends)]


_GAINS = {
    "leaf": _leaf_gains,
    "mentions": _mention_gains,
    "any_of": _option_gains,
    "object": _object_gains,
    "list": _list_gains,
}
