"""Users' schemas mean what their draft says, whichever tool wrote them."""

import json

import pytest

from flowassay.defence.contracts import SchemaContract
from flowassay.errors import InputError
from flowassay.inputs.schemas import read_schema, response_format

DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{n}/schema#"} for n in (4, 7))
TEXT = {"type": "string"}
PETS = {
    "$defs": {
        name: {"properties": {"kind": {"const": name}, need: TEXT, "age": TEXT}, "required": ["kind", need]}
        for name, need in (("cat", "coat"), ("dog", "breed"))
    },
    "oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}],
    "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/$defs/cat", "dog": "#/$defs/dog"}},
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(schema):
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        return read_schema(tmp_path / "schema.json", tmp_path)

    return write_and_read


@pytest.mark.parametrize(
    ("schema", "valid", "invalid", "said"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.995, "must be a multiple of 0.01, not 19.995"),
        (
            {"if": {"required": ["a"]}, "then": False, "message": "No a."},
            {},
            {"a": 1},
            "No a. The answer is not",
        ),
        (
            {"if": {"required": ["a"]}, "else": {"required": ["b"]}},
            {"a": 1},
            {},
            'Unless {"required": ["a"]}: b is',
        ),
        ({"properties": {"then": False}}, {}, {"then": 1}, "then is not allowed; found 1"),
        (DRAFT_7 | {"dependencies": {"a": ["b"]}}, {"b": 1}, {"a": 1}, "b is required"),
        (DRAFT_7 | {"items": [TEXT, {"$ref": "#/items/0"}]}, ["a", "b"], ["a", 1], "[1] must be text"),
        ({"items": [TEXT], "additionalItems": False}, ["a"], ["a", "b"], "takes at most 1 items"),
        (DRAFT_7 | {"format": "uuid"}, "123e4567-e89b-12d3-a456-426614174000", "x", "valid uuid"),
        (DRAFT_4 | {"id": "urn:a", "minimum": 0, "exclusiveMinimum": True}, 1, 0, "more than 0, not 0"),
        (DRAFT_4 | {"format": "date"}, "2026-02-28", "2026-02-30", "valid date"),
        ({"$schema": "urn:our-own", "type": "integer"}, 1, 1.5, "a whole number"),
        ({"pattern": r"^\p{L}+$"}, "Éva", "R2", "must match the pattern"),
        ({"pattern": r"^ORD-\d{6}$"}, "ORD-123456", "ORD-123456\n", "must match the pattern"),
        ({"pattern": r"^(?P<n>a{,2})\Z"}, "aa", "aaa", "must match the pattern"),
        (
            {"patternProperties": {r"^\p{Lu}": {}}, "additionalProperties": False},
            {"É": 1},
            {"é": 1},
            "é is not an",
        ),
        ({"pattern": r"^{(?P<n>\w)(?#twice)\1}$"}, "{aa}", "{ab}", "must match the pattern"),
        ({"unevaluatedProperties": False}, {}, {"a": 1}, "a is not an allowed field"),
        ({"propertyNames": {"maxLength": 1}}, {"a": 1}, {"ab": 1}, '{"propertyNames": {"maxLength": 1}}'),
        (TEXT | {"nullable": True, "enum": ["a"]}, None, "b", "must be one of"),
        ({"$defs": {"a": TEXT}, "$ref": "#/$defs/a", "nullable": True}, None, 1, "must be text"),
        (TEXT | {"nullable": False}, "a", None, "must be text"),
        ({"$defs": {"a": TEXT | {"$anchor": "name"}}, "$ref": "#name"}, "a", 1, "must be text"),
        (PETS, {"kind": "dog", "breed": "pug"}, {"kind": "dog", "coat": "red"}, "breed is required"),
    ],
)
def test_the_draft_decides_and_the_message_says_why(read, schema, valid, invalid, said):
    contract = SchemaContract(read(schema))
    assert contract.of_value(valid) == []
    [finding] = contract.of_value(invalid)
    assert said in finding.message


@pytest.mark.parametrize(
    "own",
    [
        {"evaluation_config": "string_fuzzy"},
        {"x-type": "string", "x-nullable": True},
        {"note": "see page 2", "dtype": "str"},
        {"propertyOrder": 3, "propertyOrdering": ["a"], "enumNames": ["A"], "enumDescriptions": ["a"]},
        {"xml": {"name": "a"}, "externalDocs": {}, "markdownDescription": "a"},
    ],
)
def test_keywords_of_other_tools_are_kept(read, own):
    assert read({"properties": {"a": TEXT | own}})["properties"]["a"] == TEXT | own


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ({"requried": ["a"]}, 'Did you mean "required"'),
        ({"max_length": 3}, 'Did you mean "maxLength"'),
        ({"maxLen": 3}, 'Did you mean "maxLength"'),
        ({"additionalProperty": False}, 'Did you mean "additionalProperties"'),
        ({"tpye": "string"}, 'Did you mean "type"'),
        ({"nulable": True}, 'Did you mean "nullable"'),
        ({"ref": "#/$defs/a"}, r'Did you mean "\$ref"'),
        ({"items": [{"patern": "a"}]}, 'Did you mean "pattern"'),
        ({"type": "strin"}, 'Did you mean "string"'),
        ({"pattern": "("}, "regex"),
        ({"required": True}, "array"),
        ({"$ref": 5}, "string"),
        ({"$ref": "#/nothing"}, "leads nowhere"),
    ],
)
def test_a_slip_is_refused_with_its_place(read, field, said):
    with pytest.raises(InputError, match=rf"schema\.json: .*properties\.a.*{said}"):
        read({"properties": {"a": field}})


def test_a_validator_reads_no_file(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(InputError, match="cannot be used"):
        SchemaContract({"$ref": (tmp_path / "other.json").as_uri()}).of_value(1)


def test_what_is_sent_for_a_released_schema_is_unchanged(read):
    """Stored trials are matched against it, so a change would have users pay for them again."""
    schema = {"unevaluatedProperties": {"type": "object", "not": {"$id": "urn:a"}}} | DRAFT_7
    request, _ = response_format(read(schema))
    assert json.dumps(request["json_schema"]) == json.dumps(
        {"name": "answer", "schema": schema, "strict": True}
    )


@pytest.mark.parametrize(("pattern", "shown"), [(r"^(?<code>\p{Lu}{3})$", "ÉUR"), (r"^\u{1F600}$", "<a>")])
def test_a_repairs_example_survives_patterns_that_python_lacks(read, pattern, shown):
    contract = SchemaContract(read({"properties": {"a": TEXT | {"pattern": pattern}}}))
    assert contract.example("grounded", "paid in ÉUR", None) == {"a": shown}
