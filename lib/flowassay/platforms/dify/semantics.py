"""What Dify makes of values and of their declared types."""

import re
from typing import Any

from flowassay.platforms.graph import Semantics

BODY = "body"
FILES = ("file", "array[file]")

_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
_KNOWN_TYPE = re.compile(r"string|number|boolean|object|file|array(\[\w+\])?")
_TYPES = {
    "text-input": "string", "paragraph": "string", "select": "string", "secret": "string", "url": "string",
    "integer": "number", "float": "number", "checkbox": "boolean", "bool": "boolean",
    "file-list": "array[file]", "json_object": "object", "array[any]": "array",
}  # fmt: skip


def variable_type(declared: Any) -> str:
    kind = _TYPES.get(str(declared), str(declared))
    return kind if _KNOWN_TYPE.fullmatch(kind) else "any"


def _type_of_text(text: str, other_side: str) -> str:
    """Dify's values are all written as text, and it converts them to the variable's type."""
    if "{{#" in text:
        return "any"
    if other_side in ("number", "any") and _NUMBER.fullmatch(text):
        return other_side
    return "boolean" if other_side == "boolean" and text.lower() in ("true", "false", "0", "1") else "string"


ON_DIFY = Semantics(_type_of_text, how_to_join="Join the branches in a variable aggregator, and read that.")
