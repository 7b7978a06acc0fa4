"""What every dialect checks while it reads: layout against JSON Schema, ids, and the ends of edges."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import jsonschema_rs

from flowassay.errors import quote, suggest
from flowassay.inputs.validation import expectation, key_path
from flowassay.platforms.catalogue import ERROR, Catalogue
from flowassay.platforms.graph import MAX_EDGES, MAX_NODES, Edge, Node
from flowassay.platforms.rules import error
from flowassay.platforms.schema import Schema, params_schema
from flowassay.records import Finding

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_SCHEMA_ERRORS = 50


class Reading:
    """Findings, nodes and edges as one answer is read."""

    def __init__(self, shapes: "Shapes") -> None:
        self.shapes = shapes
        self.findings: list[Finding] = []
        self.nodes: dict[str, Node] = {}
        self.edges: dict[Edge, None] = {}

    def lists(self, data: Any, nodes_key: str, id_key: str = "id") -> tuple[list[Any], list[Any]] | None:
        """The raw nodes and edges, or None if the answer is no workflow at all."""
        nodes, edges = (listed(at(data, key)) for key in (nodes_key, "edges"))
        if self.is_too_large(len(nodes), len(edges)):
            return None
        found: list[Finding] = []
        for problem in self.shapes.envelope.errors(data):
            path = list(problem.absolute_path)
            owner = nodes[int(path[1])] if len(path) > 1 and path[0] == nodes_key else None
            found += _envelope_findings(problem, str(at(owner, id_key) or ""))
        self.findings += _distinct(found)
        nodes = [node for node in nodes if isinstance(at(node, id_key), str | int)]
        return (nodes, edges) if nodes else None

    def is_too_large(self, nodes: int, edges: int) -> bool:
        if too_large := nodes > MAX_NODES or edges > MAX_EDGES:
            limits = f"{MAX_NODES:,} nodes or {MAX_EDGES:,} edges"
            self.findings.append(error("too-large", "", f"The workflow has more than {limits}."))
        return too_large

    def is_new(self, name: str) -> bool:
        if name in self.nodes:
            message = f"Two nodes are both {quote(name)}."
            self.findings.append(error("duplicate-id", name, message, "Rename one of them."))
        return name not in self.nodes

    def add_node(self, name: str, kind: Any, params: Any) -> Node | None:
        if not isinstance(kind, str) or not self.is_new(name):
            return None
        catalogue = self.shapes.catalogue
        spec = catalogue.nodes.get(kind)
        node = self.nodes[name] = Node(name, kind, mapped(params), spec)
        if spec is None:
            node.outputs_known = False
            message = f"There is no node type {quote(kind)}."
            self.findings.append(error("unknown-node-type", name, message, suggest(kind, catalogue.nodes)))
            return node
        node.ports, node.error_outputs = spec.ports, (ERROR,) * spec.can_fail
        node.outputs = {**spec.outputs, **({ERROR: "string"} if spec.can_fail else {})}
        if problems := self.shapes.params[kind].errors(node.params):
            self.findings += _distinct(
                each for problem in problems for each in _param_findings(problem, node)
            )
        return node

    def joins_nodes(self, source: str, target: str) -> bool:
        absent = [end for end in dict.fromkeys((source, target)) if end not in self.nodes]
        for end in absent:
            known = [
                self.nodes[each].title or each if each in self.nodes else each for each in (source, target)
            ]
            message = (
                f"The edge from {quote(known[0])} to {quote(known[1])} names {quote(end)}, which is no node."
            )
            titled = self.shapes.catalogue.dialect == "dify"
            fix = "Remove the edge, or restore the node." if titled else suggest(end, islice(self.nodes, 50))
            self.findings.append(error("dangling-edge", source, message, fix))
        return not absent


class _Validator:
    """jsonschema-rs says quickly that nothing is wrong. Only faults pay for jsonschema, which explains them."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @cached_property
    def _quick(self) -> Any:
        return jsonschema_rs.Draft202012Validator(self.schema, validate_formats=False)

    def errors(self, value: Any) -> "list[ValidationError]":
        with suppress(ValueError):
            if self._quick.is_valid(value):
                return []
        from jsonschema import Draft202012Validator

        return list(islice(Draft202012Validator(self.schema).iter_errors(value), MAX_SCHEMA_ERRORS))


class Shapes:
    """A catalogue's validators, built once."""

    def __init__(self, catalogue: Catalogue, envelope: Schema) -> None:
        self.catalogue = catalogue
        self.envelope = _Validator(envelope)
        self.params = {
            name: _Validator(params_schema(node, catalogue)) for name, node in catalogue.nodes.items()
        }


def at(value: Any, *keys: str) -> Any:
    """What lies under these keys, or None where the layout is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def mapped(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    return list({(each.code, each.node, each.message): each for each in findings}.values())


def _unknown_keys(problem: "ValidationError") -> Iterator[tuple[str, str]]:
    known = problem.schema["properties"]
    for key in islice((key for key in problem.instance if key not in known), MAX_SCHEMA_ERRORS):
        yield quote(key), suggest(key, known)


def _absent_keys(problem: "ValidationError") -> list[str]:
    return [key for key in problem.validator_value if key not in problem.instance]


def _envelope_findings(problem: "ValidationError", node: str) -> Iterator[Finding]:
    place = key_path(problem.absolute_path) or "The workflow"
    if problem.validator == "additionalProperties":
        # Beside a missing key, a strange one is that key misnamed: a fault of shape, not an invention.
        misnamed = any(key not in problem.instance for key in problem.schema["required"])
        for key, fix in _unknown_keys(problem):
            yield error(
                "wrong-shape" if misnamed else "unknown-field",
                node,
                f"{place} cannot have the key {key}.",
                fix,
            )
    elif problem.validator == "required":
        for key in _absent_keys(problem):
            yield error("wrong-shape", node, f"{place} lacks the key {quote(key)}.")
    else:
        yield error("wrong-shape", node, f"{place} {expectation(problem)}.")


def _param_findings(problem: "ValidationError", node: Node) -> Iterator[Finding]:
    path = list(problem.absolute_path)
    place = key_path(path)
    if problem.validator == "additionalProperties":
        for key, fix in _unknown_keys(problem):
            yield error("unknown-parameter", node.id, f"{place or node.type} has no parameter {key}.", fix)
    elif problem.validator == "required":
        for key in _absent_keys(problem):
            yield error(
                "missing-parameter", node.id, f"{place or node.type} needs the parameter {quote(key)}."
            )
    elif problem.validator == "enum":
        if not (node.action == "condition" and path[-1] == "op"):
            fix = suggest(problem.instance, map(str, problem.validator_value))
            yield error("unknown-enum-value", node.id, f"{place} cannot be {quote(problem.instance)}.", fix)
    else:
        yield error("parameter-type", node.id, f"{place} {expectation(problem)}.")
