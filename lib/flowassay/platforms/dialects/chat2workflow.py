"""Chat2Workflow's dialect: `nodes_info` with positional parameters, and edges as [source, port, target]."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.dialects.shapes import Reading, listed
from flowassay.platforms.graph import (
    ABSENT,
    FILE_ATTRIBUTES,
    Comparison,
    Derived,
    Edge,
    Node,
    Reference,
    Script,
    Workflow,
)
from flowassay.platforms.rules import error, warning
from flowassay.records import Finding

NODES_KEY = "nodes_info"
_TEXT = {"type": "string"}
_NODE = {"type": "object", "required": ["id", "type", "param"]}
_EDGE = {"type": "array", "minItems": 3, "maxItems": 3, "prefixItems": [_TEXT, {"type": "integer"}, _TEXT]}
ENVELOPE = {
    "type": "object",
    "required": [NODES_KEY, "edges"],
    "properties": {
        NODES_KEY: {
            "type": "array",
            "minItems": 1,
            "items": {**_NODE, "properties": {"id": _TEXT, "type": _TEXT, "param": {"type": "object"}}},
        },
        "edges": {"type": "array", "items": _EDGE},
    },
}

_IN_TEXT = re.compile(r"""\{\{#['"]?([\w-]{1,50})['"]?\.([\w.]{1,300})#\}\}""")
_NOT_INTERPOLATED = ("code", "template")
_BODY = "body"


def read(data: Any, reading: Reading) -> Workflow | None:
    lists = reading.lists(data, NODES_KEY)
    if lists is None:
        return None
    for raw in lists[0]:
        reading.add_node(str(raw["id"]), raw.get("type"), raw.get("param"))
    if not reading.nodes:
        return None
    for node in reading.nodes.values():
        container = reading.nodes.get(node.id.rpartition("-")[0])
        node.parent = container.id if container and container.action == "loop" else None
        if node.spec:
            node.references += _declared_references(node)
            _NODE_READERS.get(node.type, lambda _: None)(node)
        if node.parent and node.type == "iteration-start":
            reading.edges[Edge(node.parent, _BODY, node.id)] = None
    reading.findings += _listed_too_late(reading.nodes)
    for raw in lists[1]:
        if isinstance(raw, list) and len(raw) >= 2 and reading.joins_nodes(str(raw[0]), str(raw[-1])):
            port = str(raw[1]) if len(raw) == 3 else "0"
            _add_edge(reading.nodes[str(raw[0])], port, reading.nodes[str(raw[-1])], reading)
    return Workflow(reading.shapes.catalogue, reading.nodes, list(reading.edges))


def _listed_too_late(nodes: dict[str, Node]) -> Iterator[Finding]:
    """The dialect is converted node by node, and a variable is looked up among the nodes converted so far."""
    position = {name: number for number, name in enumerate(nodes)}
    for node in nodes.values():
        later = [
            each.node
            for each in node.references
            if not each.collected and position.get(each.node, 0) > position[node.id]
        ]
        if later:
            message = f"It reads {quote(later[0])}, which nodes_info lists after it."
            yield error("listed-too-late", node.id, message, "List each node before those that read it.")


def _add_edge(source: Node, port: str, target: Node, reading: Reading) -> None:
    if target.parent == source.id and target.type == "iteration-start":
        return
    if source.parent != target.parent:
        message = f"The edge from {quote(source.id)} to {quote(target.id)} crosses an iteration's border."
        fix = "A body starts at its iteration-start and returns its result through output_selector."
        reading.findings.append(error("illegal-edge", source.id, message, fix))
        return
    if source.action != "condition":
        if port != "0" and source.spec:
            message = f"{source.type} has only port 0, so the edge to {quote(target.id)} leaves by that."
            reading.findings.append(warning("unknown-branch", source.id, message))
        port = ""
    elif port not in source.ports:
        message = f"{source.type} has no port {port[:20]} (the edge to {quote(target.id)})."
        reading.findings.append(error("unknown-branch", source.id, message))
    reading.edges[Edge(source.id, port, target.id)] = None


def _selector(value: Any, param: str, **how: Any) -> Reference | None:
    if not (
        isinstance(value, list) and len(value) == 2 and all(isinstance(part, str | int) for part in value)
    ):
        return None
    # A variable's name may hold dots. Only a file's attributes are reached through one.
    field, _, attribute = str(value[0]).rpartition(".")
    if field and attribute in FILE_ATTRIBUTES:
        return Reference(str(value[1]), field, (attribute,), param, **how)
    return Reference(str(value[1]), str(value[0]), (), param, **how)


def _rows(value: Any, width: int) -> list[list[Any]]:
    return [row for row in listed(value) if isinstance(row, list) and len(row) >= width]


def _declared_references(node: Node) -> Iterator[Reference]:
    assert node.spec
    for name, param in node.spec.params.items():
        value = node.params.get(name)
        if param.selects and param.schema:
            how = {"collected": True, "if_missing": "null"} if name == "output_selector" else {}
            if reference := _selector(value, name, accepts=tuple(param.selects), **how):
                yield reference
        elif name not in _NOT_INTERPOLATED and (isinstance(value, str) or "{{#" in str(value)):
            reads = (each for text in strings_in(value) for each in _IN_TEXT.findall(text))
            for source, selector in dict.fromkeys(reads):
                field, *path = selector.split(".")
                yield Reference(source, field, tuple(path), name, tuple(param.selects))


def _derive(node: Node, param: str, **outputs: Any) -> None:
    if source := _selector(node.params.get(param), param):
        node.outputs |= {name: Derived(source, how) for name, how in outputs.items()}


def _declare(node: Node, param: str, name_at: int = 0) -> None:
    declared = node.params.get(param)
    rows = _rows(declared, name_at + 2)
    node.outputs |= {str(row[name_at]): str(row[name_at + 1]) for row in rows}
    node.outputs_known = isinstance(declared, list) and len(rows) == len(declared)


def _bindings(node: Node, param: str) -> dict[str, Reference]:
    pairs = [
        (str(row[0]), _selector(row[1], param, if_missing="null")) for row in _rows(node.params.get(param), 2)
    ]
    node.references += [reference for _, reference in pairs if reference]
    return {name: reference for name, reference in pairs if reference}


def _read_template(node: Node) -> None:
    inputs = _bindings(node, "variables")
    if isinstance(text := node.params.get("template"), str):
        node.scripts.append(Script("jinja2", text, {**inputs}))


def _read_end(node: Node) -> None:
    node.returns = _bindings(node, "outputs")


def _read_code(node: Node) -> None:
    inputs = _bindings(node, "variables")
    _declare(node, "outputs")
    if node.outputs_known and isinstance(text := node.params.get("code"), str):
        node.scripts.append(
            Script("python3", text, {**inputs}, {name: str(kind) for name, kind in node.outputs.items()})
        )


def _read_classifier(node: Node) -> None:
    classes = node.params.get("classes")
    node.ports = tuple(map(str, range(len(listed(classes)))))


def _read_if_else(node: Node) -> None:
    cases = _rows(node.params.get("cases"), 2)
    # A case without conditions spells out the ELSE that every if-else has anyway.
    spells_else = bool(cases) and not cases[-1][1]
    node.ports = tuple(map(str, range(len(cases) + (not spells_else))))
    for row in (row for case in cases for row in _rows(case[1], 2)):
        if left := _selector(row[0], "cases"):
            right = row[2] if len(row) > 2 else ABSENT
            # Only the very first condition is sure to be evaluated.
            node.references.append(replace(left, if_missing="may fail") if node.comparisons else left)
            node.comparisons.append(Comparison(left, str(row[1]), right))


def _read_aggregator(node: Node) -> None:
    selectors = (
        _selector(row, "variables", if_missing="ignored") for row in _rows(node.params.get("variables"), 2)
    )
    node.references += filter(None, selectors)
    if node.references:
        node.outputs["output"] = Derived(node.references[0])


def _read_iteration(node: Node) -> None:
    node.ports = (_BODY, "")
    _derive(node, "iterator_selector", item="item")
    _derive(node, "output_selector", output="array")


_NODE_READERS = {
    "start": lambda node: _declare(node, "variables"),
    "end": _read_end,
    "code": _read_code,
    "template-transform": _read_template,
    "parameter-extractor": lambda node: _declare(node, "parameters", name_at=1),
    "question-classifier": _read_classifier,
    "if-else": _read_if_else,
    "variable-aggregator": _read_aggregator,
    "iteration": _read_iteration,
    "document-extractor": lambda node: _derive(node, "variable_selector", text="text"),
    "list-operator": lambda node: _derive(
        node, "variable", result="same", first_record="item", last_record="item"
    ),
}
