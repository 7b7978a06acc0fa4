"""Dify's export: `workflow.graph` with nodes whose `data` holds their type and parameters."""

import re
from collections import Counter
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.jsontext import MAX_ANSWER_CHARS, Found, at, well_formed
from flowassay.inputs.yamlfiles import export_in
from flowassay.platforms.dify.edges import link
from flowassay.platforms.dify.node_reader import NodeReader
from flowassay.platforms.dify.nodes import read_node
from flowassay.platforms.dify.semantics import ON_DIFY, variable_type
from flowassay.platforms.dify.settings import ON_ANY_NODE
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.reading import Reading, as_dict, as_list
from flowassay.platforms.rules import STRUCTURE, Findings, error, rule, warning
from flowassay.platforms.schema import TEXT, having, some

_NODE = having(["id", "data"], id=TEXT, data=having(["type"], type=TEXT))
_EDGE = having(["source", "target"], source=TEXT, target=TEXT)
ENVELOPE = having(["nodes", "edges"], nodes=some(_NODE), edges={"type": "array", "items": _EDGE})

# Any node may carry these, for the editor or for handling its failure.
_COMMON_KEYS = {
    "type", "selected", "width", "height", "isInIteration", "isInLoop", "isIterationStart", "iteration_id",
    "loop_id", "container_id", *ON_ANY_NODE,
}  # fmt: skip
_SYSTEM = dict.fromkeys(
    ("user_id", "app_id", "workflow_id", "workflow_run_id", "workflow_execution_id"), "string"
)
_SYSTEM |= {"files": "array[file]", "timestamp": "number"}
_IN_CHAT = {"query": "string", "conversation_id": "string", "dialogue_count": "number"}
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_YAML_START = re.compile(r"^(?:app|kind|version|dependencies|workflow):", re.MULTILINE)


def graph_in(data: Any) -> Any:
    return at(data, "workflow", "graph") or at(data, "graph") or data


def find_yaml(answer: str) -> Found | None:
    """Find the export in an answer that gives it as YAML, as Dify itself does."""
    text = well_formed(answer.rpartition("</think>")[2])
    start = _YAML_START.search(text)
    if not start or len(text) > MAX_ANSWER_CHARS or not re.search(r"^workflow:", text, re.MULTILINE):
        return None
    text = text[start.start() :].partition("\n```")[0]
    try:
        return Found(text, export_in(text, "The answer"))
    except InputError as problem:
        return Found(problem="invalid-json", detail=str(problem))


def read(data: Any, reading: Reading) -> Workflow | None:
    if not isinstance(version := as_dict(data).get("version", ""), str) and at(data, "workflow"):
        message = f"version must be text, not {quote(version)}."
        reading.report(error("wrong-shape", "", message, "Put it in quotes."))
    lists = reading.lists(graph_in(data), "nodes")
    if lists is None:
        return None
    notes = {str(raw["id"]) for raw in lists[0] if raw.get("type") == "custom-note"}
    raws = {str(raw["id"]): raw for raw in lists[0] if _add_node(raw, notes, reading)}
    if not reading.nodes:
        return None
    link(raws, lists[1], reading, notes)
    reading.findings += _declared_variables(data)
    settings = {
        "mode": at(data, "app", "mode"),
        "export": data,
    }  # The engine runs the file, not our graph of it.
    edges = list(reading.edges)
    return Workflow(reading.catalogue, reading.nodes, edges, ON_DIFY, _namespaces(data), settings)


def _add_node(raw: dict[str, Any], notes: set[str], reading: Reading) -> Node | None:
    name, data = str(raw["id"]), as_dict(raw.get("data"))
    if name in notes:
        return None
    kind = "variable-aggregator" if data.get("type") == "variable-assigner" else data.get("type")
    spec = reading.catalogue.nodes.get(str(kind))
    # The editor leaves empty keys behind, and private ones that start with an underscore.
    params = {
        key: value
        for key, value in data.items()
        if (spec and key in spec.params and value is not None)
        or (value and key not in _COMMON_KEYS and key[:1] != "_")
    }
    if spec and not spec.params:
        params = {}
    # A key that is null counts as absent to the checks, and yet Dify may refuse it.
    known = {key: value for key, value in data.items() if key in ON_ANY_NODE or (spec and key in spec.params)}
    node = reading.add_node(name, kind, params | known)
    if node:
        node.params = params
        node.title = str(data.get("title") or node.type)
        read_node(node.type, NodeReader(node, params, reading))
        if data.get("error_strategy") in ("fail-branch", "default-value"):
            node.outputs |= {"error_message": "string", "error_type": "string"}
            has_branch = data["error_strategy"] == "fail-branch"
            node.error_outputs = ("error_message", "error_type") if has_branch else ()
    return node


@rule("variable-id", STRUCTURE, "A conversation variable's id is not a UUID.")
def _declared_variables(data: Any) -> Findings:
    for key in ("environment_variables", "conversation_variables"):
        names = Counter(str(at(each, "name")) for each in as_list(at(data, "workflow", key)))
        for name in (name for name, count in names.items() if count > 1):
            message = f"Two entries of {key} are both {quote(name)}, so only the last counts."
            yield warning("duplicate-name", "", message, "Rename one of them.")
    for each in as_list(at(data, "workflow", "conversation_variables")):
        if (given := at(each, "id")) and not _UUID.fullmatch(str(given)):
            message = (
                f"The conversation variable {quote(at(each, 'name'))} has the id {quote(given)}. "
                "A server that stores it as a UUID fails at the first message."
            )
            yield warning("variable-id", "", message, "Give it a UUID.")


def _namespaces(data: Any) -> dict[str, dict[str, str] | None]:
    def declared(key: str) -> dict[str, str] | None:
        variables = as_list(at(data, "workflow", key))
        types = {str(at(each, "name")): variable_type(at(each, "value_type")) for each in variables}
        return types if at(data, "workflow") else None

    mode = at(data, "app", "mode")
    return {
        "sys": _SYSTEM if mode == "workflow" else _SYSTEM | _IN_CHAT if mode == "advanced-chat" else None,
        "env": declared("environment_variables"),
        "conversation": declared("conversation_variables"),
        "rag": None,
    }
