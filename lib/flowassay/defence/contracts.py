"""What an answer must satisfy: JSON Schema, rules across fields, and the user's own check.

A contract is never given what is expected, so its feedback cannot leak an answer.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol

import referencing
from jsonschema import Draft202012Validator, ValidationError, validators
from msgspec.structs import replace

from flowassay.defence.examples import example_of
from flowassay.errors import quote
from flowassay.inputs.jsontext import find_json
from flowassay.inputs.schemas import MESSAGE_KEYS, Schema, fields_of
from flowassay.inputs.validation import expectation, key_path
from flowassay.records import CONTRACT_PARTS, ExampleStyle, Finding, Rule

MAX_VIOLATIONS = 30

FAULTS = {
    "No JSON": "the answer is prose, broken JSON, or cut off",
    "Wrong shape": "a field is missing, extra, or of the wrong type",
    "Illegal value": "a value is outside its list, pattern, length or range",
    "Broken rule": "the fields are each legal but contradict one another",
}
SYNTAX, SHAPE, VALUE, ACROSS = FAULTS
SCHEMA, ACROSS_FIELDS, CHECK = CONTRACT_PARTS

RULES = {
    "no-json": Rule(SYNTAX, SCHEMA, "The answer holds no JSON."),
    "truncated": Rule(SYNTAX, SCHEMA, "The JSON stops before it is closed."),
    "invalid-json": Rule(SYNTAX, SCHEMA, "The JSON does not parse.", adjusts=True),
    "too-large": Rule(SYNTAX, SCHEMA, "The answer is past a limit of size.", adjusts=True),
    "array-for-object": Rule(
        SHAPE, SCHEMA, "There is a list where one object or value belongs.", adjusts=True
    ),
    "wrong-type": Rule(SHAPE, SCHEMA, "A value has the wrong type.", adjusts=True),
    "missing-field": Rule(SHAPE, SCHEMA, "A required field is missing or null."),
    "extra-field": Rule(SHAPE, SCHEMA, "A field is not in the schema.", adjusts=True),
    "misspelt-label": Rule(VALUE, SCHEMA, "A label is right but for letter case or spacing.", adjusts=True),
    "unknown-label": Rule(VALUE, SCHEMA, "A label is not among those allowed."),
    "too-long": Rule(VALUE, SCHEMA, "A text or list is too long.", adjusts=True),
    "too-short": Rule(VALUE, SCHEMA, "A text or list is too short."),
    "out-of-range": Rule(VALUE, SCHEMA, "A number is out of range.", adjusts=True),
    "wrong-format": Rule(VALUE, SCHEMA, "A text does not have the required pattern or format.", adjusts=True),
    "illegal-value": Rule(VALUE, SCHEMA, "A value breaks another part of the schema."),
    "broken-rule": Rule(ACROSS, ACROSS_FIELDS, "An if/then rule across fields is broken."),
    "failed-check": Rule(ACROSS, CHECK, "The study's own Python check objects."),
}
_CODES = {
    **dict.fromkeys(("maxLength", "maxItems", "maxProperties", "uniqueItems"), "too-long"),
    **dict.fromkeys(("minLength", "minItems", "minProperties"), "too-short"),
    **dict.fromkeys(
        ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "out-of-range"
    ),
    **dict.fromkeys(("pattern", "format"), "wrong-format"),
}

Check = Callable[[Any, str], Any]


class Contract(Protocol):
    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]: ...

    def example(self, style: ExampleStyle, request: str, output: str | None) -> Any:
        """An object of the right shape to show in a repair, given the last answer."""


def _with_rule(validator: Any, condition: Any, instance: Any, schema: Schema) -> Iterator[ValidationError]:
    """The `if` keyword, with each error carrying the rule's readable message."""
    for error in Draft202012Validator.VALIDATORS["if"](validator, condition, instance, schema):
        holders = [schema.get(error.relative_schema_path[0]), schema]
        texts = (each.get(key) for key in MESSAGE_KEYS for each in holders if isinstance(each, dict))
        if not hasattr(error, "rule"):
            error.rule = next(
                (text for text in texts if isinstance(text, str)), f"When {quote(condition, 200)}:"
            )
        yield error


_Validator = validators.extend(Draft202012Validator, {"if": _with_rule})


