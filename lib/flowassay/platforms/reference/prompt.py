"""What a model is told about the reference platform: its format, its conventions, and a repair's example."""

import itertools
import re
from typing import Any

from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, TRIGGERS, Catalogue, NodeType
from flowassay.platforms.platform import Checked
from flowassay.platforms.schema import literal_schema

FORMAT = (
    "Answer with one JSON object:\n"
    '{"nodes": [{"id": "...", "type": "...", "params": {...}}], '
    '"edges": [{"from": "node id", "to": "node id", "branch": "..."}]}\n'
    "Give each node a short id that says what it does. An edge has a branch only where its node has "
    "branches or has failed. Connect both outcomes of every decision."
)
CONVENTIONS = (
    'A workflow has exactly one trigger. "{{node_id.field}}" reads an output of an earlier node.',
    "Field types are string, number, boolean, date (YYYY-MM-DD), array and object.",
    'A node marked * can fail. Its "error" branch then runs in place of its other edges.',
)
MOST_NODES_SHOWN = 4

# What the target of each service looks like in a request. Any other is sought between quotes.
_ADDRESS = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_TARGETS = {
    "webhook": r"(?<![\w:/])/[\w/-]+",
    "http": r"https?://[!-~]*\w",
    "email": _ADDRESS,
    "approval": _ADDRESS,
    "message": r"#[\w-]+",
}
_QUOTED = r'(?<=["“])[^"”]{1,60}(?=["”])'


def conventions(catalogue: Catalogue) -> list[str]:
    lines = []
    if catalogue.operators:
        unary = [name for name, operator in catalogue.operators.items() if operator.unary]
        lines.append(
            f'rules is a list of {{"left", "op", "right"}}. op is one of: {" ".join(catalogue.operators)}.'
            + (f" {' and '.join(unary)} take no right." if unary else "")
        )
    lines.append('fields is an object of {"field name": "field type"}, and each field becomes an output.')
    # A team's notes need not repeat what holds on every platform of this dialect.
    return lines if any("{{" in note for note in catalogue.notes) else [*lines, *CONVENTIONS]


def example_chain(catalogue: Catalogue, checked: Checked, request: str | None) -> dict[str, Any]:
    """Make a chain of a trigger and the node types that the checked answer got wrong."""
    nodes = checked.workflow.nodes if checked.workflow else {}
    types = catalogue.nodes
    used = [node.type for node in nodes.values() if node.spec]
    faulted = [
        nodes[each.node].type for each in checked.findings if each.node in nodes and nodes[each.node].spec
    ]
    trigger = next(name for name in [*used, *types] if types[name].effect.action in TRIGGERS)
    acting = [name for name in [*used, *types] if types[name].effect.action in ACTS_ON_THE_WORLD]
    steps = [name for name in [*faulted, *acting[:1]] if types[name].effect.action not in (*TRIGGERS, "end")]
    chain = list(dict.fromkeys([trigger, *steps]))[:MOST_NODES_SHOWN]
    return {
        "nodes": [
            {"id": f"<{name} id>", "type": name, "params": _params(types[name], catalogue, request)}
            for name in chain
        ],
        "edges": [
            {"from": f"<{source} id>", "to": f"<{target} id>"}
            | ({"branch": types[source].ports[0]} if types[source].branches else {})
            for source, target in itertools.pairwise(chain)
        ],
    }


def _params(node: NodeType, catalogue: Catalogue, request: str | None) -> dict[str, Any]:
    # `flowassay check` repairs nothing, and need not wait for this import.
    from flowassay.defence.examples import example_of

    params = {}
    for name, param in node.params.items():
        if param.required is not False:
            schema = {"properties": {name: literal_schema(param, catalogue)}}
            worded = name in (*node.effect.text, node.effect.param("prompt"))
            params[name] = example_of(schema, request if worded else None)[name]
    target = re.search(_TARGETS.get(node.effect.service, _QUOTED), request or "")
    if target and node.effect.target and not node.params[node.effect.target].enum:
        params[node.effect.target] = target[0]
    return params
