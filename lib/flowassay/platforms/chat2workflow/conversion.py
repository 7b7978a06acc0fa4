"""Chat2Workflow's dialect as a Dify export, in which every node keeps its id and every branch its number."""

import re
from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import Any

from flowassay.platforms.chat2workflow.nodes import Data, node_data, plain
from flowassay.platforms.dify.node_reader import ID_IN_TEXT
from flowassay.platforms.graph import Node

_IN_TEXT = re.compile(r"""\{\{#['"]?([\w-]{1,50})['"]?\.(\w+)(?=[\w.]{0,300}#\}\})""")


class Conversion:
    """`nodes` has the Dify node for each of the answer's, by id, and `edges` has the answer's edges.

    Dify cannot read an id such as "5-2" in a text. Such a variable reaches the text through a relay: an
    aggregator that stands just before the reader. `relayed` gives the node and the variable behind each relay.
    """

    def __init__(self, nodes: dict[str, Node], edges: list[Any]) -> None:
        self.relayed: dict[str, tuple[str, str]] = {}
        self._relays: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        self._written = nodes
        self.nodes: dict[str, Data] = {
            name: {"id": name, "data": node_data(node, partial(self._text, name))}
            for name, node in nodes.items()
        }
        for name, raw in self.nodes.items():
            container = self.nodes.get(name.rpartition("-")[0])
            if container and container["data"]["type"] == "iteration":
                raw["parentId"] = container["id"]
                if raw["data"]["type"] == "iteration-start":
                    container["data"].setdefault("start_node_id", name)
        self.edges = [self._edge(raw) for raw in edges if isinstance(raw, list) and len(raw) >= 2]

    def _edge(self, raw: list[Any]) -> Data:
        source, port = str(raw[0]), str(raw[1]) if len(raw) == 3 else "0"
        branches = source in self._written and self._written[source].action == "condition"
        handle = port if branches or port != "0" else "source"
        return {"source": source, "sourceHandle": handle, "target": str(raw[-1])}

    def _text(self, reader: str, value: Any) -> str:
        text = plain(value)
        return _IN_TEXT.sub(partial(self._reference, reader), text) if "{{#" in text else text

    def _reference(self, reader: str, written: re.Match[str]) -> str:
        source, field = written.groups()
        if ID_IN_TEXT.fullmatch(source):
            return f"{{{{#{source}.{field}"
        if (source, field) not in self._relays[reader]:
            relay = f"relay{len(self.relayed) + 1}"
            while relay in self._written:
                relay += "_"
            self.relayed[relay] = source, field
            self._relays[reader][source, field] = relay
        return f"{{{{#{self._relays[reader][source, field]}.output"

    def export(self) -> Data:
        # The dialect may draw an edge to an iteration's first node, which Dify refuses.
        entries = {(name, raw["data"].get("start_node_id")) for name, raw in self.nodes.items()}
        edges = [edge for edge in self.edges if (edge["source"], edge["target"]) not in entries]
        nodes = list(self.nodes.values())
        chains = {reader: [*relays.values(), reader] for reader, relays in self._relays.items()}
        edges = [
            edge | {"target": chains[edge["target"]][0]} if edge["target"] in chains else edge
            for edge in edges
        ]
        for reader, chain in chains.items():
            for relay, following in pairwise(chain):
                data = {"type": "variable-aggregator", "title": reader, "output_type": "any"}
                nodes.append(
                    self.nodes[reader] | {"id": relay, "data": data | {"variables": [[*self.relayed[relay]]]}}
                )
                edges.append({"source": relay, "sourceHandle": "source", "target": following})
        app, graph = {"name": "Chat2Workflow", "mode": "workflow"}, {"nodes": nodes, "edges": edges}
        return {"kind": "app", "version": "0.4.0", "app": app, "workflow": {"graph": graph}}
