"""The one graph type that every dialect is read into, and the questions that checks ask of it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, Literal

import networkx as nx
from msgspec import Struct

from flowassay.errors import quote
from flowassay.platforms.catalogue import ERROR, TRIGGERS, Catalogue, NodeType
from flowassay.platforms.routes import Routes

MAX_NODES = 1_000
MAX_EDGES = 5_000
MAX_ROUTES = 1 << 16
FILE_ATTRIBUTES = dict.fromkeys(
    ("type", "name", "mime_type", "transfer_method", "url", "extension", "related_id"), "string"
) | {"size": "number"}


class Reference(Struct, frozen=True):
    """A read of another node's output.

    `accepts` lists the types that the reader can take; empty means all. `if_missing` is what the
    reader does when that node was skipped. `collected` marks a loop reading from its own body, and
    `paired` an n8n read that follows each item back along the edges.
    """

    node: str
    field: str
    path: tuple[str, ...] = ()
    param: str = ""
    accepts: tuple[str, ...] = ()
    if_missing: Literal["fails", "may fail", "null", "text", "ignored"] = "fails"
    collected: bool = False
    paired: bool = False

    def __str__(self) -> str:
        return ".".join((self.node, self.field, *self.path))


class Derived(Struct, frozen=True):
    """An output whose type follows from an input's."""

    source: Reference
    how: Literal["same", "item", "array", "text"] = "same"


ABSENT: Any = object()


class Comparison(Struct, frozen=True):
    """Each side is a Reference or a literal."""

    left: Any
    operator: str
    right: Any = ABSENT


class Assignment(Struct, frozen=True):
    """`value` is a Reference, or ABSENT for a constant or none."""

    target: Reference
    operation: str
    value: Any


class Script(Struct, frozen=True):
    """Code or a template inside a node, with the inputs and the outputs that the node declares for it."""

    language: Literal["python3", "javascript", "jinja2"]
    text: str
    inputs: dict[str, Reference | None]
    outputs: dict[str, str] = {}


@dataclass
class Node:
    """`spec` is None for an unknown type. `ports` exclude one another, except a loop's two."""

    id: str
    type: str
    params: dict[str, Any]
    spec: NodeType | None
    ports: tuple[str, ...] = ("",)
    outputs: dict[str, str | Derived] = field(default_factory=dict)
    outputs_known: bool = True
    references: list[Reference] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    returns: dict[str, Reference] = field(default_factory=dict)
    parent: str | None = None
    title: str = ""
    scripts: list[Script] = field(default_factory=list)
    error_outputs: tuple[str, ...] = ()
    assignments: list[Assignment] = field(default_factory=list)
    disabled: bool = False
    version: float = 1

    def __post_init__(self) -> None:
        self.action: str = self.spec.effect.action if self.spec else "unknown"

    @property
    def can_fail(self) -> bool:
        return bool(self.spec and self.spec.can_fail)

    def param(self, role: str) -> Any:
        """The parameter that plays `role` in this node's action, or its default."""
        name = self.spec.effect.param(role) if self.spec else role
        declared = self.spec.params.get(name) if self.spec else None
        return self.params.get(name, declared.default if declared else None)


class Edge(Struct, frozen=True):
    source: str
    port: str
    target: str
    inlet: int = 0


