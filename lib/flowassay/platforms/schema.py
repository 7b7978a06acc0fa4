"""JSON Schema for a node type's parameters, from its entry in a catalogue."""

from collections.abc import Callable

from flowassay.inputs.schemas import Schema, closed
from flowassay.platforms.catalogue import FIELD_TYPES, Catalogue, NodeType, Param

TEXT: Schema = {"type": "string"}


def having(required: list[str], /, **properties: Schema) -> Schema:
    """Describe an object that may have further keys."""
    return {"type": "object", "required": required, "properties": properties}


def some(item: Schema) -> Schema:
    return {"type": "array", "minItems": 1, "items": item}


def literal_schema(param: Param, catalogue: Catalogue) -> Schema:
    """Describe a parameter whose value is written out."""
    if param.schema:
        return param.schema
    if param.enum:
        return {"enum": param.enum}
    if "any" in param.types:
        return {}
    if "fields" in param.types:
        return {"type": "object", "additionalProperties": {"enum": list(FIELD_TYPES)}}
    if "rules" in param.types:
        rule: Schema = {"left": {}, "op": {"enum": list(catalogue.operators)}, "right": {}}
        return some(closed(rule, ["left", "op"]))
    types = ("string" if name in ("date", "cron", "timezone") else name for name in param.types)
    return {"type": list(dict.fromkeys(types))}


def params_schema(node: NodeType, schema_of: Callable[[Param], Schema]) -> Schema:
    schema = closed(
        {name: schema_of(param) for name, param in node.params.items()},
        [name for name, param in node.params.items() if param.required is True],
    )
    conditional = [
        {"if": {"properties": {other: {"enum": values}}, "required": [other]}, "then": {"required": [name]}}
        for name, param in node.params.items()
        if isinstance(param.required, dict)
        for other, values in param.required.items()
    ]
    return {**schema, "allOf": conditional} if conditional else schema
