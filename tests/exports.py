"""Short ways to write Dify and n8n exports."""

from itertools import pairwise

from flowassay.platforms.catalogue import bundled
from flowassay.platforms.table import platform_for

MODEL = {"provider": "openai", "name": "m", "mode": "chat", "completion_params": {}}
CHECKERS = {name: platform_for(bundled(name)) for name in ("dify", "n8n")}


def found(export):
    """Each finding as (severity, code, node)."""
    findings = CHECKERS["n8n" if "connections" in export else "dify"].check(export).findings
    return {(each.severity, each.code, each.node) for each in findings}


def errors(export):
    return {(code, node) for severity, code, node in found(export) if severity == "error"}


def _links(paths):
    """A path reads "a b:true c": from a to b, and from b's branch true to c."""
    for path in paths:
        for (source, _, port), (target, _, _) in pairwise(step.partition(":") for step in path.split()):
            yield source, port, target


def block(id, type, parent=None, **data):
    return {"id": id, "data": {"type": type, "title": id.title(), **data}} | (
        {"parentId": parent} if parent else {}
    )


def bound(**selectors):
    return [{"variable": name, "value_selector": selector.split(".")} for name, selector in selectors.items()]


def start(**types):
    return block(
        "start",
        "start",
        variables=[{"variable": name, "label": name, "type": kind} for name, kind in types.items()],
    )


def end(selector, id="end"):
    return block(id, "end", outputs=bound(out=selector))


def llm(id, text, **data):
    prompt = [{"role": "user", "text": text}]
    return block(
        id, "llm", **{"model": MODEL, "context": {"enabled": False}, "prompt_template": prompt} | data
    )


def template(id, text, parent=None, **selectors):
    return block(id, "template-transform", parent, template=text, variables=bound(**selectors))


def condition(selector, operator, value=""):
    return {"variable_selector": selector.split("."), "comparison_operator": operator, "value": value}


def if_else(id, *conditions):
    return block(
        id, "if-else", cases=[{"case_id": "true", "logical_operator": "and", "conditions": list(conditions)}]
    )


def dify(nodes, *paths, mode="workflow", **workflow):
    edges = [{"source": a, "sourceHandle": port or "source", "target": b} for a, port, b in _links(paths)]
    graph = {"nodes": nodes, "edges": edges}
    return {
        "kind": "app",
        "version": "0.4.0",
        "app": {"name": "x", "mode": mode},
        "workflow": {"graph": graph, **workflow},
    }


def step(name, type="noOp", version=1, beside=None, **parameters):
    package = "@n8n/n8n-nodes-langchain" if type.startswith(".") else "n8n-nodes-base."
    kind = type if "-" in type else package + type
    return {"name": name, "type": kind, "typeVersion": version, "parameters": parameters, **(beside or {})}


def fields(name, **values):
    assignments = [{"name": key, "type": "string", "value": value} for key, value in values.items()]
    return step(name, "set", 3.4, assignments={"assignments": assignments})


def n8n(nodes, *paths, order="v1"):
    """A port is an output's number or an ai_ kind, and a target "merge/1" names its input."""
    connections = {}
    for source, port, target in _links(paths):
        kind, output = (port, 0) if port.startswith("ai_") else ("main", int(port or 0))
        outputs = connections.setdefault(source.partition("/")[0], {}).setdefault(kind, [])
        outputs += [[] for _ in range(output + 1 - len(outputs))]
        name, _, inlet = target.partition("/")
        outputs[output].append({"node": name, "type": kind, "index": int(inlet or 0)})
    return {
        "nodes": [step("go", "manualTrigger"), *nodes],
        "connections": connections,
        "settings": {"executionOrder": order},
    }
