"""Users' JSON Schemas: reading one safely, looking into it, and preparing it for constrained decoding."""

import copy
import difflib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from flowassay.errors import InputError, quote
from flowassay.inputs.drafts import COMBINED, MAPS, ONE, RARE, Schema, compiled, referenced, subschemas
from flowassay.inputs.files import read_json
from flowassay.inputs.violations import MESSAGE_KEYS, key_path, malformation
from flowassay.inputs.yamlfiles import read_yaml

_RULES = ("if", "then", "else", "not", "dependentRequired", "dependentSchemas", "message", "errorMessage")
_KEYWORDS = {
    *(*ONE, *COMBINED, *MAPS, *RARE, *MESSAGE_KEYS, "prefixItems", "$ref", "$schema", "$id", "$anchor"),
    *(
        "type",
        "enum",
        "const",
        "format",
        "pattern",
        "required",
        "dependentRequired",
        "uniqueItems",
        "nullable",
    ),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *(end + what for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")),
    *("default", "examples", "example", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
}


def closed(properties: Schema, required: list[str]) -> Schema:
    """Describe an object that may have no further keys."""
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def read_schema(path: Path, folder: Path) -> Schema:
    """Read a schema, with every file that it refers to folded in. Those must lie inside `folder`."""
    return vetted(_read(path), path, folder)


def _read(path: Path) -> Any:
    return read_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else read_json(path)


def vetted(schema: Any, path: Path, folder: Path, within: str = "") -> Schema:
    """Check a schema that stands in `path` under the key `within`, and fold in the files that it refers to."""
    prefix = [within] if within else []
    _check(schema, path, prefix)
    names = {path.resolve(): ""}
    pending = [(schema, path)]
    while pending:
        document, source = pending.pop()
        for place, part in list(subschemas(document)):
            part.pop("$id", None)
            if "$ref" not in part:
                continue
            file, _, pointer = part["$ref"].partition("#")
            target = (source.parent / unquote(file) if file else source).resolve()
            if re.match(r"\w+:", file) or (file and not target.is_relative_to(folder.resolve())):
                raise InputError(f"{source}: {key_path([*place, '$ref'])} leads outside the study's folder.")
            if target not in names:
                names[target] = f"/$defs/file{len(names)}"
                loaded = schema.setdefault("$defs", {})[names[target].rpartition("/")[2]] = _read(target)
                _check(loaded, target, [])
                pending.append((loaded, target))
            part["$ref"] = f"#{names[target]}{pointer}"
    for place, part in subschemas(schema):
        _follow(part, schema, f"{path}: {key_path([*prefix, *place, '$ref'])}")
    _compile(schema, path, prefix)
    return schema


def _follow(part: Any, root: Schema, where: str, depth: int = 0) -> None:
    """Refuse a $ref to nothing, or one that comes back to itself without entering a field."""
    if not isinstance(part, dict):
        return
    if depth > 30:
        raise InputError(f"{where} leads round in a circle.")
    if "$ref" in part:
        if (target := referenced(part["$ref"], root)) is None:
            raise InputError(f"{where} is {quote(part['$ref'])}, which leads nowhere.")
        _follow(target, root, where, depth + 1)
    for option in [each for key in COMBINED for each in part.get(key, ())]:
        _follow(option, root, where, depth + 1)


def _check(schema: Any, path: Path, prefix: list[str]) -> None:
    """Refuse a malformed document or a misspelt keyword, and spell out OpenAPI's `nullable`."""
    if not isinstance(schema, dict):
        raise InputError(f"{path}: {key_path(prefix) or 'the content'} must be a JSON Schema object.")
    # The files that it refers to are not folded in yet.
    alone = copy.deepcopy(schema)
    for _, part in subschemas(alone, rare=True):
        if isinstance(part.get("$ref"), str):
            del part["$ref"]
        part.pop("$id", None)
    _compile(alone, path, prefix)
    for place, part in list(subschemas(schema, rare=True)):
        for key in sorted(part.keys() - _KEYWORDS):
            if meant := _keyword_meant(key, part):
                where = f"{path}: in {key_path([*prefix, *place]) or 'the schema'}"
                raise InputError(
                    f"{where}, unknown keyword {quote(key)}. Did you mean {quote(meant)}? "
                    'A keyword of your own can start with "x-".'
                )
        if part.pop("nullable", False) is True:
            _allow_null(part)


def _compile(schema: Schema, path: Path, prefix: list[str]) -> None:
    try:
        compiled(schema)
    except ValueError as error:
        raise InputError(f"{path}: {malformation(error, prefix)}") from None


def _keyword_meant(key: str, part: Schema) -> str | None:
    """Tell a misspelt keyword, which silently checks nothing, from a keyword of another tool.

    It is nearly a keyword that this part lacks, or it is like one and has a value that suits that one.
    """
    if key.lower().startswith(("x-", "x_")) or key == "id":
        return None
    absent = {name.casefold(): name for name in _KEYWORDS - part.keys()}
    if nearly := difflib.get_close_matches(key.casefold(), absent, n=1, cutoff=0.87):
        return absent[nearly[0]]
    for like in difflib.get_close_matches(key.casefold(), absent, n=1, cutoff=0.75):
        with suppress(ValueError):
            compiled({absent[like]: "#" if like == "$ref" and isinstance(part[key], str) else part[key]})
            return absent[like]
    return None


def _allow_null(part: Schema) -> None:
    if checks := {key: part.pop(key) for key in ("$ref", *COMBINED, "const") if key in part}:
        part["anyOf"] = [checks, {"type": "null"}]
    if "type" in part and "null" not in types_of(part):
        part["type"] = [*types_of(part), "null"]
    if "enum" in part and None not in part["enum"]:
        part["enum"] = [*part["enum"], None]


def flattened(schema: Any, root: Schema) -> Schema:
    """Merge a schema's $ref, its allOf and its first non-null option into it. Rules are left aside."""
    if not isinstance(schema, dict):
        return {}
    options = [flattened(option, root) for option in schema.get("anyOf") or schema.get("oneOf") or ()]
    parts = [flattened(referenced(schema["$ref"], root), root)] if "$ref" in schema else []
    parts += [flattened(part, root) for part in schema.get("allOf", ())]
    parts += [option for option in options if option.get("type") != "null"][:1]
    merged: Schema = {}
    for part in [*parts, schema]:
        merged |= part | {"properties": merged.get("properties", {}) | part.get("properties", {})}
    if any("null" in types_of(option) for option in options):
        merged["type"] = [*types_of(merged), "null"]
    return merged


def types_of(schema: Schema) -> list[str]:
    declared = schema.get("type") or (["object"] if schema.get("properties") else [])
    nullable = ["null"] if not declared and None in schema.get("enum", ()) else []
    return [declared] if isinstance(declared, str) else [*declared, *nullable]


def fields_of(schema: Any, root: Schema) -> dict[str, Schema]:
    """Give an object's fields by name, each flattened."""
    properties = flattened(schema, root).get("properties", {})
    return {name: flattened(field, root) for name, field in properties.items()}


def with_schema(template: str, schema: Schema, shown: bool = True) -> str:
    """Put the schema into a prompt at its {{schema}}, or else after it."""
    text = json.dumps(schema, ensure_ascii=False)
    if "{{schema}}" in template:
        return template.replace("{{schema}}", text)
    demand = "Answer with one JSON object that meets this JSON Schema, and nothing else:"
    return f"{template.rstrip()}\n\n{demand}\n{text}" if shown else template


def response_format(schema: Schema) -> tuple[dict[str, Any], bool]:
    """Make an arm's request for constrained decoding, and tell whether rules across fields were left out of it.

    No grammar can express those. The request is part of stored fingerprints, and is adapted as it is sent.
    """
    sent = copy.deepcopy(schema)
    removed = False
    for _, part in list(subschemas(sent)):
        for key in _RULES:
            removed |= part.pop(key, None) is not None
    for _, part in list(subschemas(sent)):
        members = [each for each in part.get("allOf", ()) if isinstance(each, dict)]
        part["allOf"] = [each for each in members if each.keys() - {*MESSAGE_KEYS}]
        if not part["allOf"]:
            del part["allOf"]
    strict = all(
        part.get("additionalProperties") is False
        and set(part.get("required", ())) == set(part.get("properties", ()))
        for _, part in subschemas(sent)
        if "object" in types_of(part)
    )
    request = {"type": "json_schema", "json_schema": {"name": "answer", "schema": sent, "strict": strict}}
    return request, removed
