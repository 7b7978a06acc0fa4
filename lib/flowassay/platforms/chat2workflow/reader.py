"""Chat2Workflow's dialect: `nodes_info` with positional parameters, and edges as [source, port, target]."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.platforms.catalogue import NodeType
from flowassay.platforms.dify.semantics import BODY, ON_DIFY, Address, NodeReader, place, within_border
from flowassay.platforms.graph import (
    ABSENT,
    FILE_ATTRIBUTES,
    Condition,
    Derived,
    Node,
    Reference,
    Script,
    Workflow,
)
from flowassay.platforms.reading import Reading, as_list, matches_in
from flowassay.platforms.rules import WIRING, Findings, error, rule, warning
from flowassay.platforms.schema import TEXT, having, some

_NODE = having(["id", "type", "param"], id=TEXT, type=TEXT, param={"type": "object"})
_EDGE = {"type": "array", "minItems": 3, "maxItems": 3, "prefixItems": [TEXT, {"type": "integer"}, TEXT]}
ENVELOPE = having(["nodes_info", "edges"], nodes_info=some(_NODE), edges={"type": "array", "items": _EDGE})

_IN_TEXT = re.compile(r"""\{\{#['"]?([\w-]{1,50})['"]?\.([\w.]{1,300})#\}\}""")
_NOT_INTERPOLATED = ("code", "template")
_SEMANTICS = replace(ON_DIFY, collections=("array", "string"))


def read(data: Any, reading: Reading) -> Workflow | None:
    lists = reading.lists(data, "nodes_info")
    if lists is None:
        return None
    for raw in lists[0]:
        reading.add_node(str(raw["id"]), raw.get("type"), raw.get("param"))
    if not reading.nodes:
        return None
    for node in reading.nodes.values():
        place(node, reading.nodes.get(node.id.rpartition("-")[0]))
        if node.spec:
            reader = _Reader(node, reading)
            reader.declared_references(node.spec)
            _READERS.get(node.type, lambda _: None)(reader)
        if node.parent and node.type == "iteration-start":
            reading.connect(node.parent, BODY, node.id)
    reading.findings += _listed_too_late(reading.nodes)
    for raw in lists[1]:
        if isinstance(raw, list) and len(raw) >= 2 and reading.joins_nodes(str(raw[0]), str(raw[-1])):
            port = str(raw[1]) if len(raw) == 3 else "0"
            _add_edge(reading.nodes[str(raw[0])], port, reading.nodes[str(raw[-1])], reading)
    return Workflow(reading.catalogue, reading.nodes, list(reading.edges), _SEMANTICS)


@rule("listed-too-late", WIRING, "A Chat2Workflow node is listed after one that reads it.", adjusts=True)
def _listed_too_late(nodes: dict[str, Node]) -> Findings:
    """The dialect is converted node by node, and a variable is looked up among the nodes converted so far."""
    position = {name: number for number, name in enumerate(nodes)}
    for node in nodes.values():
        read = [each.node for each in node.references if not each.collected]
        if later := [name for name in read if position.get(name, 0) > position[node.id]]:
            message = f"It reads {quote(later[0])}, which nodes_info lists after it."
            yield error("listed-too-late", node.id, message, "List each node before those that read it.")


def _add_edge(source: Node, port: str, target: Node, reading: Reading) -> None:
    crossing = f"The edge from {quote(source.id)} to {quote(target.id)} crosses an iteration's border."
    fix = "A body starts at its iteration-start and returns its result through output_selector."
    if not within_border(source, target, reading, crossing, fix):
        return
    if source.action != "condition":
        if port != "0" and source.spec:
            message = f"{source.type} has only port 0, so the edge to {quote(target.id)} leaves by that."
            reading.report(warning("unknown-branch", source.id, message))
        port = ""
    elif port not in source.ports:
        message = f"{source.type} has no port {port[:20]} (the edge to {quote(target.id)})."
        reading.report(error("unknown-branch", source.id, message))
    reading.connect(source.id, port, target.id)


def _rows(value: Any, width: int) -> list[list[Any]]:
    return [row for row in as_list(value) if isinstance(row, list) and len(row) >= width]


class _Reader(NodeReader):
    def address(self, parts: list[str]) -> Address | None:
        if len(parts) != 2:
            return None
        # A variable's name may hold dots. Only a file's attributes are reached through one.
        field, _, attribute = parts[0].rpartition(".")
        if field and attribute in FILE_ATTRIBUTES:
            return parts[1], field, (attribute,)
        return parts[1], parts[0], ()

    def declared_references(self, spec: NodeType) -> None:
        for name, param in spec.params.items():
            value, accepts = self.params.get(name), tuple(param.selects)
            if param.selects and param.schema:
                how = {"collected": True, "if_missing": "null"} if name == "output_selector" else {}
                self.selector(value, name, accepts=accepts, **how)
            elif name not in _NOT_INTERPOLATED and (isinstance(value, str) or "{{#" in str(value)):
                for source, selector in matches_in(value, _IN_TEXT):
                    field, *path = selector.split(".")
                    self.node.references.append(Reference(source, field, tuple(path), name, accepts))

    def declare(self, param: str, name_at: int = 0) -> None:
        declared = self.params.get(param)
        rows = _rows(declared, name_at + 2)
        self.node.outputs |= {str(row[name_at]): str(row[name_at + 1]) for row in rows}
        self.node.outputs_known = isinstance(declared, list) and len(rows) == len(declared)

    def bindings(self, param: str) -> dict[str, Reference]:
        rows = [(str(row[0]), row[1]) for row in _rows(self.params.get(param), 2)]
        return {name: reference for name, reference in self.bind(rows, param).items() if reference}

    def end(self) -> None:
        self.node.returns = self.bindings("outputs")

    def template(self) -> None:
        inputs = self.bindings("variables")
        if isinstance(text := self.params.get("template"), str):
            self.node.scripts.append(Script("jinja2", text, {**inputs}))

    def code(self) -> None:
        inputs = self.bindings("variables")
        self.declare("outputs")
        if self.node.outputs_known and isinstance(text := self.params.get("code"), str):
            outputs = {name: str(kind) for name, kind in self.node.outputs.items()}
            self.node.scripts.append(Script("python3", text, {**inputs}, outputs))

    def classifier(self) -> None:
        self.node.ports = tuple(map(str, range(len(as_list(self.params.get("classes"))))))

    def if_else(self) -> None:
        cases = _rows(self.params.get("cases"), 2)
        # A case without conditions spells out the ELSE that every if-else has anyway.
        spells_else = bool(cases) and not cases[-1][1]
        self.node.ports = tuple(map(str, range(len(cases) if spells_else else len(cases) + 1)))
        for row in (row for case in cases for row in _rows(case[1], 2)):
            if left := self.tested(row[0], "cases"):
                self.node.conditions.append(Condition(left, str(row[1]), row[2] if len(row) > 2 else ABSENT))

    def aggregator(self) -> None:
        if first := self.join(self.params.get("variables"), "variables"):
            self.node.outputs["output"] = Derived(first)


_READERS: dict[str, Callable[[_Reader], None]] = {
    "start": lambda reader: reader.declare("variables"),
    "end": _Reader.end,
    "code": _Reader.code,
    "template-transform": _Reader.template,
    "parameter-extractor": lambda reader: reader.declare("parameters", name_at=1),
    "question-classifier": _Reader.classifier,
    "if-else": _Reader.if_else,
    "variable-aggregator": _Reader.aggregator,
}
