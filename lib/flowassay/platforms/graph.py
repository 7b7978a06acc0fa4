"""The one graph type that every platform's workflow is read into, and the questions that checks ask of it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any, Literal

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

IfMissing = Literal["fails", "may fail", "null", "text", "ignored"]


class Reference(Struct, frozen=True):
    """A read of another node's output.

    `accepts` lists the types that the reader can take; empty means all. `if_missing` is what the
    reader does when that node was skipped. `collected` marks a loop reading from its own body,
    `joined` one of several reads of which the first that is set is passed on, and `paired` a read
    that follows each item back along the edges.
    """

    node: str
    field: str
    path: tuple[str, ...] = ()
    param: str = ""
    accepts: tuple[str, ...] = ()
    if_missing: IfMissing = "fails"
    collected: bool = False
    joined: bool = False
    paired: bool = False


class Derived(Struct, frozen=True):
    """An output whose type follows from an input's."""

    source: Reference
    how: Literal["same", "item", "array", "text"] = "same"


ABSENT: Any = object()


class Condition(Struct, frozen=True):
    """A test of two values, each a Reference or a literal. `by_attribute` tests files by what they are."""

    left: Any
    operator: str
    right: Any = ABSENT
    by_attribute: bool = False


class Assignment(Struct, frozen=True):
    """A write to a variable. `value` is a Reference, or ABSENT for a constant or none."""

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
    """A step. `spec` is None for an unknown type. `ports` exclude one another, except a loop's two.

    `settings` are its `params` as the engine takes them, which differ where a dialect is converted.
    `lookalikes` are the texts that resemble a reference and are none, with what each seems to read.
    """

    id: str
    type: str
    params: dict[str, Any]
    spec: NodeType | None
    ports: tuple[str, ...] = ("",)
    outputs: dict[str, str | Derived] = field(default_factory=dict)
    outputs_known: bool = True
    references: list[Reference] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    returns: dict[str, Reference] = field(default_factory=dict)
    parent: str | None = None
    title: str = ""
    scripts: list[Script] = field(default_factory=list)
    error_outputs: tuple[str, ...] = ()
    assignments: list[Assignment] = field(default_factory=list)
    disabled: bool = False
    version: float = 1
    port_titles: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    lookalikes: dict[str, Reference] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.action: str = self.spec.effect.action if self.spec else "unknown"

    def port_title(self, port: str) -> str:
        """Give a branch as people know it, where its name is only an id."""
        return self.port_titles.get(port, port or "success")

    @property
    def can_fail(self) -> bool:
        return bool(self.spec and self.spec.can_fail)

    @property
    def carries_record(self) -> bool:
        return self.action in ("write", "send") and self.param("values") is not None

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


class Semantics(Struct, frozen=True):
    """How a platform treats values, as far as the shared checks need to know.

    `type_of_text` gives the type of a text in a condition, from it and the type of the other side.
    `collections` are the types that `in` can search. `how_to_join` says how to read from a branch
    that may be skipped; where there is such a way, failing for lack of it is an error.
    """

    type_of_text: Callable[[str, str], str] = lambda text, other_side: "string"
    collections: tuple[str, ...] = ("array",)
    indexes_arrays: bool = False
    how_to_join: str = ""


