"""What every dialect checks while it reads: layout against JSON Schema, ids, and the ends of edges."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from flowassay.errors import quote, suggest
from flowassay.records import Finding
from flowassay.validation import expectation, key_path
from flowassay.workflow.catalogue import ERROR, Catalogue
from flowassay.workflow.graph import MAX_EDGES, MAX_NODES, Edge, Node
from flowassay.workflow.rules import error
from flowassay.workflow.schema import Schema, params_schema

MAX_SCHEMA_ERRORS = 50


class Reading:
    """Findings, nodes and edges as one answer is read."""

    def __init__(self, shapes: "Shapes") -> None:
        self.shapes = shapes
        self.findings: list[Finding] = []
        self.nodes: dict[str, Node] = {}
        self.edges: dict[Edge, None] = {}

    def lists(self, data: Any, nodes_key: str) -> tuple[list[Any], list[Any]] | None:
        """The raw nodes and edges, or None if the answer is no workflow at all."""
        nodes, edges = (data.get(nodes_key), data.get("edges")) if isinstance(data, dict) else (None, None)
        nodes, edges = (each if isinstance(each, list) else [] for each in (nodes, edges))
        if len(nodes) > MAX_NODES or len(edges) > MAX_EDGES:
            limits = f"{MAX_NODES:,} nodes or {MAX_EDGES:,} edges"
            self.findings.append(error("too-large", "", f"The workflow has more than {limits}."))
            return None
        for problem in islice(self.shapes.envelope.iter_errors(data), MAX_SCHEMA_ERRORS):
            path = list(problem.absolute_path)
            owner = nodes[int(path[1])] if len(path) > 1 and path[0] == nodes_key else None
            node = str(owner.get("id", "")) if isinstance(owner, dict) else ""
            self.findings += _envelope_findings(problem, node)
        self.findings = _distinct(self.findings)
        return (nodes, edges) if any(_is_node(node) for node in nodes) else None

    def add_nodes(self, raw_nodes: list[Any], params_key: str) -> None:
        catalogue = self.shapes.catalogue
        for raw in filter(_is_node, raw_nodes):
            name, kind, params = str(raw["id"]), raw["type"], raw.get(params_key)
            if name in self.nodes:
                self.findings.append(error("duplicate-id", name, f"Two nodes have the id {quote(name)}."))
                continue
            spec = catalogue.nodes.get(kind)
            node = self.nodes[name] = Node(name, kind, params if isinstance(params, dict) else {}, spec)
            if spec is None:
                node.outputs_known = False
                message = f"There is no node type {quote(kind)}."
                self.findings.append(
                    error("unknown-node-type", name, message, suggest(kind, catalogue.nodes))
                )
                continue
            node.ports = spec.ports
            node.outputs = {**spec.outputs, **({ERROR: "string"} if spec.can_fail else {})}
            problems = islice(self.shapes.params[kind].iter_errors(node.params), MAX_SCHEMA_ERRORS)
            self.findings += _distinct(
                each for problem in problems for each in _param_findings(problem, node)
            )

    def joins_nodes(self, source: str, target: str) -> bool:
        absent = [end for end in dict.fromkeys((source, target)) if end not in self.nodes]
        for end in absent:
            message = (
                f"The edge from {quote(source)} to {quote(target)} names {quote(end)}, which is no node."
            )
            self.findings.append(
                error("dangling-edge", source, message, suggest(end, islice(self.nodes, 50)))
            )
        return not absent


class Shapes:
    """A catalogue's validators, built once."""

    def __init__(self, catalogue: Catalogue, envelope: Schema) -> None:
        self.catalogue = catalogue
        self.envelope = Draft202012Validator(envelope)
        self.params = {
            name: Draft202012Validator(params_schema(node, catalogue))
            for name, node in catalogue.nodes.items()
        }


def _is_node(raw: Any) -> bool:
    return isinstance(raw, dict) and isinstance(raw.get("id"), str | int) and isinstance(raw.get("type"), str)


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    return list({(each.code, each.node, each.message): each for each in findings}.values())


def _unknown_keys(problem: ValidationError) -> Iterator[tuple[str, str]]:
    known = problem.schema["properties"]
    for key in islice((key for key in problem.instance if key not in known), MAX_SCHEMA_ERRORS):
        yield quote(key), suggest(key, known)


def _absent_keys(problem: ValidationError) -> list[str]:
    return [key for key in problem.validator_value if key not in problem.instance]


def _envelope_findings(problem: ValidationError, node: str) -> Iterator[Finding]:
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


def _param_findings(problem: ValidationError, node: Node) -> Iterator[Finding]:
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