class SchemaContract:
    """Parts that are not `enforced` give warnings. The check runs only on answers that meet the schema."""

    def __init__(
        self, schema: Schema, check: Check | None = None, enforced: Collection[str] = CONTRACT_PARTS
    ) -> None:
        self.schema, self.check, self.enforced = schema, check, enforced
        self.key = next(iter(schema.get("required") or fields_of(schema, schema)), "")
        # An empty registry keeps $ref from fetching anything.
        self.validator = _Validator(
            schema, registry=referencing.Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER
        )

    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]:
        found = find_json(output, self.key, cut_off=finish_reason == "length")
        if found.problem:
            return self._graded([Finding(found.problem, "error", found.detail)])
        return self.of_value(found.value, request)

    def of_value(self, value: Any, request: str = "") -> list[Finding]:
        errors = islice(self.validator.iter_errors(value), MAX_VIOLATIONS)
        findings = list(
            {(each.node, each.message): each for error in errors for each in _explain(error)}.values()
        )
        if self.check and all(RULES[each.code].layer != SCHEMA for each in findings):
            findings += _run_check(self.check, value, request)
        return self._graded(findings)

    def _graded(self, findings: list[Finding]) -> list[Finding]:
        return [
            each if RULES[each.code].layer in self.enforced else replace(each, severity="warning")
            for each in findings
        ]

    def example(self, style: ExampleStyle, request: str, output: str | None) -> Any:
        return example_of(self.schema, request if style == "grounded" else None)


def objections(findings: Iterable[Finding]) -> list[Finding]:
    """What the user's check said, as errors, whether or not the arm enforced it."""
    return [replace(each, severity="error") for each in findings if each.code == "failed-check"]


def _run_check(check: Check, value: Any, request: str) -> Iterator[Finding]:
    """A check returns nothing or True, or else False, a message, or messages with or without their fields."""
    try:
        result = check(json.loads(json.dumps(value)), request)
        result = (
            [result]
            if isinstance(result, str)
            else list(result.items())
            if isinstance(result, dict)
            else result
        )
        said = list(result) if isinstance(result, Iterable) else ["The check failed."] * (result is False)
    except Exception as error:
        said = [f"The check raised {type(error).__name__}: {error}"]
    for objection in islice(filter(None, said), MAX_VIOLATIONS):
        field, message = (
            objection if isinstance(objection, tuple) and len(objection) == 2 else ("", objection)
        )
        yield Finding("failed-check", "error", str(message)[:600], str(field)[:200])


def _explain(error: ValidationError, rule: str = "") -> Iterator[Finding]:
    """Findings that each give the field, the violated rule and the value found."""
    rule = getattr(error, "rule", rule)
    path = list(error.absolute_path)

    def finding(code: str, steps: list[Any], problem: str) -> Finding:
        field = key_path(steps)[:200]
        message = f"{rule} {field or 'The answer'} {problem}.".strip()
        return Finding("broken-rule" if rule else code, "error", message[:900], field)

    if error.validator == "required":
        for key in error.validator_value:
            if key not in error.instance:
                yield finding("missing-field", [*path, key], "is required, and is missing")
    elif error.validator == "additionalProperties":
        known, patterns = error.schema.get("properties", {}), error.schema.get("patternProperties", {})
        extra = (
            key for key in error.instance if key not in known and not any(re.search(p, key) for p in patterns)
        )
        for key in islice(extra, MAX_VIOLATIONS):
            yield finding(
                "extra-field", [*path, key], f"is not an allowed field; found {quote(error.instance[key])}"
            )
    elif error.validator in ("anyOf", "oneOf") and error.context:
        mistyped = {
            e.relative_schema_path[0] for e in error.context if e.validator == "type" and not e.relative_path
        }
        options = [e.relative_schema_path[0] for e in error.context]
        nearest = min(options, key=lambda option: (option in mistyped, options.count(option)))
        for cause in error.context:
            if cause.relative_schema_path[0] == nearest:
                yield from _explain(cause, rule)
    else:
        yield finding(_code(error), path, expectation(error))


def _code(error: ValidationError) -> str:
    value = error.instance
    if error.validator in ("type", "enum", "const") and (value is None or isinstance(value, list)):
        return "missing-field" if value is None else "array-for-object"
    if error.validator in ("enum", "const"):
        allowed = error.validator_value if error.validator == "enum" else [error.validator_value]
        letters = [re.sub(r"[\W_]", "", str(each)).casefold() for each in (value, *allowed)]
        return "misspelt-label" if letters[0] in letters[1:] else "unknown-label"
    return "wrong-type" if error.validator == "type" else _CODES.get(str(error.validator), "illegal-value")
