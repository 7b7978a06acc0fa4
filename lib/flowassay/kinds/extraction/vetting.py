"""Holding a case's expected values to the schema, so that no call is paid for a case that no answer can pass."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.drafts import Schema, subschemas
from flowassay.inputs.fields import Field
from flowassay.inputs.leaves import form_of, listed_in
from flowassay.inputs.values import label
from flowassay.inputs.violations import Validator, Violation

# Expected values are a part of a record, so what the schema asks of a whole one is left out.
_OF_WHOLE_RECORDS = (
    *("required", "minProperties", "dependentRequired", "dependentSchemas", "dependencies"),
    *("if", "not", "contains", "uniqueItems", "unevaluatedProperties"),
)


class Vetting:
    """Checks expected values, which are given by the paths of these `fields` of a `record`."""

    def __init__(self, record: Field, fields: Mapping[str, Field]) -> None:
        self.record, self.fields = record, fields

    @cached_property
    def _validator(self) -> Validator:
        return Validator(_for_parts(self.record.root))

    def check(self, expected: Mapping[str, Any], where: str) -> None:
        """Raise InputError for a value that the schema does not allow. An empty one is allowed anywhere."""
        for path, value in expected.items():
            field = self.fields.get(path) or self.record.child(path)
            for instance in _instances(value, field):
                for name in reversed(field.keys):
                    instance = {name: instance}
                for fault in self._validator.faults(instance, most=1000):
                    if not _is_harmless(fault, field):
                        raise InputError(f"{where}: {_problem(fault)}".strip())

    def allows(self, value: Any, field: Field) -> bool:
        """Tell whether the field can have this value. What is within a list is left for `check`."""
        if field.path not in self.fields or "array" in self.fields[field.path].types:
            return True
        try:
            self.check({field.path: value}, "")
        except InputError:
            return False
        return True

    def doubts(self, expected: Mapping[str, Any]) -> list[str]:
        """List what can be graded, but is unlikely to be meant."""
        doubts = list(_doubts({path: expected[path] for path in expected if "." not in path}, self.record))
        for path in expected.keys() & self.fields.keys():
            doubts += _doubts(expected[path], self.fields[path]) if "." in path else []
        return sorted(set(doubts))


def _for_parts(schema: Schema) -> Schema:
    # A part of a record can fit several options, so each oneOf becomes an anyOf, in the $refs too.
    schema = json.loads(json.dumps(schema).replace("/oneOf/", "/anyOf/"))
    for _, part in list(subschemas(schema, rare=True)):
        for keyword in _OF_WHOLE_RECORDS:
            part.pop(keyword, None)
        if "oneOf" in part:
            part.setdefault("anyOf", part.pop("oneOf"))
        # A time of day is compared whether or not it has the offset that the format asks for.
        if part.get("format") == "time":
            del part["format"]
    return schema


def _instances(expected: Any, field: Field) -> list[Any]:
    """Give plain values that between them have every option of every `any_of`."""
    match form_of(expected, field):
        case "any_of":
            return [instance for option in listed_in(expected) for instance in _instances(option, field)]
        case "mentions":
            return [None]
        case "object":
            parts = {name: _instances(each, field.child(name)) for name, each in expected.items()}
            turns = range(max(map(len, parts.values()), default=1))
            picks = ({name: each[turn % len(each)] for name, each in parts.items()} for turn in turns)
            return [{name: each for name, each in pick.items() if each is not None} for pick in picks]
        case "list":
            items = [_instances(each, field.item(index)) for index, each in enumerate(expected)]
            turns = range(max(map(len, items), default=1))
            return [[each[turn % len(each)] for each in items] for turn in turns]
    return [expected]


def _is_harmless(fault: Violation, field: Field) -> bool:
    """Whether an answer that meets the schema can still be right."""
    if fault.value in (None, [], {}):
        return True
    for step in fault.path[len(field.keys) :]:
        field = field.item(step) if isinstance(step, int) else field.child(step)
    if isinstance(fault.value, str) and field.options.get("fuzzy"):
        return fault.keyword in ("pattern", "minLength", "maxLength")
    if fault.keyword == "multipleOf":
        return bool(field.options.keys() & {"within", "relative"})
    if fault.keyword == "pattern" and not field.options.get("case_sensitive"):
        pattern, plain = Validator({"pattern": fault.limit}), label(fault.value)
        spellings = [
            case(each) for each in (fault.value.strip(), plain) for case in (str.upper, str.lower, str.title)
        ]
        return any(not pattern.faults(each) for each in spellings)
    return False


def _problem(fault: Violation) -> str:
    if fault.kind == "unknown":
        within = f" in {fault.place}" if fault.place else ""
        return f"the schema has no field {quote(fault.key)} to expect{within}. {fault.fix}"
    if fault.kind == "enum":
        return f"the schema does not allow {quote(fault.value)} for {fault.place}. {fault.fix}"
    return f"the expected {fault.place} {fault.expectation}."


def _doubts(expected: Any, field: Field) -> Iterator[str]:
    form = form_of(expected, field)
    for index, each in enumerate(expected if form == "list" else ()):
        yield from _doubts(each, field.item(index))
    for name, each in expected.items() if form == "object" else ():
        child = field.child(name)
        if each is None and name in field.demanded:
            yield f"It expects no {child.path}, but the schema demands one, so an answer is unlikely to be usable."
        elif field.names and name not in field.names and not child.parts:
            yield f"It expects {child.path}, which the schema does not name, so a model is unlikely to give it."
        else:
            yield from _doubts(each, child)