@dataclass
class Workflow:
    """Every edge joins two nodes that exist. A loop's first port enters its body.

    `namespaces` holds the typed variables that belong to no node, or None where any name may exist.
    """

    catalogue: Catalogue
    nodes: dict[str, Node]
    edges: list[Edge]
    namespaces: dict[str, dict[str, str] | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def title(self, name: str) -> str:
        return (self.nodes[name].title if name in self.nodes else "") or name

    def named(self, name: str) -> str:
        """A node as a message mentions it."""
        return quote(self.title(name))

    def shown(self, reference: Reference) -> str:
        return ".".join(filter(None, (self.title(reference.node), reference.field, *reference.path)))

    @cached_property
    def digraph(self) -> "nx.DiGraph[str]":
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from((edge.source, edge.target) for edge in self.edges)
        return graph

    @cached_property
    def incoming(self) -> dict[str, list[Edge]]:
        edges = defaultdict(list)
        for edge in self.edges:
            edges[edge.target].append(edge)
        return edges

    @cached_property
    def outgoing(self) -> dict[str, list[Edge]]:
        edges = defaultdict(list)
        for edge in self.edges:
            edges[edge.source].append(edge)
        return edges

    @cached_property
    def triggers(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.action in TRIGGERS]

    @cached_property
    def reachable(self) -> set[str]:
        return self.reached_from([node.id for node in self.triggers])

    def reached_from(self, starts: list[str], avoiding: tuple[str, str] | None = None) -> set[str]:
        """The nodes that `starts` lead to, themselves included, without using one (node, port)."""
        seen, pending = set(starts), list(starts)
        while pending:
            for edge in self.outgoing[pending.pop()]:
                if edge.target not in seen and (edge.source, edge.port) != avoiding:
                    seen.add(edge.target)
                    pending.append(edge.target)
        return seen

    @cached_property
    def order(self) -> list[str] | None:
        """The nodes with each after its predecessors, or None if there is a cycle."""
        position = {name: number for number, name in enumerate(self.nodes)}
        if all(position[edge.source] < position[edge.target] for edge in self.edges):
            return list(self.nodes)
        try:
            return list(nx.topological_sort(self.digraph))
        except nx.NetworkXUnfeasible:
            return None

    @cached_property
    def upstream(self) -> dict[str, set[str]]:
        if self.order is None:
            return {node: nx.ancestors(self.digraph, node) for node in self.nodes}
        upstream: dict[str, set[str]] = {}
        for node in self.order:
            sources = {edge.source for edge in self.incoming[node]}
            upstream[node] = sources.union(*(upstream[source] for source in sources))
        return upstream

    def loops_around(self, node: str) -> Iterator[str]:
        parent = self.nodes[node].parent
        for _ in self.nodes:
            if parent is None:
                return
            yield parent
            parent = self.nodes[parent].parent

    @cached_property
    def routes(self) -> Routes | None:
        """None if there is a cycle, or there are too many routes."""
        return self.routes_through(self.order) if self.order is not None else None

    def routes_through(self, order: list[str]) -> Routes | None:
        decisions = {}
        for name in order:
            ports = self.nodes[name].ports if self.nodes[name].action != "loop" else ()
            ports += (ERROR,) * any(edge.port == ERROR for edge in self.outgoing[name])
            if len(ports) > 1:
                decisions[name] = ports
        if prod(map(len, decisions.values())) > MAX_ROUTES:
            return None
        routes = Routes(decisions)
        for name in order:
            entries = [(edge.source, edge.port) for edge in self.incoming[name]]
            routes.add(name, entries, self.nodes[name].action in TRIGGERS)
        return routes

    def type_of(self, value: Any, depth: int = 0) -> str:
        """The type of a literal or a Reference, or "any" where only a run could tell."""
        if not isinstance(value, Reference):
            return type_of_value(value)
        node = self.nodes.get(value.node)
        outputs = node.outputs if node else self.namespaces.get(value.node) or {}
        kind = outputs.get(value.field, "any")
        if depth > 50:
            return "any"
        if value.path:
            is_file = self.type_of(Reference(value.node, value.field), depth + 1) == "file"
            return FILE_ATTRIBUTES.get(value.path[0], "any") if is_file else "any"
        if isinstance(kind, str):
            return kind
        source = self.type_of(kind.source, depth + 1)
        match kind.how:
            case "item":
                return source[6:-1] if source.startswith("array[") else "any"
            case "array":
                return "array" if source == "any" else source if is_a(source, "array") else f"array[{source}]"
            case "text":
                return "any" if source == "any" else "array[string]" if is_a(source, "array") else "string"
        return source


def type_of_value(value: Any) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")


def is_a(kind: str, wanted: str) -> bool:
    """Whether a value of type `kind` can be what is `wanted`. A date is text of a certain form."""
    if "any" in (kind, wanted) or (kind, wanted) == ("date", "string"):
        return True
    return kind == wanted or ("array" in (kind, wanted) and kind[:5] == wanted[:5])
