"""A schema for constrained decoding, in the part of JSON Schema that every provider takes.

What is left out here is still checked by the contract.
"""

import re
from typing import Any

from flowassay.inputs.drafts import Schema, referenced, subschemas
from flowassay.inputs.schemas import types_of

_NOTES = ("title", "description")
_BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]
_BOUNDS += ["minLength", "maxLength", "minItems", "maxItems"]
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# A grammar cannot look around or back, and servers' engines have no Unicode classes.
_BEYOND_A_GRAMMAR = re.compile(r"\(\?<?[=!]|\\[1-9bBpPk]")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_TYPES |= {list: "array", dict: "object"}


def decoding_schema(schema: Schema, with_bounds: bool = True) -> tuple[Schema, bool]:
    """Rewrite a schema, and tell whether it is strict.

    A strict schema has a type for every value, and objects that require all of their fields and take no other.
    That cannot be had where a model would have to invent a value, or could not give a legal one.
    """
    rewriter = _Rewriter(schema, with_bounds)
    sent = rewriter.rewrite(_merged(schema, schema))
    if rewriter.definitions:
        sent["$defs"] = rewriter.definitions
    is_strict = rewriter.can_be_strict and sent.get("type") == "object" and "anyOf" not in sent
    for _, part in subschemas(sent) if is_strict else ():
        if "object" in types_of(part):
            part |= {"required": list(part.setdefault("properties", {})), "additionalProperties": False}
    return sent, is_strict


def has_free_keys(schema: Schema) -> bool:
    """Tell whether some object of the schema has no fields but those that the answer names."""
    objects = (part for _, part in subschemas(schema) if "object" in types_of(part))
    return any(
        not part.get("properties") and part.get("additionalProperties") is not False for part in objects
    )


def _merged(part: Any, root: Schema) -> Schema:
    """Fold a part's $ref and allOf into it."""
    if not isinstance(part, dict):
        return {}
    members = [referenced(part["$ref"], root)] if "$ref" in part else []
    own = {key: value for key, value in part.items() if key not in ("$ref", "allOf")}
    merged: Schema = {}
    for member in [*(_merged(each, root) for each in [*members, *part.get("allOf", ())]), own]:
        merged |= member | {
            "properties": merged.get("properties", {}) | member.get("properties", {}),
            "required": list(dict.fromkeys([*merged.get("required", ()), *member.get("required", ())])),
        }
    return merged


class _Rewriter:
    def __init__(self, root: Schema, with_bounds: bool) -> None:
        self.root, self.with_bounds, self.can_be_strict = root, with_bounds, True
        self.definitions: dict[str, Schema] = {}
        self._names: dict[int, str] = {}
        self._within: list[Any] = []

    def rewrite(self, part: Any) -> Schema:
        if isinstance(part, dict) and part.keys() - {*_NOTES, "default"} == {"$ref"}:
            reference = self._reference(referenced(part["$ref"], self.root), part["$ref"].rpartition("/")[2])
            # A $ref may have nothing beside it.
            return (
                {"anyOf": [reference], "description": part["description"]}
                if "description" in part
                else reference
            )
        if any(part is each for each in self._within):
            return self._reference(part, "part")
        self._within.append(part)
        rewritten = self._written_out(part)
        self._within.pop()
        return rewritten

    def _reference(self, part: Any, name: str) -> Schema:
        """Zod points at other fields, but a provider follows only what is under $defs."""
        if id(part) not in self._names:
            name = re.sub(r"\W", "_", name, flags=re.ASCII).strip("_") or "root"
            self._names[id(part)] = name + (f"_{len(self._names)}" if name in self._names.values() else "")
            self.definitions[self._names[id(part)]] = self._written_out(part)
        return {"$ref": f"#/$defs/{self._names[id(part)]}"}

    def _written_out(self, part: Any) -> Schema:
        part = _merged(part, self.root)
        sent = {key: part[key] for key in _NOTES if isinstance(part.get(key), str)}
        # Beside properties, options are rules across fields.
        if (options := part.get("anyOf") or part.get("oneOf")) and not part["properties"]:
            inherited = {"type": part["type"]} if "type" in part else {}
            nullable = [{"type": "null"}] if part.get("nullable") else []
            rewritten = [self.rewrite(inherited | each) for each in options if isinstance(each, dict)]
            return sent | {"anyOf": rewritten + nullable}
        values = [part["const"]] if "const" in part else part.get("enum")
        types = [_TYPES[type(value)] for value in values] if values else types_of(part)
        types = list(dict.fromkeys(types or (["array"] if "items" in part else [])))
        if part.get("nullable") and types and "null" not in types:
            types, values = [*types, "null"], values and [*values, None]
        self.can_be_strict &= bool(types)
        sent |= {"type": types[0] if len(types) == 1 else types} if types else {}
        sent |= {"enum": values} if values else _limits(part, self.with_bounds)
        if "array" in types:
            sent["items"] = self._items(part)
        return sent | self._fields(part) if "object" in types else sent

    def _items(self, part: Schema) -> Schema:
        """A tuple becomes a list of any of its members."""
        items = part.get("items")
        members = [
            *part.get("prefixItems", ()),
            *(items if isinstance(items, list) else filter(None, [items])),
        ]
        options = [self.rewrite(each) for each in members or [{}]]
        distinct = [each for at, each in enumerate(options) if each not in options[:at]]
        return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}

    def _fields(self, part: Schema) -> Schema:
        fields = {name: field for name, field in part["properties"].items() if field is not False}
        sent: Schema = {"properties": {name: self.rewrite(field) for name, field in fields.items()}}
        sent["required"] = [name for name in part["required"] if name in fields]
        others = True if part.get("patternProperties") else part.get("additionalProperties")
        if others and isinstance(others, dict):
            sent["additionalProperties"] = self.rewrite(others)
        elif others is not None:
            sent["additionalProperties"] = others is not False
        elif not fields:
            sent["additionalProperties"] = True
        is_open = sent.get("additionalProperties", False) is not False
        optional = [field for name, field in fields.items() if name not in sent["required"]]
        self.can_be_strict &= not is_open and all(map(self._has_a_blank, optional))
        return sent

    def _has_a_blank(self, field: Any) -> bool:
        """Whether an optional field has a value that says nothing, so that it can be required."""
        field = _merged(field, self.root)
        options = field.get("anyOf") or field.get("oneOf") or ()
        is_nullable = "null" in types_of(field) or field.get("nullable")
        is_list = "array" in types_of(field) and not field.get("minItems")
        return bool(
            is_nullable or is_list or field.get("default") is not None or any(map(self._has_a_blank, options))
        )


def _limits(part: Schema, with_bounds: bool) -> Schema:
    # In draft 4, exclusiveMinimum is true or false.
    limits = {key: part[key] for key in _BOUNDS if with_bounds and type(part.get(key)) in (int, float)}
    if part.get("format") in _FORMATS:
        limits["format"] = part["format"]
    if "pattern" in part and not _BEYOND_A_GRAMMAR.search(part["pattern"]):
        limits["pattern"] = part["pattern"]
    return limits
