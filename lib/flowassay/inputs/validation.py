"""Turning users' data into typed records, with errors that name the key and suggest the right one."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from flowassay.errors import InputError, quote
from flowassay.inputs.violations import Validator

T = TypeVar("T")

_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The shape of something that users write."""


def convert(data: Any, shape: type[T], where: object) -> T:
    """Give `data` as a `shape`, or raise InputError with its problems, each after `where`."""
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


def _problems(data: Any, shape: type) -> Iterator[str]:
    faults = Validator(msgspec.json.schema(shape), check_formats=False).faults(data)
    for each in sorted(faults, key=lambda each: each.kind != "unknown"):
        within = f" in {each.place}" if each.place else ""
        if each.kind == "unknown":
            yield f"unknown key {quote(each.key)}{within}. {each.fix}"
        elif each.kind == "missing":
            yield f"the key {quote(each.key)} is missing{within}."
        elif each.kind == "enum":
            yield f"{each.place} cannot be {quote(each.value)}. {each.fix}"
        else:
            yield f"{each.place or 'the content'} {each.expectation}."
