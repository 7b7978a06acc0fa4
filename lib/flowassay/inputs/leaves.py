"""The leaves of a value, which are its texts, numbers and yes/no values, and how expected values line up with it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from flowassay.inputs.facts import Statement
from flowassay.inputs.fields import Field
from flowassay.inputs.sheets import cell_text, column_key
from flowassay.inputs.values import is_blank

MATCHERS = ("any_of", "mentions")
Form = Literal["any_of", "mentions", "object", "list", "blank", "leaf"]
_folded = lru_cache(maxsize=2**14)(column_key)


def form_of(expected: Any, field: Field) -> Form:
    """Tell what sort of expectation this is."""
    if isinstance(expected, dict):
        if len(expected) == 1 and (name := next(iter(expected))) in MATCHERS and name not in field.names:
            return "any_of" if name == "any_of" else "mentions"
        return "object"
    return "list" if isinstance(expected, list) else "blank" if is_blank(expected) else "leaf"


def listed_in(matcher: dict[str, Any]) -> list[Any]:
    """Give the options of an `any_of`, or the facts of a `mentions`."""
    [listed] = matcher.values()
    return listed if isinstance(listed, list) else [listed]


def leaves(value: Any, field: Field) -> Iterator[tuple[Any, Field]]:
    """List an answer's leaves, each with its field. Null, empty text, [] and {} have none."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(each, field.child(str(key)))
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from leaves(each, field.item(index))
    elif not is_blank(value):
        yield value, field


def expected_leaves(expected: Any, field: Field) -> list[Field]:
    """List the field of each leaf that an answer must have. An `any_of` needs only its smallest option."""
    match form_of(expected, field):
        case "any_of":
            return min(
                (expected_leaves(each, field) for each in listed_in(expected)), key=len, default=[field]
            )
        case "object":
            return [
                leaf for key, each in expected.items() for leaf in expected_leaves(each, field.child(key))
            ]
        case "list":
            return [
                leaf for at, each in enumerate(expected) for leaf in expected_leaves(each, field.item(at))
            ]
        case "blank":
            return []
    return [field]


def shaped(value: Any, form: Form) -> Any:
    """Give the value in the form that is expected, or None if it has another. A list of one is its item."""
    if form == "list":
        return value if isinstance(value, list) else [] if is_blank(value) else [value]
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if form == "object":
        return value if isinstance(value, dict) else None
    return None if isinstance(value, dict | list) or is_blank(value) else value


def key_for(name: str, given: dict[str, Any], field: Field) -> str:
    """Give the key under which an object has this field, which may differ from its name in case or spacing."""
    if name in given:
        return name
    alike = (key for key in given if key not in field.names and _folded(key) == _folded(name))
    return next(alike, name)


def ungraded(expected: dict[str, Any], field: Field) -> set[str]:
    """Name the fields that an expected object leaves out though the schema demands them. No answer invents those."""
    return field.demanded - expected.keys() if expected else set()


def statement_of(value: Any, field: Field) -> Statement:
    """Read all that a value says, for `mentions`."""
    return Statement(" | ".join(cell_text(leaf) for leaf, _ in leaves(value, field)))