@dataclass
class Workflow:
    """Nodes, and edges that each join two of them. A loop's first port enters its body.

    `namespaces` holds the typed variables that belong to no node, or None where any name may exist.
    """

    catalogue: Catalogue
    nodes: dict[str, Node]
    edges: list[Edge]
    semantics: Semantics = field(default_factory=Semantics)
    namespaces: dict[str, dict[str, str] | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.incoming: dict[str, list[Edge]] = defaultdict(list)
        self.outgoing: dict[str, list[Edge]] = defaultdict(list)
        for edge in self.edges:
            self.incoming[edge.target].append(edge)
            self.outgoing[edge.source].append(edge)

    def with_param(self, node: Node, role: str, value: Any) -> "Workflow":
        """Copy the workflow, with another value for the parameter that plays `role` in one node."""
        name = node.spec.effect.param(role) if node.spec else role
        changed = replace(node, params={**node.params, name: value})
        return replace(self, nodes={**self.nodes, node.id: changed})

    def title(self, name: str) -> str:
        return (self.nodes[name].title if name in self.nodes else "") or name

    def named(self, name: str) -> str:
        """A node as a message mentions it."""
        return quote(self.title(name))

    def shown(self, reference: Reference) -> str:
        return ".".join(filter(None, (self.title(reference.node), reference.field, *reference.path)))

    @cached_property
    def triggers(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.action in TRIGGERS]

    @cached_property
    def starts(self) -> list[str]:
        return [node.id for node in self.triggers]

    @cached_property
    def reachable(self) -> set[str]:
        return self.reached_from(self.starts)

    def stranded_parts(self) -> list[list[Node]]:
        """Group the nodes that never run into their connected parts, in the order of the file."""
        stranded = [name for name in self.nodes if name not in self.reachable]

        def joined(name: str) -> set[str]:
            return {*self.sources(name), *(edge.target for edge in self.outgoing[name])} - self.reachable

        parts = []
        while stranded:
            part = closure(stranded[:1], joined)
            parts.append([self.nodes[name] for name in stranded if name in part])
            stranded = [name for name in stranded if name not in part]
        return parts

    def circles(self) -> list[list[str]]:
        """List the groups of nodes that lead to one another, each sorted by id."""
        if self.order is not None:
            return []
        import networkx as nx  # Slow to import, and most workflows have no cycle.

        graph = nx.DiGraph((edge.source, edge.target) for edge in self.edges)
        groups = sorted(map(sorted, nx.strongly_connected_components(graph)))
        return [group for group in groups if len(group) > 1 or graph.has_edge(group[0], group[0])]

    def sources(self, name: str) -> list[str]:
        return [edge.source for edge in self.incoming[name]]

    def wired_ports(self, name: str) -> set[str]:
        return {edge.port for edge in self.outgoing[name]}

    def targets(self, name: str, port: str) -> list[str]:
        return [edge.target for edge in self.outgoing[name] if edge.port == port]

    def reached_from(self, starts: list[str], avoiding: tuple[str, str] | None = None) -> set[str]:
        """The nodes that `starts` lead to, themselves included, without using one (node, port)."""
        return closure(
            starts, lambda name: (e.target for e in self.outgoing[name] if (name, e.port) != avoiding)
        )

    @cached_property
    def order(self) -> list[str] | None:
        """The nodes with each after its predecessors, or None if there is a cycle."""
        position = {name: number for number, name in enumerate(self.nodes)}
        if all(position[edge.source] < position[edge.target] for edge in self.edges):
            return list(self.nodes)
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(self.nodes, ()))
        for source, target in dict.fromkeys((edge.source, edge.target) for edge in self.edges):
            sorter.add(target, source)
        try:
            return list(sorter.static_order())
        except CycleError:
            return None

    @cached_property
    def upstream(self) -> dict[str, set[str]]:
        if self.order is None:
            return {node: closure([node], self.sources) - {node} for node in self.nodes}
        upstream: dict[str, set[str]] = {}
        for node in self.order:
            sources = set(self.sources(node))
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
        """The routes through the workflow, or None if there is a cycle or there are too many."""
        return self.routes_through(self.order) if self.order is not None else None

    def routes_through(self, order: list[str]) -> Routes | None:
        decisions = {}
        for name in order:
            ports = self.nodes[name].ports if self.nodes[name].action != "loop" else ()
            if ERROR in self.wired_ports(name):
                ports += (ERROR,)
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


def closure(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> set[str]:
    """Collect the nodes in `starts`, and all that `following` leads to from them."""
    seen = set(starts)
    pending = list(seen)
    while pending:
        new = set(following(pending.pop())) - seen
        seen |= new
        pending += new
    return seen


def type_of_value(value: Any) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")


def is_a(kind: str, wanted: str) -> bool:
    """Tell whether a value of type `kind` can be what is `wanted`. A date is text of a certain form."""
    if "any" in (kind, wanted) or (kind, wanted) == ("date", "string"):
        return True
    return kind == wanted or ("array" in (kind, wanted) and kind[:5] == wanted[:5])
