"""A value's faults against a JSON Schema, one by one, so that a message can name each."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from jsonschema_rs import ValidationError

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.drafts import MAPS, Place, Schema, compiled, referenced, step_into
from flowassay.inputs.jsontext import well_formed

MESSAGE_KEYS = ("message", "errorMessage", "description", "$comment", "title")
_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_DEMANDS = {
    "minItems": "needs at least {} items",
    "maxItems": "takes at most {} items",
    "pattern": "must match the pattern {}",
    "format": "must be a valid {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
}


def key_path(parts: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".")


@dataclass(frozen=True)
class Violation:
    """One fault: a `key` that an object is missing or may not have, a value outside its enum, or another.

    The `value` at `path` breaks the `keyword` of `schema`. `rule` words the if/then rule that this is part of.
    """

    kind: Literal["missing", "unknown", "enum", "other"]
    path: Place
    value: Any
    keyword: str
    schema: Schema
    rule: str = ""
    key: str = ""

    @property
    def place(self) -> str:
        return key_path(self.path)

    @property
    def limit(self) -> Any:
        """What the schema gives for the keyword."""
        return self.schema.get(self.keyword)

    @property
    def fix(self) -> str:
        """A sentence with the nearest known name, for an unknown key or a value outside its enum."""
        if self.kind == "enum":
            return suggest(self.value, map(str, self.limit))
        return suggest(self.key, self.schema.get("properties", {}))

    @property
    def expectation(self) -> str:
        """What the value should have been, as the end of a sentence about it."""
        keyword, limit, found = self.keyword, self.limit, quote(self.value)
        match keyword:
            case "type":
                names = [limit] if isinstance(limit, str) else limit
                return f"must be {' or '.join(_TYPE_WORDS[name] for name in names)}, not {found}"
            case "minItems" | "minProperties" | "minLength" if limit == 1:
                return "must not be empty"
            case "maxLength" | "minLength":
                bound = "at most" if keyword == "maxLength" else "at least"
                return f"must have {bound} {limit} characters, and has {len(self.value)}: {found}"
            case "enum":
                return f"must be one of {quote(limit, 400)}, not {found}"
            case "const":
                return f"must be {quote(limit)}, not {found}"
            case "falseSchema":
                return f"is not allowed; found {found}"
            case "additionalItems":
                return f"takes at most {len(self.schema['items'])} items, not {found}"
            case "exclusiveMinimum" | "exclusiveMaximum" if limit is True:  # As draft 4 writes it.
                limit = self.schema[keyword.removeprefix("exclusive").lower()]
        if keyword in _DEMANDS:
            return f"{_DEMANDS[keyword].format(limit)}, not {found}"
        return f"breaks the rule {quote({keyword: limit}, 200)} with {found}"


class Validator:
    """Finds the faults of values against one schema."""

    def __init__(self, schema: Schema, check_formats: bool = True) -> None:
        self.schema, self._check_formats = schema, check_formats

    @cached_property
    def _compiled(self) -> Any:
        try:
            return compiled(self.schema, self._check_formats)
        except ValueError as error:
            raise InputError(f"The schema cannot be used: {malformation(error)}") from None

    def faults(self, value: Any, most: int = 50) -> list[Violation]:
        """List some of the value's faults, in the order in which the value has them, an object's own last."""
        try:
            if self._compiled.is_valid(value):  # Much quicker than looking for errors.
                return []
            errors = list(islice(self._compiled.iter_errors(value), most))
        except ValueError:
            # YAML and Python have values that JSON lacks, such as dates and sets.
            errors = list(islice(self._compiled.iter_errors(_as_json(value)), most))
        faults = islice(self._split(errors), most)
        return sorted(faults, key=lambda fault: _position(fault.path, value))

    def _split(self, errors: Iterable[ValidationError]) -> Iterator[Violation]:
        """Split errors into single faults. Of several options, only the nearest one's are given."""
        for error in errors:
            keyword, details = error.kind.name, error.kind.as_dict()
            if (options := details.get("context")) and all(options):
                yield from self._split(min(options, key=lambda option: _distance(option, error)))
                continue
            schema, rule = self._origin(error)
            fault = Violation("other", tuple(error.instance_path), error.instance, keyword, schema, rule)
            if keyword == "required":
                yield replace(fault, kind="missing", key=details["property"])
            elif keyword in ("additionalProperties", "unevaluatedProperties"):
                yield from (replace(fault, kind="unknown", key=key) for key in details["unexpected"])
            else:
                yield replace(fault, kind="enum") if keyword == "enum" else fault

    def _origin(self, error: ValidationError) -> tuple[Schema, str]:
        """Find the part of the schema that has the error's keyword, and the innermost rule on the way there."""
        holder, rule = self.schema, ""
        part: Any = self.schema
        is_schema = True
        for step in error.evaluation_path:
            if not (is_schema and isinstance(part, dict)):
                part, is_schema = step_into(part, step), True
                continue
            holder, part = part, part.get(step)
            is_schema = step not in (*MAPS, "dependencies")
            if step == error.kind.name == "propertyNames":
                break
            if step in ("$ref", "$dynamicRef", "$recursiveRef") and isinstance(part, str):
                part = referenced(part, self.schema)
            elif step in ("then", "else"):
                rule = _rule_text(holder, str(step))
        return holder, rule


def malformation(error: ValueError, within: Iterable[str] = ()) -> str:
    """Word the error that `compiled` raised, with its place in a schema that stands under the keys `within`."""
    if not isinstance(error, ValidationError):
        return f"{error}. Put quotes around it."
    place = key_path([*within, *error.instance_path])
    while (options := error.kind.as_dict().get("context")) and all(options):
        error = min(options, key=len)[0]
    problem = error.message[:200]
    if error.kind.name == "enum":
        options = map(str, error.kind.as_dict()["options"])
        problem = f"it cannot be {quote(error.instance)}. {suggest(error.instance, options)}"
    problem = problem if problem.endswith((".", "?")) else f"{problem}."
    return f"at {place}: {problem}" if place else problem


def _rule_text(schema: Schema, branch: str) -> str:
    holders = [each for each in (schema[branch], schema) if isinstance(each, dict)]
    texts = (each.get(key) for key in MESSAGE_KEYS for each in holders)
    fallback = f"{'When' if branch == 'then' else 'Unless'} {quote(schema.get('if'), 200)}:"
    return next((text for text in texts if isinstance(text, str)), fallback)


def _distance(errors: list[ValidationError], parent: ValidationError) -> tuple[bool, bool, int]:
    """Rank an option of a union: one of another type is farthest, then one with another tag."""
    depth = len(parent.instance_path)
    mistyped = any(each.kind.name == "type" and len(each.instance_path) == depth for each in errors)
    mistagged = any(each.kind.name == "const" and len(each.instance_path) == depth + 1 for each in errors)
    return mistyped, mistagged, len(errors)


def _position(path: Place, value: Any) -> list[int]:
    position = []
    for step in path:
        keys = list(value) if isinstance(value, dict) else []
        position.append(step if isinstance(step, int) else keys.index(step) if step in keys else 0)
        value = step_into(value, step)
    return [*position, sys.maxsize]


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {_as_json(str(key)): _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return value if isinstance(value, int | float | None) else well_formed(str(value))
