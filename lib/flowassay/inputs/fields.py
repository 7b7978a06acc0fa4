"""A place in a record: what its JSON Schema allows there, and how values there are matched."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from flowassay.inputs.drafts import COMBINED, Schema, referenced

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_MOST_LEVELS = 6


class Field:
    """Stands for every alternative that a schema has for one place, through $ref, allOf, anyOf and oneOf.

    `keys` are the names that lead to it, with none for a list's items, and `path` joins them with dots. `match` has
    options by such paths. Those of a field hold for all within it, except that `ordered` is about that list alone.
    """

    def __init__(
        self,
        schemas: Sequence[Any],
        root: Schema,
        match: Mapping[str, Mapping[str, Any]],
        keys: tuple[str, ...] = (),
        inherited: Mapping[str, Any] | None = None,
    ) -> None:
        self.root, self.keys, self.path, self._match = root, keys, ".".join(keys), match
        self.options = {**(inherited or {}), **match.get(self.path, {})}
        self._inner: dict[str | int, Field] = {}
        self.parts: list[Schema] = []
        pending = list(schemas)
        while pending:
            part = pending.pop(0)
            if isinstance(part, dict) and not any(part is seen for seen in self.parts):
                self.parts.append(part)
                pending += [option for key in COMBINED for option in part.get(key, ())]
                pending += [referenced(part["$ref"], root)] if "$ref" in part else []

    @classmethod
    def of(cls, schema: Schema | None, match: Mapping[str, Mapping[str, Any]] | None = None) -> Self:
        """Make the field of a whole value."""
        return cls([schema], schema or {}, match or {})

    @cached_property
    def choices(self) -> list[Any]:
        """The values that an `enum` or a `const` names."""
        listed = [choice for part in self.parts for choice in part.get("enum", ())]
        return listed + [part["const"] for part in self.parts if "const" in part]

    @cached_property
    def default(self) -> Any:
        """The single value that the field has when it is left out, if the schema names one."""
        defaults = (
            part["default"] for part in self.parts if isinstance(part.get("default"), str | int | float)
        )
        return next(defaults, None)

    @cached_property
    def has_twin_labels(self) -> bool:
        """Whether only case tells some of the choices apart, as with mW and MW."""
        labels = {choice for choice in self.choices if isinstance(choice, str)}
        return len({each.casefold() for each in labels}) < len(labels)

    @cached_property
    def types(self) -> set[str]:
        """The types that a value may have. It is empty if the schema does not say."""
        types = {_TYPE_NAMES.get(type(choice), "null") for choice in self.choices}
        for part in self.parts:
            declared = part.get("type", ["object"] if part.get("properties") else [])
            types.update([declared] if isinstance(declared, str) else declared)
        return types

    @cached_property
    def is_numeric(self) -> bool:
        return not self.types.isdisjoint(("number", "integer"))

    @cached_property
    def time_format(self) -> str:
        """The format `date`, `date-time` or `time`, if the field has one of them."""
        formats = [part.get("format") for part in self.parts]
        return next((name for name in ("date-time", "date", "time") if name in formats), "")

    @cached_property
    def names(self) -> dict[str, None]:
        """The names of an object's fields, in order."""
        return dict.fromkeys(name for part in self.parts for name in part.get("properties", ()))

    @cached_property
    def demanded(self) -> set[str]:
        """The names of the fields that can be neither left out nor null."""
        objects = [part for part in self.parts if part.get("properties")]
        required = {name for name in self.names if all(name in part.get("required", ()) for part in objects)}
        return {name for name in required if self.child(name).types and "null" not in self.child(name).types}

    @cached_property
    def positions(self) -> int:
        """How many of a list's first items have schemas of their own, as a tuple's do."""
        return max((len(_tuple_of(part)) for part in self.parts), default=0)

    def child(self, name: str) -> "Field":
        """Give the field of this name within an object."""
        if name in self._inner:
            return self._inner[name]
        if name in self.names:
            schemas = [part.get("properties", {}).get(name) for part in self.parts]
        else:
            schemas = [part.get("additionalProperties") for part in self.parts]
            schemas += [each for part in self.parts for each in part.get("patternProperties", {}).values()]
        inherited = {key: value for key, value in self.options.items() if key != "ordered"}
        field = Field(schemas, self.root, self._match, (*self.keys, name), inherited)
        if name in self.names:  # Answers can make up any number of other names.
            self._inner[name] = field
        return field

    def item(self, index: int = 0) -> "Field":
        """Give the field of a list's item."""
        index = min(index, self.positions)
        if index not in self._inner:
            schemas = [_item_of(part, index) for part in self.parts]
            self._inner[index] = Field(schemas, self.root, self._match, self.keys, self.options)
        return self._inner[index]

    def descendants(self, through_lists: bool = True, above: tuple[int, ...] = ()) -> Iterator["Field"]:
        """List the fields within this one, parents first. A schema that contains itself is entered twice."""
        own = tuple(id(part) for part in self.parts if part.keys() & {"properties", "items", "prefixItems"})
        if len(self.keys) >= _MOST_LEVELS or any(above.count(part) > 1 for part in own):
            return
        inner = [self.child(name) for name in self.names]
        if through_lists and "array" in self.types:
            inner += [self.item(index) for index in range(self.positions + 1)]
        for field in inner:
            if field.parts or field.path != self.path:
                yield field
                yield from field.descendants(through_lists, above + own)


def _tuple_of(part: Schema) -> list[Any]:
    return part["items"] if isinstance(part.get("items"), list) else part.get("prefixItems", [])


def _item_of(part: Schema, index: int) -> Any:
    if index < len(first := _tuple_of(part)):
        return first[index]
    return part.get("additionalItems" if isinstance(part.get("items"), list) else "items")
