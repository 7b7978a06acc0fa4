"""The JSON Schema of a whole workflow on the reference platform."""

from flowassay.platforms.catalogue import Catalogue, Param
from flowassay.platforms.schema import TEXT, Schema, closed, literal_schema, params_schema, some

WHOLE_REFERENCE = {**TEXT, "pattern": r"^\s*\{\{[^{}]*\}\}\s*$"}

_LABELS = {"name": TEXT, "description": TEXT}
_NODE_KEYS = {"id": {**TEXT, "minLength": 1}, "type": TEXT, "params": {"type": "object"}, **_LABELS}
_EDGE = closed({"from": TEXT, "to": TEXT, "branch": {"type": ["string", "boolean", "null"]}}, ["from", "to"])


def _envelope(node: Schema) -> Schema:
    edges = {"type": "array", "items": _EDGE}
    return closed({"nodes": some(node), "edges": edges, **_LABELS}, ["nodes", "edges"])


ENVELOPE = _envelope(closed(_NODE_KEYS, ["id", "type"]))


def refuses_references(param: Param) -> bool:
    """Tell whether the schema of a written value would refuse the text of a reference, which may stand for it."""
    take_text = {"any", "fields", "rules", "string", "date", "cron", "timezone"}
    return bool(param.enum) or take_text.isdisjoint(param.types)


def workflow_schema(catalogue: Catalogue) -> Schema:
    def schema_of(param: Param) -> Schema:
        literal = literal_schema(param, catalogue)
        return {"anyOf": [WHOLE_REFERENCE, literal]} if refuses_references(param) else literal

    variants = []
    for name, node in catalogue.nodes.items():
        params = params_schema(node, schema_of)
        required = ["id", "type", "params"] if params["required"] else ["id", "type"]
        variants.append(closed({**_NODE_KEYS, "type": {"const": name}, "params": params}, required))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A workflow on {catalogue.name}",
        **_envelope({"anyOf": variants}),
    }
