"""Post-processing that a pipeline could apply to an answer: repairing its JSON, filling in defaults."""

from typing import Any

import json_repair

from flowassay.inputs.jsontext import Found, parse_json
from flowassay.platforms.catalogue import Catalogue

MAX_REPAIR_CHARS = 50_000


def repaired(found: Found) -> Found:
    if found.problem not in ("invalid-json", "truncated") or not 0 < len(found.text) <= MAX_REPAIR_CHARS:
        return found
    try:
        text = json_repair.repair_json(found.text)
        value = parse_json(text)
    except (ValueError, RecursionError, AssertionError):
        return found
    # Debris after the object makes the library return a list that starts with it.
    if isinstance(value, list) and value and found.text.startswith("{"):
        value = value[0]
    return Found(text, value)


def with_defaults(found: Found, catalogue: Catalogue) -> Found:
    """Fill in required parameters that have a default. If there is none, give the same Found."""
    nodes = found.value.get("nodes") if isinstance(found.value, dict) else None
    if not isinstance(nodes, list):
        return found
    filled = [_node_with_defaults(node, catalogue) for node in nodes]
    return found if filled == nodes else Found(found.text, {**found.value, "nodes": filled})


def _node_with_defaults(node: Any, catalogue: Catalogue) -> Any:
    spec = catalogue.nodes.get(str(node.get("type"))) if isinstance(node, dict) else None
    if spec is None or not isinstance(node.get("params", {}), dict):
        return node
    defaults = {
        name: p.default for name, p in spec.params.items() if p.required is True and p.default is not None
    }
    return {**node, "params": defaults | node.get("params", {})} if defaults else node
