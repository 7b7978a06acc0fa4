"""What an answer must satisfy: JSON Schema, rules across fields, and the user's own check.

A contract is never given what is expected, so its feedback cannot leak an answer.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol

from msgspec.structs import replace

from flowassay.defence.examples import example_of
from flowassay.errors import quote
from flowassay.inputs import usercode
from flowassay.inputs.fields import Field
from flowassay.inputs.jsontext import JSON_PROBLEMS, Found, find_record
from flowassay.inputs.schemas import Schema
from flowassay.inputs.violations import Validator, Violation, key_path
from flowassay.records import CONTRACT_PARTS, Defence, ExampleStyle, Finding, Rule

MAX_VIOLATIONS = 30

FAULTS = {
    "No JSON": "the answer is prose, broken JSON, cut off, or more than one answer",
    "Wrong shape": "a field is missing, extra, or of the wrong type",
    "Illegal value": "a value is outside its list, pattern, length or range",
    "Broken rule": "the fields are each legal but contradict one another",
}
SYNTAX, SHAPE, VALUE, ACROSS = FAULTS
SCHEMA, ACROSS_FIELDS, CHECK = CONTRACT_PARTS

RULES = {
    **{code: Rule(SYNTAX, SCHEMA, about, adjusts) for code, (about, adjusts) in JSON_PROBLEMS.items()},
    "two-answers": Rule(
        SYNTAX, SCHEMA, "The reply gives different answers, and settles on none.", adjusts=True
    ),
    "key-twice": Rule(SYNTAX, SCHEMA, "An object has one key twice.", adjusts=True),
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
    **dict.fromkeys(("maxLength", "maxItems", "additionalItems", "maxProperties", "uniqueItems"), "too-long"),
    **dict.fromkeys(("minLength", "minItems", "minProperties"), "too-short"),
    **dict.fromkeys(
        ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "out-of-range"
    ),
    **dict.fromkeys(("pattern", "format"), "wrong-format"),
}

Check = Callable[[Any, str], Any]


class Contract(Protocol):
    """What an answer is held to. `asks_again` ends the message of a repair."""

    asks_again: str = "Answer again with the complete JSON and nothing else. You may change any field."

    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]: ...

    def example(self, style: ExampleStyle, request: str, output: str | None) -> Any:
        """An object of the right shape to show in a repair, given the last answer."""


class SchemaContract(Contract):
    """Holds an answer to a schema and, if it meets that, to the user's check.

    Parts that are not `enforced` give warnings.
    """

    def __init__(
        self, schema: Schema, check: Check | None = None, enforced: Collection[str] = CONTRACT_PARTS
    ) -> None:
        self.schema, self.check, self.enforced = schema, check, enforced

        self._names = Field.of(schema).names
        self._validator = Validator(schema)

    def find(self, output: str | None, finish_reason: str | None) -> Found:
        """Find the one record that a reply gives."""
        return find_record(output, self._names, cut_off=finish_reason == "length")

    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]:
        found = self.find(output, finish_reason)
        if found.problem:
            return self._graded([Finding(found.problem, "error", found.detail)])
        return self.of_value(found.value, request)

    def of_value(self, value: Any, request: str = "") -> list[Finding]:
        explained = map(_explain, self._validator.faults(value, MAX_VIOLATIONS))
        findings = list({(each.node, each.message): each for each in explained}.values())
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


def record_contract(defence: Defence, schema: Schema | None = None) -> SchemaContract:
    """Make the contract that a defence enforces. `schema` serves an arm that has none of its own."""
    check = usercode.function(defence.check) if defence.check else None
    return SchemaContract(defence.schema or schema or {}, check, defence.enforced)


def objections(findings: Iterable[Finding]) -> list[Finding]:
    """Give what the user's check said, as errors, whether or not the arm enforced it."""
    return [replace(each, severity="error") for each in findings if each.code == "failed-check"]


def _run_check(check: Check, value: Any, request: str) -> Iterator[Finding]:
    """A check returns nothing or True, or else False, a message, or messages with or without their fields."""
    try:
        result = check(json.loads(json.dumps(value)), request)
        if isinstance(result, str):
            said: list[Any] = [result]
        elif isinstance(result, Iterable):
            said = list(result.items() if isinstance(result, dict) else result)
        else:
            said = ["The check failed."] if result is False else []
    except Exception as error:
        said = [f"The check raised {type(error).__name__}: {error}"]
    for objection in islice(filter(None, said), MAX_VIOLATIONS):
        has_field = isinstance(objection, tuple) and len(objection) == 2
        field, message = objection if has_field else ("", objection)
        yield Finding("failed-check", "error", str(message)[:600], str(field)[:200])


def _explain(violation: Violation) -> Finding:
    """A finding that gives the field, the violated rule and the value found."""
    key, rule = violation.key, violation.rule
    if violation.kind == "missing":
        code, field = "missing-field", key_path([*violation.path, key])
        problem = "is required, and is missing"
    elif violation.kind == "unknown":
        code, field = "extra-field", key_path([*violation.path, key])
        problem = f"is not an allowed field; found {quote(violation.value[key])}"
    else:
        code, field, problem = _code(violation), violation.place, violation.expectation
    message = f"{rule} {field[:200] or 'The answer'} {problem}.".strip()
    return Finding("broken-rule" if rule else code, "error", message[:900], field[:200])


def _code(violation: Violation) -> str:
    keyword, value = violation.keyword, violation.value
    if keyword in ("type", "enum", "const") and (value is None or isinstance(value, list)):
        return "missing-field" if value is None else "array-for-object"
    if keyword in ("enum", "const"):
        allowed = violation.limit if keyword == "enum" else [violation.limit]
        letters = [re.sub(r"[\W_]", "", str(each)).casefold() for each in (value, *allowed)]
        return "misspelt-label" if letters[0] in letters[1:] else "unknown-label"
    return "wrong-type" if keyword == "type" else _CODES.get(keyword, "illegal-value")
