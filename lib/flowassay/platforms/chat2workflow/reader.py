"""Chat2Workflow's dialect: `nodes_info` with positional parameters, and edges as [source, port, target].

Its layout is checked as it is written. All else is read from its conversion, by Dify's own reader.
"""

from typing import Any

from flowassay.errors import quote
from flowassay.platforms.chat2workflow.conversion import Conversion
from flowassay.platforms.chat2workflow.nodes import fit_filter
from flowassay.platforms.dify.edges import link
from flowassay.platforms.dify.node_reader import Address, NodeReader
from flowassay.platforms.dify.nodes import read_node
from flowassay.platforms.dify.semantics import ON_DIFY
from flowassay.platforms.graph import Node, Reference, Workflow
from flowassay.platforms.reading import Reading
from flowassay.platforms.rules import WIRING, Findings, error, rule
from flowassay.platforms.schema import TEXT, having, some

_NODE = having(["id", "type", "param"], id=TEXT, type=TEXT, param={"type": "object"})
_EDGE = {"type": "array", "minItems": 3, "maxItems": 3, "prefixItems": [TEXT, {"type": "integer"}, TEXT]}
ENVELOPE = having(["nodes_info", "edges"], nodes_info=some(_NODE), edges={"type": "array", "items": _EDGE})

_DECLARE_OUTPUTS = ("start", "code", "parameter-extractor")


def read(data: Any, reading: Reading) -> Workflow | None:
    lists = reading.lists(data, "nodes_info")
    if lists is None:
        return None
    for raw in lists[0]:
        reading.add_node(str(raw["id"]), raw.get("type"), raw.get("param"))
    if not reading.nodes:
        return None
    malformed = {
        each.node for each in reading.findings if each.code in ("parameter-type", "missing-parameter")
    }
    converted = Conversion(reading.nodes, lists[1])
    for name, node in reading.nodes.items():
        if node.spec and node.spec.params:
            reader = _Reader(node, converted, reading, name in malformed)
            read_node(reader.params["type"], reader)
        if name in malformed and node.type in _DECLARE_OUTPUTS:
            node.outputs_known, node.scripts = False, []
    reading.findings += _listed_too_late(reading.nodes)
    link(converted.nodes, converted.edges, reading)
    settings = {"mode": "workflow", "fixed_sandbox": True, "export": converted.export()}
    workflow = Workflow(reading.catalogue, reading.nodes, list(reading.edges), ON_DIFY, settings=settings)
    for name, raw in converted.nodes.items():
        if "filter_by" in raw["data"]:
            fit_filter(raw["data"], workflow.type_of(Reference(name, "first_record")))
    return workflow


class _Reader(NodeReader):
    """Dify's reader, kept to what the answer wrote: it names no relay, and repeats no fault of layout."""

    spells_out_else = True

    def __init__(self, node: Node, converted: Conversion, reading: Reading, is_malformed: bool) -> None:
        super().__init__(node, converted.nodes[node.id]["data"], reading)
        self._relayed, self._is_malformed = converted.relayed, is_malformed

    def address(self, parts: list[str]) -> Address:
        node, field = self._relayed.get(parts[0]) or parts[:2]
        return node, field, tuple(parts[2:])

    def lacks(self, *problem: str) -> None:
        if not self._is_malformed:
            super().lacks(*problem)


@rule("listed-too-late", WIRING, "A Chat2Workflow node is listed after one that reads it.", adjusts=True)
def _listed_too_late(nodes: dict[str, Node]) -> Findings:
    """The dialect is converted node by node, and a variable is looked up among the nodes converted so far."""
    position = {name: number for number, name in enumerate(nodes)}
    for node in nodes.values():
        read = [each.node for each in node.references if not each.collected]
        if later := [name for name in read if position.get(name, 0) > position[node.id]]:
            message = f"It reads {quote(later[0])}, which nodes_info lists after it."
            yield error("listed-too-late", node.id, message, "List each node before those that read it.")
