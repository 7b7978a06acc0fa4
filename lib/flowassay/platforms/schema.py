"""JSON Schema from a catalogue: for each node type's parameters, and for a whole workflow."""

from typing import Any

from flowassay.platforms.catalogue import FIELD_TYPES, Catalogue, NodeType, Param

Schema = dict[str, Any]

WHOLE_REFERENCE = r"^\s*\{\{[^{}]*\}\}\s*$"
TEXT: Schema = {"type": "string"}
LABELS = {"name": TEXT, "description": TEXT}


def closed(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


NODE = closed(
    {"id": {**TEXT, "minLength": 1}, "type": TEXT, "params": {"type": "object"}, **LABELS}, ["id", "type"]
)
EDGE = closed({"from": TEXT, "to": TEXT, "branch": {"type": ["string", "boolean", "null"]}}, ["from", "to"])
ENVELOPE = closed(
    {
        "nodes": {"type": "array", "minItems": 1, "items": NODE},
        "edges": {"type": "array", "items": EDGE},
        **LABELS,
    },
    ["nodes", "edges"],
)


def param_schema(param: Param, catalogue: Catalogue) -> Schema:
    if param.schema:
        return param.schema
    references = catalogue.dialect == "reference"
    if param.enum:
        return (
            {"if": {**TEXT, "pattern": WHOLE_REFERENCE}, "else": {"enum": param.enum}}
            if references
            else {"enum": param.enum}
        )
    if "any" in param.types:
        return {}
    if "fields" in param.types:
        return {"type": "object", "additionalProperties": {"enum": list(FIELD_TYPES)}}
    if "rules" in param.types:
        rule = closed({"left": {}, "op": {"enum": list(catalogue.operators)}, "right": {}}, ["left", "op"])
        return {"type": "array", "minItems": 1, "items": rule}
    types = list(
        dict.fromkeys("string" if name in ("date", "cron", "timezone") else name for name in param.types)
    )
    if "string" in types or not references:
        return {"type": types}
    return {"if": {**TEXT, "pattern": WHOLE_REFERENCE}, "else": {"type": types}}


def params_schema(node: NodeType, catalogue: Catalogue) -> Schema:
    schema = closed(
        {name: param_schema(param, catalogue) for name, param in node.params.items()},
        [name for name, param in node.params.items() if param.required is True],
    )
    conditional = [
        {"if": {"properties": {other: {"enum": values}}, "required": [other]}, "then": {"required": [name]}}
        for name, param in node.params.items()
        if isinstance(param.required, dict)
        for other, values in param.required.items()
    ]
    return {**schema, "allOf": conditional} if conditional else schema


def _as_options(schema: Any) -> Any:
    """if/else gives the checks clearer errors, but decoding grammars understand only anyOf."""
    if isinstance(schema, dict) and schema.keys() == {"if", "else"}:
        return {"anyOf": [schema["if"], schema["else"]]}
    return schema


def workflow_schema(catalogue: Catalogue) -> Schema:
    variants = []
    for name, node in catalogue.nodes.items():
        params = params_schema(node, catalogue)
        params["properties"] = {key: _as_options(each) for key, each in params["properties"].items()}
        properties = {**NODE["properties"], "type": {"const": name}, "params": params}
        variants.append(closed(properties, NODE["required"] + ["params"] * bool(params["required"])))
    nodes = {**ENVELOPE["properties"]["nodes"], "items": {"anyOf": variants}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A workflow on {catalogue.name}",
        **ENVELOPE,
        "properties": {**ENVELOPE["properties"], "nodes": nodes},
    }
