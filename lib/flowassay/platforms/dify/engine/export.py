"""An export as graphon takes it. Dify's editor and server make the same small repairs when they open one."""

import re
from functools import cached_property
from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.catalogue import branch_name
from flowassay.platforms.dify.edges import parents
from flowassay.platforms.dify.reader import graph_in
from flowassay.platforms.graph import closure
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.values import as_text

Data = dict[str, Any]

SERVICES = {"tool": "tool", "agent": "agent", "knowledge-retrieval": "knowledge"}  # By type of node.
CONTAINERS = ("iteration", "loop")
MODELS = ("llm", "question-classifier", "parameter-extractor")
SENDING_KEYS = ("http-request", "tool", "agent")
TRIGGERS = ("start", "trigger-webhook", "trigger-schedule", "trigger-plugin", "datasource")
# These decide the route or the result, and so always run.
LOGIC = (
    "start", "end", "answer", "if-else", "question-classifier", "assigner",
    *CONTAINERS, "iteration-start", "loop-start", "loop-end",
)  # fmt: skip
ON_GRAPHON = {
    *LOGIC, *MODELS, "code", "template-transform", "http-request", "document-extractor", "list-operator",
    "variable-aggregator",
}  # fmt: skip
_KEY = re.compile(r"(?i)(key|token|secret|password)$")


class Export:
    """`nodes` has each node's settings by id, with the `container_id` of the iteration or loop that holds it."""

    def __init__(self, data: Data) -> None:
        self.data, graph = data, graph_in(data)
        self.environment = self.variables("environment_variables")
        self.conversation = self.variables("conversation_variables")
        self._graphs: dict[frozenset[str], Data] = {}
        raws = {str(at(raw, "id")): as_dict(raw) for raw in as_list(at(graph, "nodes"))}
        notes = {name for name, raw in raws.items() if raw.get("type") == "custom-note"}
        self.nodes = {
            name: _repaired(as_dict(raw.get("data"))) for name, raw in raws.items() if name not in notes
        }
        owners = parents(raws, self.of_kind(*CONTAINERS))
        for name, node in self.nodes.items():
            node["container_id"] = owners.get(name, "")
        self.edges = [
            (str(at(raw, "source")), branch_name(at(raw, "sourceHandle")) or "source", str(at(raw, "target")))
            for raw in as_list(at(graph, "edges"))
        ]
        for name in self.of_kind(*CONTAINERS):
            self._give_start(name)
        self.edges = [
            (source, handle, target)
            for source, handle, target in self.edges
            if notes.isdisjoint((source, target)) and at(self.nodes, target, "container_id") != source
        ]
        mode = at(data, "app", "mode")
        self.is_chat = mode == "advanced-chat" if mode else bool(self.of_kind("answer"))

    def kind(self, name: str) -> str:
        return str(at(self.nodes, name, "type"))

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name, node in self.nodes.items() if node["type"] in kinds]

    def variables(self, key: str) -> dict[str, Data]:
        """Give the `environment_variables` or the `conversation_variables`, by name."""
        return {str(at(each, "name")): as_dict(each) for each in as_list(at(self.data, "workflow", key))}

    def secrets(self, given: Data) -> list[str]:
        """Give the secret values of the environment, and those `given` in their place, the longest first."""
        own = {name: each.get("value") for name, each in self.environment.items()}
        found = {
            text
            for name, value in [*own.items(), *given.items()]
            if (text := as_text(value))
            and (
                at(self.environment, name, "value_type") == "secret" or (_KEY.search(name) and len(text) >= 8)
            )
        }
        return sorted(found, key=lambda each: (-len(each), each))

    @cached_property
    def branches(self) -> dict[str, dict[str, list[str]]]:
        """Give each node's targets, by handle."""
        found: dict[str, dict[str, list[str]]] = {name: {} for name in self.nodes}
        for source, handle, target in self.edges:
            if source in found and target in found:
                found[source].setdefault(handle, []).append(target)
        return found

    def inside(self, container: str) -> set[str]:
        def members(owner: str) -> list[str]:
            return [name for name, node in self.nodes.items() if node["container_id"] == owner]

        return closure(members(container), members)

    def reached_from(self, starts: list[str]) -> set[str]:
        def following(name: str) -> list[str]:
            body = self.inside(name) if self.kind(name) in CONTAINERS else ()
            return [*body, *(target for targets in self.branches[name].values() for target in targets)]

        return closure(starts, following)

    def graph(self, pinned: frozenset[str]) -> Data:
        """Give graphon's configuration. The `pinned` nodes, and those that it lacks, become stand-ins."""
        if pinned in self._graphs:
            return self._graphs[pinned]
        live = self.reached_from(self.of_kind(*TRIGGERS))
        nodes = [
            {"id": name, "data": self._runnable(node, name in pinned, name in live)}
            for name, node in self.nodes.items()
        ]
        edges = [
            {"source": source, "sourceHandle": port, "target": target} for source, port, target in self.edges
        ]
        return self._graphs.setdefault(pinned, {"nodes": nodes, "edges": edges})

    def _runnable(self, node: Data, is_pinned: bool, is_live: bool) -> Data:
        kind = node["type"]
        if kind in ON_GRAPHON and is_live and not is_pinned:
            return node
        roles = (
            {"human-input": "branch"}
            | dict.fromkeys(TRIGGERS, "root")
            | dict.fromkeys(CONTAINERS, "container")
        )
        stand_in = {
            "type": "stand-in",
            "container_id": node["container_id"],
            "role": roles.get(kind),
            "arguments": {},
        }
        if not is_live:
            return stand_in
        handling = {
            key: node[key] for key in ("error_strategy", "default_value", "retry_config") if key in node
        }
        return stand_in | handling | {"arguments": _arguments(node), "tool": node if kind == "tool" else None}

    def _give_start(self, container: str) -> None:
        """An old export's body begins at any node, and graphon's at a start node."""
        node = self.nodes[container]
        first, kind = str(node.get("start_node_id")), f"{node['type']}-start"
        node["start_node_id"] = first
        if first in self.nodes and first != container:
            self.nodes[first]["container_id"] = container
            if self.kind(first) != kind:
                node["start_node_id"] = start = f"{container}-start"
                self.nodes[start] = {"type": kind, "container_id": container}
                self.edges.append((start, "source", first))


