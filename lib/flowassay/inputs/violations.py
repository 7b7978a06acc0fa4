"""JSON Schema errors, taken apart into single faults that a message can name."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from flowassay.errors import quote, suggest

if TYPE_CHECKING:
    from jsonschema import ValidationError

_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_DEMANDS = {
    "minItems": "needs at least {} items",
    "maxItems": "takes at most {} items",
    "pattern": "must match the pattern {}",
    "format": "must be a valid {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
}


def key_path(parts: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".")


@dataclass(frozen=True)
class Violation:
    """One fault: a `key` that an object is missing or may not have, a value outside its enum, or another."""

    kind: Literal["missing", "unknown", "enum", "other"]
    error: "ValidationError"
    key: str = ""

    @property
    def place(self) -> str:
        return key_path(self.error.absolute_path)

    @property
    def fix(self) -> str:
        """A sentence with the nearest known name, for an unknown key or a value outside its enum."""
        if self.kind == "enum":
            return suggest(self.error.instance, map(str, self.error.validator_value))
        return suggest(self.key, self.error.schema.get("properties", {}))

    @property
    def expectation(self) -> str:
        """What the value should have been, as the end of a sentence about it."""
        keyword, limit = str(self.error.validator), self.error.validator_value
        found = quote(self.error.instance)
        match keyword:
            case "type":
                names = [limit] if isinstance(limit, str) else limit
                return f"must be {' or '.join(_TYPE_WORDS[name] for name in names)}, not {found}"
            case "minItems" | "minProperties" | "minLength" if limit == 1:
                return "must not be empty"
            case "maxLength" | "minLength":
                bound = "at most" if keyword == "maxLength" else "at least"
                return f"must have {bound} {limit} characters, and has {len(self.error.instance)}: {found}"
            case "enum":
                return f"must be one of {quote(limit, 400)}, not {found}"
            case "const":
                return f"must be {quote(limit)}, not {found}"
        if keyword in _DEMANDS:
            return f"{_DEMANDS[keyword].format(limit)}, not {found}"
        return f"breaks the rule {quote({keyword: limit}, 200)} with {found}"


def violations(errors: "Iterable[ValidationError]", most_keys: int = 50) -> Iterator[Violation]:
    """Split errors into single faults. Of several options, only the nearest one's are given."""
    for error in errors:
        if error.validator == "required":
            missing = [key for key in error.validator_value if key not in error.instance]
            yield from (Violation("missing", error, key) for key in missing)
        elif error.validator == "additionalProperties":
            known, patterns = error.schema.get("properties", {}), error.schema.get("patternProperties", {})
            unnamed = [key for key in error.instance if key not in known]
            unknown = [key for key in unnamed if not any(re.search(each, key) for each in patterns)]
            yield from (Violation("unknown", error, key) for key in unknown[:most_keys])
        elif error.validator in ("anyOf", "oneOf") and error.context:
            yield from violations(_of_nearest_option(error.context), most_keys)
        else:
            yield Violation("enum" if error.validator == "enum" else "other", error)


def _of_nearest_option(causes: "list[ValidationError]") -> "list[ValidationError]":
    mistyped = {e.relative_schema_path[0] for e in causes if e.validator == "type" and not e.relative_path}
    options = [e.relative_schema_path[0] for e in causes]
    nearest = min(options, key=lambda option: (option in mistyped, options.count(option)))
    return [e for e in causes if e.relative_schema_path[0] == nearest]


@cache
def ordered_validator() -> Any:
    """Give jsonschema's validator class, made to list its errors in the same order in every process."""
    # Imported late: it takes over a second beside JupyterLab, and valid files never need it.
    from jsonschema import Draft202012Validator, validators

    def in_order(validator: Any, allowed: Any, instance: Any, schema: Any) -> "list[ValidationError]":
        # jsonschema walks these keys as a set.
        errors = Draft202012Validator.VALIDATORS["additionalProperties"](validator, allowed, instance, schema)
        position = {key: number for number, key in enumerate(instance)} if isinstance(instance, dict) else {}
        return sorted(errors, key=lambda error: position[error.path[0]] if error.path else 0)

    return validators.extend(Draft202012Validator, {"additionalProperties": in_order})
