"""The grammar of JSON Schema in all its drafts: where schemas nest, where a $ref leads, and what validates one."""

import copy
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

Schema = dict[str, Any]
Place = tuple[str | int, ...]

ONE = ("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
COMBINED = ("allOf", "anyOf", "oneOf")
MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
RARE = ("additionalItems", "unevaluatedItems", "unevaluatedProperties", "dependencies")
_LISTS = (*COMBINED, "prefixItems", "items")

_DRAFTS: dict[str, Any] = {
    "2020-12": jsonschema_rs.Draft202012Validator,
    "2019-09": jsonschema_rs.Draft201909Validator,
    "draft-07": jsonschema_rs.Draft7Validator,
    "draft-06": jsonschema_rs.Draft6Validator,
    "draft-04": jsonschema_rs.Draft4Validator,
}
# Older drafts lack these formats, though the tools that write those drafts use them.
_NEWER_FORMATS = {
    name: jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
    for name in ("date", "time", "duration", "uuid")
}
_PATTERN_PART = re.compile(r"\\[pPu]\{[^}]*\}|\\.|\{\d+,?\d*\}|\{,\d+\}|\{|\(\?#[^)]*\)")


def subschemas(schema: Any, path: Place = (), rare: bool = False) -> Iterator[tuple[Place, Schema]]:
    """List the schema and all those inside it, parents first.

    Those under the `RARE` keywords come only on request: what is sent to a model is made without them, and
    stored trials are matched against that.
    """
    if not isinstance(schema, dict):
        return
    yield path, schema
    for key, value in list(schema.items()):
        if key in _LISTS and isinstance(value, list):
            for index, child in enumerate(value):
                yield from subschemas(child, (*path, key, index), rare)
        elif key in MAPS or (rare and key == "dependencies"):
            for name, child in value.items() if isinstance(value, dict) else ():
                yield from subschemas(child, (*path, key, name), rare)
        elif key in ONE or (rare and key in RARE):
            yield from subschemas(value, (*path, key), rare)


def referenced(reference: str, root: Schema) -> Any:
    """Give the part of `root` that a $ref names by its pointer or its anchor, or None if there is none."""
    file, _, fragment = unquote(reference).partition("#")
    if file:
        return None
    if fragment and not fragment.startswith("/"):
        parts = (part for _, part in subschemas(root, rare=True))
        return next(
            (part for part in parts if fragment in (part.get("$anchor"), part.get("$dynamicAnchor"))), None
        )
    target: Any = root
    for step in fragment.split("/")[1:]:
        target = step_into(target, step.replace("~1", "/").replace("~0", "~"))
    return target


def step_into(container: Any, step: str | int) -> Any:
    """Give what an object has under this key or a list at this index, or else None."""
    if isinstance(container, list):
        return container[int(step)] if str(step).isdecimal() and int(step) < len(container) else None
    return container.get(str(step)) if isinstance(container, dict) else None


def compiled(schema: Schema, check_formats: bool = True) -> Any:
    """Make a validator that fetches nothing, or raise ValueError if the schema is malformed.

    It follows the declared draft. Without one, it follows the newest in which the schema is well formed.
    """
    declared = [name for name in _DRAFTS if name in str(schema.get("$schema"))]
    prepared, errors = _prepared(schema), []
    for name in [*declared, "2020-12"] if declared else _DRAFTS:
        try:
            return _DRAFTS[name](
                prepared, validate_formats=check_formats, formats=_NEWER_FORMATS, offline=True
            )
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _prepared(schema: Schema) -> Schema:
    """Copy a schema without what would move its $refs or its draft, and with Python's patterns translated."""
    schema = copy.deepcopy(schema)
    for _, part in subschemas(schema, rare=True):
        part.pop("$schema", None)
        part.pop("id", None)
        if isinstance(pattern := part.get("pattern"), str):
            part["pattern"] = _PATTERN_PART.sub(lambda found: _translated(found[0]), pattern)
    return schema


def _translated(part: str) -> str:
    if part.startswith("(?#"):
        return ""
    return {r"\Z": "$", "{": r"\{"}.get(part, part.replace("{,", "{0,"))
