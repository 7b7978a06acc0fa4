"""A schema for constrained decoding keeps the legal answers legal, and is strict where it can be."""

import jsonschema_rs
import pytest
from pydantic import BaseModel

from flowassay.targets.model.decoding import decoding_schema
from providers.formats import Asked
from providers.rules import openai_schema
from providers.schemas import PYDANTIC, ZOD


class Node(BaseModel):
    name: str
    parent: "Node | None" = None
    children: list["Node"] = []


def record(required=True, **field):
    return {"type": "object", "properties": {"a": field}, "required": ["a"] if required else []}


PLACE = {"city": "Oslo", "site": "https://example.org"}
LEAF = {"name": "x", "parent": None, "children": []}
RECEIPT = {"answer": "a", "currency": "EUR", "payment": {"kind": "cash"}, "shop": None, "day": "2026-01-02"}
SELF = {"allOf": [{"$ref": "#"}], "description": "The next one"}
CASES = {
    "Pydantic": (PYDANTIC, True, RECEIPT | {"position": [1, 2], "tags": [], "copies": 1}),
    "Zod": (
        ZOD,
        True,
        {"answer": "right", "home": PLACE, "work": PLACE, "email": "a@b.no", "span": [1, 2], "note": None},
    ),
    "recursive": (Node.model_json_schema(), True, LEAF | {"children": [LEAF]}),
    "recursive through allOf": (record(type="array", items=SELF), True, {"a": [{"a": []}]}),
    "enum with no type": (record(enum=["x", None]), True, {"a": None}),
    "OpenAPI's nullable": (record(type="string", nullable=True), True, {"a": None}),
    "intersection": (
        {"allOf": [record(type="string"), {"properties": {"b": {"const": 1}}, "required": ["b"]}]},
        True,
        {"a": "", "b": 1},
    ),
    "optional, with no blank": (record(False, type="string"), False, {}),
    "free keys": (record(type="object"), False, {"a": {"any": 1}}),
    "any value": (record(), False, {"a": [1]}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_schema_is_accepted_and_takes_a_legal_answer(name):
    schema, is_strict, answer = CASES[name]
    sent, strict = decoding_schema(schema)
    assert strict == is_strict and list(openai_schema(Asked("", schema=sent, is_strict=strict))) == []
    assert jsonschema_rs.is_valid(sent, answer)
    assert not jsonschema_rs.is_valid(sent, answer | {"more": 1} if strict else [])


@pytest.mark.parametrize("schema", [PYDANTIC, ZOD])
def test_as_they_are_written_these_schemas_are_refused(schema):
    assert list(openai_schema(Asked("", schema=schema, is_strict=True)))
