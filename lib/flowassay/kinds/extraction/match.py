"""The study's `match` key: how closely each field must agree with its expected value."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.drafts import Schema
from flowassay.inputs.fields import Field
from flowassay.inputs.validation import Strict, convert


class Options(Strict, frozen=True, kw_only=True):
    within: Annotated[float, Meta(ge=0, le=1e300)] | UnsetType = UNSET
    relative: Annotated[float, Meta(ge=0, lt=1)] | UnsetType = UNSET
    fuzzy: Annotated[float, Meta(gt=0, le=1)] | bool | UnsetType = UNSET
    case_sensitive: bool | UnsetType = UNSET
    ordered: bool | UnsetType = UNSET


_NUMBERS, _TEXT = ({"number", "integer"}, "number"), ({"string"}, "text")
_APPLIES_TO = {
    "within": _NUMBERS,
    "relative": _NUMBERS,
    "fuzzy": _TEXT,
    "case_sensitive": _TEXT,
    "ordered": ({"array"}, "list"),
}


def read_match(written: Mapping[str, Any], schema: Schema, where: str) -> dict[str, dict[str, Any]]:
    """Check each field's options, and give them by the field's dotted path."""
    fields = list(Field.of(schema).descendants())
    match = {}
    for name, value in written.items():
        path = name.replace("[]", "")
        known = dict.fromkeys(field.path for field in fields)
        refuse_unknown(path, known, f"{where} names {quote(name)}, which is no field.")
        options = msgspec.to_builtins(
            convert(_spelt_out(value, f"{where}.{name}"), Options, f"{where}.{name}")
        )
        for option in options:
            types, word = _APPLIES_TO[option]
            reached = [
                field
                for field in fields
                if field.path == path or (option != "ordered" and field.path.startswith(f"{path}."))
            ]
            if not any(_may_hold(field, types) for field in reached):
                raise InputError(f"{where}.{name}: {option} is for a {word}, and the schema has none there.")
        match[path] = options
    return match


def _may_hold(field: Field, types: set[str]) -> bool:
    is_open = not field.types or ("object" in field.types and not field.names)
    has_any_items = "array" in field.types and not field.item().parts and not field.positions
    return is_open or has_any_items or bool(field.types & types)


def _spelt_out(value: Any, where: str) -> dict[str, Any]:
    """Give `fuzzy`, or `[ordered, {within: 1}]`, as one object of options."""
    if isinstance(value, list):
        return {name: setting for each in value for name, setting in _spelt_out(each, where).items()}
    if isinstance(value, dict):
        return value
    if value in ("within", "relative") or isinstance(value, int | float):
        raise InputError(f"{where}: write a tolerance as {{within: 0.01}} or {{relative: 0.01}}.")
    refuse_unknown(value, _APPLIES_TO, f"{where} cannot be {quote(value)}.")
    return {value: True}
