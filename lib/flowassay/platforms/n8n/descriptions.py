"""The node descriptions in the user's installed n8n packages, and which parameters they show for a node."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from flowassay.errors import InputError
from flowassay.inputs.jsontext import at
from flowassay.platforms.installed import engine_folder
from flowassay.platforms.n8n.nodes import is_expression
from flowassay.platforms.reading import as_dict

PACKAGES = ("n8n-nodes-base", "@n8n/n8n-nodes-langchain")
Property = dict[str, Any]

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "not": operator.ne,
    "gte": operator.ge,
    "lte": operator.le,
    "gt": operator.gt,
    "lt": operator.lt,
    "between": lambda value, ends: ends["from"] <= value <= ends["to"],
    "includes": str.__contains__,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "regex": lambda value, pattern: re.search(pattern, value),
    "exists": lambda value, _: value not in (None, ""),
}


class Description(msgspec.Struct):
    """Some versions of a node type. `inputs` and `outputs` are lists, or an expression that makes one."""

    name: str
    version: float | list[float]
    raw_properties: msgspec.Raw = msgspec.field(name="properties")
    inputs: Any = []
    outputs: Any = []

    @property
    def versions(self) -> list[float]:
        return self.version if isinstance(self.version, list) else [self.version]

    @property
    def properties(self) -> list[Property]:
        return _decoded(bytes(self.raw_properties))


@lru_cache(maxsize=128)
def _decoded(properties: bytes) -> list[Property]:
    return msgspec.json.decode(properties)


def installed_descriptions() -> dict[str, list[Description]] | None:
    """Give the descriptions of each node type, or None if n8n's packages are not installed."""
    modules = engine_folder("n8n") / "node_modules"
    files = {package: modules / package / "dist/types/nodes.json" for package in PACKAGES}
    present = [(package, path, path.stat().st_mtime_ns) for package, path in files.items() if path.is_file()]
    return _index(tuple(present)) if present else None


@cache
def _index(files: tuple[tuple[str, Path, int], ...]) -> dict[str, list[Description]]:
    """Index the files by node type. Nearly all of their bulk is properties, which wait until they are needed."""
    index = defaultdict(list)
    for package, path, _ in files:
        try:
            descriptions = msgspec.json.decode(path.read_bytes(), type=list[Description])
        except (OSError, msgspec.DecodeError) as problem:
            advice = "Run `flowassay engine install n8n` again."
            raise InputError(f"{path}: the node descriptions cannot be read ({problem}). {advice}") from None
        for description in descriptions:
            index[f"{package}.{description.name}"].append(description)
    return dict(index)


@dataclass(frozen=True)
class Scope:
    """The values that decide which properties are shown: those beside them, and those at the node's top."""

    version: float
    is_tool: bool
    values: dict[str, Any]
    root: dict[str, Any] | None = None

    def inside(self, properties: list[Property], given: dict[str, Any], defaults: bool) -> "Scope":
        """Give the scope of a collection's properties."""
        outer = Scope(self.version, self.is_tool, {}, self.values if self.root is None else self.root)
        return outer.filled(properties, given) if defaults else outer.holding(given)

    def holding(self, values: dict[str, Any]) -> "Scope":
        return Scope(self.version, self.is_tool, values, self.root)

    def filled(self, properties: list[Property], given: dict[str, Any]) -> "Scope":
        """Add the defaults. Of properties that share a name, the one that is shown supplies it."""
        counts = Counter(each["name"] for each in properties)
        scope = self.holding(given)
        for _ in properties:  # One default can decide the next, as a resource does its operation.
            values = {
                each["name"]: as_received(each, given.get(each["name"], each.get("default")))
                for each in properties
                if counts[each["name"]] == 1 or scope.shows(each)
            }
            if values == scope.values:
                break
            scope = self.holding(values)
        return scope

    def shows(self, described: Property) -> bool:
        return next(self.obstacles(described), None) is None

    def obstacles(self, described: Property) -> Iterator[str]:
        """Name the values that hide a property. n8n drops a hidden parameter before the node sees it."""
        display, is_hidden = as_dict(described.get("displayOptions")), False
        for name, allowed in as_dict(display.get("show")).items():
            values = self._lookup(name)
            if not is_hidden and any(map(is_expression, values)):
                return
            if not _meets(values, allowed):
                is_hidden = True
                yield name
        for name, hiding in as_dict(display.get("hide")).items():
            if _meets(self._lookup(name), hiding):
                yield name

    def _lookup(self, name: str) -> list[Any]:
        if name in ("@version", "@tool"):
            return [self.version if name == "@version" else self.is_tool]
        values = self.root if name.startswith("/") and self.root is not None else self.values
        value = at(values, *name.lstrip("/").split("."))
        if at(value, "__rl"):
            value = value.get("value")
        return value if isinstance(value, list) else [value]


def as_received(described: Property, value: Any) -> Any:
    """Where a property takes no expression, n8n drops the "=" and keeps the rest as text."""
    is_text = is_expression(value) and described.get("noDataExpression") and "$fromAI" not in value
    return value[1:] if is_text else value


def _meets(values: list[Any], conditions: list[Any]) -> bool:
    for condition in conditions:
        if not isinstance(condition, dict):
            if condition in values:
                return True
        elif values and all(_compares(value, as_dict(condition.get("_cnd"))) for value in values):
            return True
    return False


def _compares(value: Any, comparison: dict[str, Any]) -> bool:
    try:
        return all(_COMPARISONS[name](value, other) for name, other in comparison.items())
    except (TypeError, KeyError, re.error):
        return False
