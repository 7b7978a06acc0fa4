"""Tools described in a prompt, for a model that has no tool calls of its own."""

import json
from collections.abc import Sequence

from flowassay.inputs.schemas import Schema, fields_of, flattened, types_of
from flowassay.records import Tool

HOW_TO_CALL = (
    'To use a tool, reply with only {"tool": "<name>", "arguments": {...}} and wait for its result. '
    "Use one tool at a time."
)
DEEPEST = 4
_IN_THE_TYPE = {"type", "enum", "items", "properties", "required", "description", "title", "$ref", "$defs"}


def json_instructions(tools: Sequence[Tool]) -> str:
    """List the tools as signatures. Given a JSON Schema in place of a type, small models copy it as the value."""
    lines = ["Tools:"]
    for tool in tools:
        notes: list[str] = []
        parameters = _fields(tool.parameters, tool.parameters, [], notes)
        lines += [f"- {tool.name}({parameters}): {tool.description}", *(f"  {note}" for note in notes)]
    return "\n".join([*lines, "", HOW_TO_CALL])


def _fields(schema: Schema, root: Schema, path: list[str], notes: list[str]) -> str:
    required = flattened(schema, root).get("required", ())
    return ", ".join(
        f"{name}{'' if name in required else '?'}: {_type(field, root, [*path, name], notes)}"
        for name, field in fields_of(schema, root).items()
    )


def _type(field: Schema, root: Schema, path: list[str], notes: list[str]) -> str:
    """Write a field's type, and add to the `notes` what a type cannot say."""
    limits = [
        f"Its {key} is {json.dumps(value, ensure_ascii=False)}."
        for key, value in field.items()
        if key not in _IN_THE_TYPE and value != {} and value is not False
    ]
    if said := " ".join(filter(None, [field.get("description"), *limits])):
        notes.append(f"About {'.'.join(path)}: {said}")
    if field.get("enum"):
        return " | ".join(json.dumps(value, ensure_ascii=False) for value in field["enum"])
    if field.get("properties") and len(path) < DEEPEST:
        return f"{{{_fields(field, root, path, notes)}}}"
    if field.get("items") and len(path) < DEEPEST:
        return f"[{_type(flattened(field['items'], root), root, [*path, 'item'], notes)}, ...]"
    return " | ".join(types_of(field)) or "any"
