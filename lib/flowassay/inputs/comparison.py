"""Comparing a value with the expected one, leaf by leaf, by the same rule at every depth."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from flowassay.inputs.drafts import Schema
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
from flowassay.inputs.sheets import column_key
from flowassay.inputs.values import is_same

Outcome = Literal["right", "wrong", "missed", "invented"]


@dataclass(frozen=True)
class Mismatch:
    """A part that differs. A list's index in `place` is the answer's, or the expected one if the item is missed."""

    outcome: Outcome
    place: str
    expected: Any
    given: Any
    is_ordered: bool = False


class Comparison:
    """Holds the `mismatches`, and the `counts` of leaves by their field's path and their outcome."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, Outcome]] = Counter()
        self.mismatches: list[Mismatch] = []

    def totals(self, path: str = "") -> Counter[Outcome]:
        """Count the leaves by outcome: all of them, or those of one field."""
        totals: Counter[Outcome] = Counter()
        for (own, outcome), count in self.counts.items():
            if not path or own == path or own.startswith(f"{path}."):
                totals[outcome] += count
        return totals

    def add(self, expected: Any, given: Any, field: Field, place: str) -> None:
        """Compare one more part."""
        form = form_of(expected, field)
        if field.default is not None:
            # A field that is left out has its default, which strict decoding makes a model spell out.
            if (
                form == "blank"
                and not isinstance(given, dict | list)
                and is_same(field.default, given, field)
            ):
                return
            if form == "leaf" and given is None and is_same(field.default, expected, field):
                given = expected
        if form == "any_of":
            self._add_best(expected, given, field, place)
        elif form == "mentions" and any(leaves(given, field)):
            is_stated = all(map(statement_of(given, field).has, listed_in(expected)))
            self._add_leaf(is_stated, expected, given, field, place)
        elif form in ("blank", "mentions") or (value := shaped(given, form)) in (None, []):
            self._add_unpaired(expected, given, field, place)
        elif form == "object":
            self._add_object(expected, value, field, place)
        elif form == "list":
            self._add_list(expected, value, field, place)
        else:
            self._add_leaf(is_same(expected, value, field), expected, value, field, place)

    def _add_leaf(self, is_right: bool, expected: Any, given: Any, field: Field, place: str) -> None:
        self.counts[field.path, "right" if is_right else "wrong"] += 1
        if not is_right:
            self.mismatches.append(Mismatch("wrong", place, expected, given))

    def _add_unpaired(
        self, expected: Any, given: Any, field: Field, place: str, ordered: bool = False
    ) -> None:
        missed, invented = expected_leaves(expected, field), [each for _, each in leaves(given, field)]
        self.counts.update((each.path, "missed") for each in missed)
        self.counts.update((each.path, "invented") for each in invented)
        if missed or invented:
            outcome: Outcome = "wrong" if missed and invented else "missed" if missed else "invented"
            self.mismatches.append(Mismatch(outcome, place, expected, given, ordered))

    def _add_best(self, expected: Any, given: Any, field: Field, place: str) -> None:
        options = [compare(option, given, field, place) for option in listed_in(expected)]
        if not options:
            return self._add_unpaired(expected, given, field, place)
        best = min(options, key=Comparison._rank)
        self.counts += best.counts
        # A single value that is wrong is shown beside all that it could have been.
        self.mismatches += [
            Mismatch(each.outcome, place, expected, given) if each.place == place else each
            for each in best.mismatches
        ]

    def _rank(self) -> tuple[int, int]:
        totals = self.totals()
        return 2 * totals["wrong"] + totals["missed"] + totals["invented"], -totals["right"]

    def _add_object(self, expected: dict[str, Any], given: dict[str, Any], field: Field, place: str) -> None:
        rest, prefix = dict(given), f"{place}." if place else ""
        for name, each in expected.items():
            self.add(each, rest.pop(key_for(name, rest, field), None), field.child(name), prefix + name)
        for name in ungraded(expected, field):
            rest.pop(key_for(name, rest, field), None)
        for key, each in rest.items():
            self.add(None, each, field.child(str(key)), f"{prefix}{key}")

    def _add_list(self, expected: list[Any], given: list[Any], field: Field, place: str) -> None:
        # Imported late, as NumPy would slow the start of every command.
        from flowassay.inputs.pairing import pair

        partners, is_ordered = dict(pair(expected, given, field)), bool(field.options.get("ordered"))
        for row, each in enumerate(expected):
            if (column := partners.get(row)) is None:
                self._add_unpaired(each, None, field.item(row), f"{place}[{row}]", is_ordered)
            else:
                self.add(each, given[column], field.item(row), f"{place}[{column}]")
        for column in sorted(set(range(len(given))) - set(partners.values())):
            self._add_unpaired(None, given[column], field.item(column), f"{place}[{column}]", is_ordered)


def compare(expected: Any, given: Any, field: Field, place: str | None = None) -> Comparison:
    """Compare the value of one field with the expected one."""
    comparison = Comparison()
    comparison.add(expected, given, field, field.path if place is None else place)
    return comparison


def matches(expected: Any, value: Any, schema: Schema | None = None) -> bool:
    """Tell whether a value is as expected, whatever its form: "Refund" matches "refund", and "12" matches 12.

    As with a case's record, only the fields that an outermost object lists are compared.
    """
    field = Field.of(schema)
    form = form_of(expected, field)
    if form == "any_of":
        return any(matches(option, value, schema) for option in listed_in(expected))
    if form == "object" and isinstance(value, dict):
        compared = (
            compare(each, value_at(value, name), field.child(name)) for name, each in expected.items()
        )
        return not any(each.mismatches for each in compared)
    return not compare(expected, value, field).mismatches


def value_at(answer: Any, path: str) -> Any:
    """Find the value at a dotted path. A list of records stands for one, as far as they agree."""
    if isinstance(answer, list):
        values = [value_at(item, path) for item in answer]
        return values[0] if values and all(value == values[0] for value in values) else values
    if not isinstance(answer, dict):
        return None
    by_key = {column_key(key): value for key, value in answer.items()}
    if column_key(path) in by_key:
        return answer.get(path, by_key[column_key(path)])
    for dot in (index for index, letter in enumerate(path) if letter == "."):
        if column_key(path[:dot]) in by_key:
            return value_at(value_at(answer, path[:dot]), path[dot + 1 :])
    return None
