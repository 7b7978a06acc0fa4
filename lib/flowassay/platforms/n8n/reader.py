"""n8n's export: named nodes, and `connections[source][kind][output]` listing where each output leads."""

from collections.abc import Iterator
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.platforms.catalogue import Behaviour, Catalogue, NodeType
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.n8n.expressions import read_expressions
from flowassay.platforms.n8n.nodes import (
    NODE_SETTINGS,
    is_sub_node,
    is_trigger,
    item_fields,
    output_names,
    short_type,
)
from flowassay.platforms.n8n.scheduling import N8nWorkflow
from flowassay.platforms.n8n.scripts import read_scripts
from flowassay.platforms.reading import Reading, as_dict, as_list, distinct
from flowassay.platforms.rules import SCHEMA, STRUCTURE, Findings, error, rule, warning
from flowassay.platforms.schema import TEXT, having, some

_NODE = having(
    ["name", "type"], name=TEXT, type=TEXT, typeVersion={"type": "number"}, parameters={"type": "object"}
)
_OUTPUTS = {"type": "array", "items": {"type": ["array", "null"], "items": having(["node"], node=TEXT)}}
_CONNECTIONS = {
    "type": "object",
    "additionalProperties": {"type": "object", "additionalProperties": _OUTPUTS},
}
ENVELOPE = having(["nodes", "connections"], nodes=some(_NODE), connections=_CONNECTIONS)

MOST_FINDINGS_A_NODE = 20
_ON_ERROR = ("stopWorkflow", "continueRegularOutput", "continueErrorOutput")
_TRIGGER, _STEP = NodeType(effect=Behaviour(action="receive")), NodeType()


def read(data: Any, reading: Reading) -> Workflow | None:
    links = list(_links(data))
    lists = None if reading.is_too_large(0, len(links)) else reading.lists(data, "nodes", "name")
    if lists is None:
        return None
    notes = {str(raw["name"]) for raw in lists[0] if raw.get("type") == "n8n-nodes-base.stickyNote"}
    known = _known_types(reading.catalogue)
    for raw in lists[0]:
        if raw["name"] not in notes and isinstance(raw.get("type"), str) and reading.is_new(str(raw["name"])):
            _add_node(raw, known, reading)
    ids = {str(raw.get("id")): str(raw["name"]) for raw in lists[0]}
    for source, kind, output, target, inlet in links:
        if source in ids and source not in reading.nodes and source not in notes:
            message = f"connections has the id {quote(source)}, where n8n looks for a name."
            reading.report(error("dangling-edge", ids[source], message, f"Write {quote(ids[source])}."))
        elif source not in reading.nodes and source not in notes:
            message = f"connections has an edge to {quote(target)} from {quote(source)}, which is no node."
            reading.report(warning("dangling-edge", target, message, "Remove it, or restore the node."))
        elif notes.isdisjoint((source, target)) and reading.joins_nodes(source, target):
            _add_edge(reading.nodes[source], kind, output, reading.nodes[target], inlet, reading)
    if not reading.nodes:
        reading.report(error("no-trigger", "", "The workflow holds only notes.", "Add a trigger."))
        return None
    # The engine runs the export as it is, not our graph of it.
    settings = {"order": at(data, "settings", "executionOrder"), "export": data}
    return N8nWorkflow(reading.catalogue, reading.nodes, list(reading.edges), settings=settings)


def _links(data: Any) -> Iterator[tuple[str, str, int, str, int]]:
    for source, kinds in as_dict(at(data, "connections")).items():
        for kind, outputs in as_dict(kinds).items():
            for output, targets in enumerate(as_list(outputs)):
                for target in as_list(targets):
                    if isinstance(name := at(target, "node"), str):
                        inlet = target.get("index")
                        yield source, kind, output, name, inlet if isinstance(inlet, int) else 0


def _known_types(catalogue: Catalogue) -> set[str]:
    packages = catalogue.packages.items()
    return {*catalogue.nodes, *(f"{package}.{name}" for package, names in packages for name in names.split())}


