"""Turning users' data into typed records, with errors that name the key and suggest the right one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import inspect

from flowassay.errors import InputError, quote, suggest

if TYPE_CHECKING:
    from jsonschema import ValidationError

T = TypeVar("T")

TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The shape of something that users write."""


def convert(data: Any, shape: type[T], where: object) -> T:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(data, shape)
    data = _with_switches(data, inspect.type_info(shape))
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        problems = list(dict.fromkeys(_problems(data, shape)))[:10] or [str(error)]
        raise InputError("\n".join(f"{where}: {problem}" for problem in problems)) from None


def _with_switches(data: Any, shape: inspect.Type | None) -> Any:
    """Read yes, no, on and off as true and false, wherever the shape takes those and no text."""
    match shape, data:
        case inspect.BoolType(), str():
            return _SWITCHES.get(data.lower(), data)
        case inspect.UnionType(types=options), _ if inspect.StrType not in map(type, options):
            return reduce(_with_switches, options, data)
        case inspect.StructType(fields=fields), dict():
            shapes = {field.encode_name: field.type for field in fields}
            return {key: _with_switches(value, shapes.get(key)) for key, value in data.items()}
        case inspect.DictType(value_type=inner), dict():
            return {key: _with_switches(value, inner) for key, value in data.items()}
    return data


def key_path(parts: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".")


def expectation(error: "ValidationError") -> str:
    """What a value should have been, for a JSON Schema error about one value."""
    rule, found = error.validator_value, quote(error.instance)
    match error.validator:
        case "type":
            names = [rule] if isinstance(rule, str) else rule
            return f"must be {' or '.join(TYPE_WORDS[name] for name in names)}, not {found}"
        case "minItems" | "minProperties" | "minLength" if rule == 1:
            return "must not be empty"
        case "minItems":
            return f"needs at least {rule} items, not {found}"
        case "maxItems":
            return f"takes at most {rule} items, not {found}"
        case "maxLength" | "minLength":
            bound = "at most" if error.validator == "maxLength" else "at least"
            return f"must have {bound} {rule} characters, and has {len(error.instance)}: {found}"
        case "enum":
            return f"must be one of {quote(rule, 400)}, not {found}"
        case "const":
            return f"must be {quote(rule)}, not {found}"
        case "pattern":
            return f"must match the pattern {rule}, not {found}"
        case "format":
            return f"must be a valid {rule}, not {found}"
        case "exclusiveMaximum":
            return f"must be less than {rule}, not {found}"
        case "minimum":
            return f"must be at least {rule}, not {found}"
        case "exclusiveMinimum":
            return f"must be more than {rule}, not {found}"
        case "maximum":
            return f"must be at most {rule}, not {found}"
    return f"breaks the rule {quote({str(error.validator): rule}, 200)} with {found}"


def _problems(data: Any, shape: type) -> Iterator[str]:
    # Imported late: it takes over a second beside JupyterLab, and valid files never need it.
    from jsonschema import Draft202012Validator

    errors = list(Draft202012Validator(msgspec.json.schema(shape)).iter_errors(data))
    errors.sort(key=lambda error: error.validator != "additionalProperties")
    for error in errors:
        yield from _explain(error)


def _explain(error: "ValidationError") -> Iterator[str]:
    place = key_path(error.absolute_path)
    within = f" in {place}" if place else ""
    if error.validator == "anyOf":
        deeper = [cause for cause in error.context if cause.validator != "type" or cause.relative_path]
        for cause in deeper or error.context[:1]:
            yield from _explain(cause)
    elif error.validator == "additionalProperties":
        known = error.schema.get("properties", {})
        for key in error.instance:
            if key not in known:
                yield f"unknown key {quote(key)}{within}. {suggest(key, known)}"
    elif error.validator == "required":
        for key in error.validator_value:
            if key not in error.instance:
                yield f"the key {quote(key)} is missing{within}."
    elif error.validator == "enum":
        yield f"{place} cannot be {quote(error.instance)}. {suggest(error.instance, map(str, error.validator_value))}"
    else:
        yield f"{place or 'the content'} {expectation(error)}."