def assigned_by(node: Data) -> list[tuple[str, ...]]:
    """Give the path of each variable that a node writes."""
    targets = [at(each, "variable_selector") for each in as_list(node.get("items"))]
    paths = map(as_list, [*targets, node.get("assigned_variable_selector")])
    return [tuple(map(str, path)) for path in paths if path]


def _repaired(data: Data) -> Data:
    node = data | {"type": str(data.get("type")), "title": str(data.get("title") or "")}
    node["version"] = str(data.get("version") or ("2" if "items" in data else "1"))
    node["retry_config"] = as_dict(data.get("retry_config")) | {"retry_interval": 0}
    if node.get("error_strategy") in ("", "none"):
        del node["error_strategy"]
    if node["type"] == "variable-assigner":
        node["type"] = "variable-aggregator"
    elif node["type"] == "tool":
        given = as_dict(node.get("tool_configurations"))
        node["tool_configurations"] = {key: value for key, value in given.items() if value is not None}
    elif node["type"] == "end" and isinstance(node.get("outputs"), list):
        node["outputs"] = [as_dict(each) | {"value_type": "any"} for each in node["outputs"]]
    return node


def _arguments(node: Data) -> Data:
    """Give what a tool, an agent or a search of knowledge is called with."""
    required = {str(at(each, "name")) for each in as_list(node.get("paramSchemas")) if at(each, "required")}
    given = as_dict(node.get("tool_parameters")) | as_dict(node.get("agent_parameters"))
    if node["type"] == "knowledge-retrieval" and (query := node.get("query_variable_selector")):
        given, required = {"query": {"type": "variable", "value": query}}, {"query"}
    return {
        name: each | {"required": name in required}
        for name, each in given.items()
        if at(each, "value") not in (None, [])
    }