def _add_node(raw: dict[str, Any], known: set[str], reading: Reading) -> None:
    name, kind = str(raw["name"]), raw["type"]
    # n8n derives a tool for agents from most nodes.
    exists = not known.isdisjoint((kind, kind.removesuffix("Tool"), kind.removesuffix("HitlTool")))
    spec = reading.catalogue.nodes.get(kind) or (_TRIGGER if is_trigger(kind) else _STEP if exists else None)
    node = reading.nodes[name] = Node(name, kind, as_dict(raw.get("parameters")), spec)
    node.disabled = raw.get("disabled") is True
    node.version = raw["typeVersion"] if isinstance(raw.get("typeVersion"), int | float) else 1
    node.ports = (output_names(node) if exists else None) or ()
    if node.ports and raw.get("onError") == "continueErrorOutput":
        node.ports += ("error",)
    fields = None if node.disabled else item_fields(node)
    node.outputs, node.outputs_known = {**(fields or {})}, fields is not None
    if not exists:
        package = kind.rpartition(".")[0]
        own = package in reading.catalogue.packages or not package
        fix = suggest(kind, sorted(known)) if own else f"The package {package} must be installed."
        reading.report(error("unknown-node-type", name, f"n8n has no built-in node type {quote(kind)}.", fix))
    findings = (*_settings_findings(node, raw), *read_expressions(node), *read_scripts(node))
    reading.findings += distinct(findings)[:MOST_FINDINGS_A_NODE]


@rule(
    "misplaced-setting", STRUCTURE, "A setting of the node stands among its parameters.", SCHEMA, adjusts=True
)
def _settings_findings(node: Node, raw: dict[str, Any]) -> Findings:
    for key in NODE_SETTINGS:
        if key in node.params and (short_type(node), key) != ("executeCommand", "executeOnce"):
            message = f"{key} is not a parameter, so n8n ignores it."
            yield warning("misplaced-setting", node.id, message, "It belongs on the node, beside parameters.")
    if raw.get("onError") not in (None, *_ON_ERROR):
        message = f"onError cannot be {quote(raw['onError'])}."
        yield error("unknown-enum-value", node.id, message, suggest(raw["onError"], _ON_ERROR))
    for name, param in node.spec.params.items() if node.spec else ():
        if param.required is True and not node.params.get(name):
            message = f"{short_type(node)} needs the parameter {quote(name)}."
            yield error("missing-parameter", node.id, message, "Fill it in.")


def _add_edge(source: Node, kind: str, output: int, target: Node, inlet: int, reading: Reading) -> None:
    if kind.startswith("ai_"):
        reading.connect(source.id, kind, target.id)
        return
    towards = f"the edge to {quote(target.id)}"
    if kind != "main":
        message = f"There is no kind of connection {quote(kind)} ({towards})."
        fix = 'Use "main", with one list for each output.'
        reading.report(error("unknown-branch", source.id, message, fix))
    elif is_sub_node(source) or is_sub_node(target):
        sub, other = (source, target) if is_sub_node(source) else (target, source)
        message = f"{quote(sub.id)} is a sub-node, and has no main connection."
        fix = "Point it into its parent with an ai_ connection."
        reading.report(error("illegal-edge", other.id, message, fix))
    elif target.action == "receive":
        message = f"A trigger has no input ({towards})."
        reading.report(error("illegal-edge", source.id, message, "Remove the edge."))
    elif source.ports and output >= len(source.ports):
        last = len(source.ports) - 1
        message = f"There is no output {output}, so {towards} is never taken. The last is {last}."
        fix = 'An error output needs "onError": "continueErrorOutput" on the node.'
        reading.report(error("unknown-branch", source.id, message, fix if output == last + 1 else ""))
    else:
        reading.connect(source.id, source.ports[output] if source.ports else str(output), target.id, inlet)
