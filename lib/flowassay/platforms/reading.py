"""What every platform checks while it reads: layout against JSON Schema, ids, and the ends of edges."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at, strings_in
from flowassay.inputs.violations import Validator, Violation
from flowassay.platforms.catalogue import ERROR, Catalogue
from flowassay.platforms.graph import MAX_EDGES, MAX_NODES, Edge, Node
from flowassay.platforms.rules import ENUMS, INVENTED, SCHEMA, STRUCTURE, WIRING, Findings, error, rule
from flowassay.records import Finding


class Reading:
    """Findings, nodes and edges as one answer is read."""

    def __init__(self, catalogue: Catalogue, layout: Validator, params: Mapping[str, Validator]) -> None:
        self.catalogue, self._layout, self._params = catalogue, layout, params
        self.findings: list[Finding] = []
        self.nodes: dict[str, Node] = {}
        self.edges: dict[Edge, None] = {}

    def report(self, finding: Finding) -> None:
        self.findings.append(finding)

    def connect(self, source: str, port: str, target: str, inlet: int = 0) -> None:
        self.edges[Edge(source, port, target, inlet)] = None

    def lists(self, data: Any, nodes_key: str, id_key: str = "id") -> tuple[list[Any], list[Any]] | None:
        """The raw nodes and edges, or None if the answer is no workflow at all."""
        nodes, edges = (as_list(at(data, key)) for key in (nodes_key, "edges"))
        if self.is_too_large(len(nodes), len(edges)):
            return None
        found = []
        for fault in self._layout.faults(data):
            path = fault.path
            owner = nodes[int(path[1])] if len(path) > 1 and path[0] == nodes_key else None
            found.append(_layout_finding(fault, str(at(owner, id_key) or "")))
        self.findings += distinct(found)
        nodes = [node for node in nodes if isinstance(at(node, id_key), str | int)]
        return (nodes, edges) if nodes else None

    def is_too_large(self, nodes: int, edges: int) -> bool:
        if too_large := nodes > MAX_NODES or edges > MAX_EDGES:
            limits = f"{MAX_NODES:,} nodes or {MAX_EDGES:,} edges"
            self.report(error("too-large", "", f"The workflow has more than {limits}."))
        return too_large

    @rule("duplicate-id", STRUCTURE, "Two nodes share an id.", SCHEMA, adjusts=True)
    def is_new(self, name: str) -> bool:
        if name in self.nodes:
            message = f"Two nodes are both {quote(name)}."
            self.report(error("duplicate-id", name, message, "Rename one of them."))
        return name not in self.nodes

    @rule("unknown-node-type", INVENTED, "The platform has no such node type.", SCHEMA)
    def add_node(self, name: str, kind: Any, params: Any) -> Node | None:
        if not isinstance(kind, str) or not self.is_new(name):
            return None
        spec = self.catalogue.nodes.get(kind)
        node = self.nodes[name] = Node(name, kind, as_dict(params), spec)
        if spec is None:
            node.outputs_known = False
            message = f"There is no node type {quote(kind)}."
            self.report(error("unknown-node-type", name, message, suggest(kind, self.catalogue.nodes)))
            return node
        node.ports, node.outputs = spec.ports, {**spec.outputs}
        if spec.can_fail:
            node.error_outputs, node.outputs[ERROR] = (ERROR,), "string"
        if faults := self._params[kind].faults(node.params):
            self.findings += distinct(_param_findings(faults, node))
        return node

    @rule("dangling-edge", WIRING, "An edge names a node that does not exist.")
    def joins_nodes(self, source: str, target: str) -> bool:
        if source in self.nodes and target in self.nodes:
            return True
        for end in [end for end in dict.fromkeys((source, target)) if end not in self.nodes]:
            start, stop = (quote(self._title(each)) for each in (source, target))
            message = f"The edge from {start} to {stop} names {quote(end)}, which is no node."
            # Where nodes have titles, their ids are made by an editor, and nobody mistyped one.
            titled = any(node.title for node in self.nodes.values())
            fix = "Remove the edge, or restore the node." if titled else suggest(end, islice(self.nodes, 50))
            self.report(error("dangling-edge", source, message, fix))
        return False

    def _title(self, name: str) -> str:
        return (self.nodes[name].title if name in self.nodes else "") or name


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def matches_in(value: Any, pattern: re.Pattern[str]) -> list[Any]:
    """List the pattern's distinct matches in all the texts within a value."""
    if isinstance(value, str):
        return list(dict.fromkeys(pattern.findall(value)))
    return list(dict.fromkeys(each for text in strings_in(value) for each in pattern.findall(text)))


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Keep the last of the findings that say the same of one node."""
    return list({(each.code, each.node, each.message): each for each in findings}.values())


@rule(
    "wrong-shape",
    STRUCTURE,
    "The workflow, a node or an edge is not laid out as documented.",
    SCHEMA,
    adjusts=True,
)
@rule(
    "unknown-field",
    INVENTED,
    "The workflow, a node or an edge has an undocumented key.",
    SCHEMA,
    adjusts=True,
)
def _layout_finding(fault: Violation, node: str) -> Finding:
    place = fault.place or "The workflow"
    if fault.kind == "unknown":
        # Beside a missing key, a strange one is that key misnamed: a fault of shape, not an invention.
        misnamed = any(key not in fault.value for key in fault.schema["required"])
        code = "wrong-shape" if misnamed else "unknown-field"
        return error(code, node, f"{place} cannot have the key {quote(fault.key)}.", fault.fix)
    problem = f"lacks the key {quote(fault.key)}" if fault.kind == "missing" else fault.expectation
    return error("wrong-shape", node, f"{place} {problem}.")


@rule("unknown-version", INVENTED, "The node type has no such version.", SCHEMA)
@rule(
    "ignored-parameter",
    STRUCTURE,
    "A parameter or sub-node has no effect with the node's other settings.",
    SCHEMA,
)
@rule("missing-parameter", STRUCTURE, "A required parameter is missing.", SCHEMA)
@rule("unknown-parameter", INVENTED, "The node type has no such parameter.", SCHEMA, adjusts=True)
@rule("parameter-type", STRUCTURE, "A parameter has the wrong type or layout.", SCHEMA, adjusts=True)
@rule("unknown-enum-value", INVENTED, "A value is not among those allowed.", ENUMS)
def _param_findings(faults: Iterable[Violation], node: Node) -> Findings:
    for fault in faults:
        place, key = fault.place or node.type, quote(fault.key)
        if fault.kind == "unknown":
            yield error("unknown-parameter", node.id, f"{place} has no parameter {key}.", fault.fix)
        elif fault.kind == "missing":
            yield error("missing-parameter", node.id, f"{place} needs the parameter {key}.")
        elif fault.kind == "other":
            yield error("parameter-type", node.id, f"{place} {fault.expectation}.")
        elif not (node.action == "condition" and fault.path[-1] == "op"):
            message = f"{place} cannot be {quote(fault.value)}."
            yield error("unknown-enum-value", node.id, message, fault.fix)
