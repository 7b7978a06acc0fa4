"""What Dify makes of values, nodes and containers, whether an export or Chat2Workflow wrote them down."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from typing import Any

from flowassay.platforms.graph import Derived, Edge, Node, Reference, Semantics
from flowassay.platforms.reading import Reading, as_list
from flowassay.platforms.rules import error

BODY = "body"

Address = tuple[str, str, tuple[str, ...]]
Bindings = dict[str, Reference | None]

_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
# By node type and parameter, the outputs whose type follows from the variable selected there.
_DERIVED: dict[str, dict[str, dict[str, Any]]] = {
    "document-extractor": {"variable_selector": {"text": "text"}},
    "list-operator": {"variable": {"result": "same", "first_record": "item", "last_record": "item"}},
    "iteration": {"iterator_selector": {"item": "item"}, "output_selector": {"output": "array"}},
}


def _type_of_text(text: str, other_side: str) -> str:
    """Dify's values are all written as text, and it converts them to the variable's type."""
    if "{{#" in text:
        return "any"
    if other_side in ("number", "any") and _NUMBER.fullmatch(text):
        return other_side
    return "boolean" if other_side == "boolean" and text.lower() in ("true", "false", "0", "1") else "string"


ON_DIFY = Semantics(_type_of_text, how_to_join="Join the branches in a variable aggregator, and read that.")


class NodeReader(ABC):
    """Fills in what one node reads and gives. A subclass knows how its dialect writes a selector."""

    def __init__(self, node: Node, reading: Reading) -> None:
        self.node, self.params, self.report = node, node.params, reading.report
        if node.type in ("iteration", "loop"):
            node.ports = (BODY, "")
        for param, outputs in _DERIVED.get(node.type, {}).items():
            if source := self.parse(self.params.get(param)):
                node.outputs |= {name: Derived(Reference(*source), how) for name, how in outputs.items()}

    @abstractmethod
    def address(self, parts: list[str]) -> Address | None:
        """Give the node, the variable and the path that a selector's parts name."""

    def parse(self, selector: Any) -> Address | None:
        if len(as_list(selector)) < 2 or not all(isinstance(part, str | int) for part in selector):
            return None
        return self.address([str(part) for part in selector])

    def selector(self, value: Any, param: str, **how: Any) -> Reference | None:
        """Record a read, if the value is a selector."""
        if not (address := self.parse(value)):
            return None
        self.node.references.append(Reference(*address, param, **how))
        return self.node.references[-1]

    def tested(self, value: Any, param: str, **how: Any) -> Reference | None:
        """Record the variable of a condition. Only the very first condition is sure to be evaluated."""
        return self.selector(value, param, if_missing="may fail" if self.node.conditions else "fails", **how)

    def bind(self, rows: Iterable[tuple[str, Any]], param: str, unused: Container[str] = ()) -> Bindings:
        """Record named inputs, which are null where their variable is missing."""
        return {
            name: self.selector(value, param, if_missing="ignored" if name in unused else "null")
            for name, value in rows
        }

    def join(self, selectors: Any, param: str) -> Reference | None:
        """Record an aggregator's variables, and give the first."""
        sources = [
            self.selector(each, param, if_missing="ignored", joined=True) for each in as_list(selectors)
        ]
        return next(filter(None, sources), None)


def place(node: Node, container: Node | None) -> None:
    if container and container.action == "loop" and container is not node:
        node.parent = container.id


def within_border(source: Node, target: Node, reading: Reading, crossing: str, fix: str) -> bool:
    """Tell whether an edge counts. One across a container's border is reported as `crossing`, except the entry."""
    if target.parent == source.id and Edge(source.id, BODY, target.id) in reading.edges:
        return False
    if source.parent != target.parent:
        reading.report(error("illegal-edge", source.id, crossing, fix))
    return source.parent == target.parent
