"""The example object that a repair shows: placeholders, or fragments of the user's own input."""

import re
from typing import Any

import regex

from flowassay.inputs.jsontext import tidy
from flowassay.inputs.schemas import Schema, fields_of, flattened, types_of

MAX_DEPTH = 6
_FRAGMENT_CHARS = 60
_FORMATS = {
    "date": r"\d{4}-\d\d-\d\d",
    "email": r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "uri": r"https?://[^\s,;，。]+",
}
_PLACEHOLDER = re.compile(r"<[^<>]+>")


def is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and bool(_PLACEHOLDER.fullmatch(value))


def example_of(schema: Schema, text: str | None = None) -> Any:
    """Build an example of the schema, with values from `text` if given. The rest are placeholders, never guesses."""

    def build(part: Any, name: str, depth: int) -> Any:
        part = flattened(part, schema)
        types = types_of(part)
        if "const" in part:
            return part["const"]
        if "object" in types and depth < MAX_DEPTH and part["properties"]:
            return {key: build(field, key, depth + 1) for key, field in fields_of(part, schema).items()}
        if "array" in types and "string" not in types:
            return [build(part.get("items"), name, depth + 1)] if depth < MAX_DEPTH else []
        if "object" in types:
            return {"<name>": "<value>"}
        if "enum" in part:
            return f"<one of: {', '.join('null' if each is None else str(each) for each in part['enum'])}>"
        fragment = _fragment(part, types, text) if text is not None else None
        if fragment is not None or (text is not None and "null" in types):
            return fragment
        return f"<{name}>" if types[:1] in ([], ["string"]) else f"<{name}: {types[0]}>"

    return build(schema, "value", 0)


def _fragment(schema: Schema, types: list[str], text: str) -> Any:
    if {"number", "integer"} & set(types):
        spelt = re.findall(r"(?<![\w.-])\d{1,15}(?:,\d{3}){0,4}(?:\.\d+)?", text, re.ASCII)
        for number in (tidy(float(each.replace(",", ""))) for each in spelt):
            in_range = schema.get("minimum", number) <= number <= schema.get("maximum", number)
            if in_range and ("number" in types or isinstance(number, int)):
                return number
        return None
    if "boolean" in types:
        return None
    if pattern := schema.get("pattern") or _FORMATS.get(schema.get("format", "")):
        try:
            # Unlike `re`, this knows a schema's \p{L} and (?<name>…), and can give up on a slow pattern.
            match = regex.search(pattern.removeprefix("^").removesuffix("$"), text[:20_000], timeout=1)
        except (regex.error, TimeoutError):
            return None
        return match[0] if match and match[0] else None
    # The longest sentence is likelier to be the point than the first, which is often a greeting.
    sentence = max(re.split(r"(?<=[.!?])\s+|[。！？\n]", text), key=len).strip()
    return sentence[: min(schema.get("maxLength", _FRAGMENT_CHARS), _FRAGMENT_CHARS)].strip() or None
