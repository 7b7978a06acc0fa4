"""What an n8n export tells about its own inputs: its pinned data, its forms, and the fields that it reads."""

import json
import re
from collections.abc import Iterator
from typing import Any

from flowassay.inputs.jsontext import at, strings_in
from flowassay.platforms.graph import Node, Workflow, closure
from flowassay.platforms.n8n.nodes import short_type
from flowassay.platforms.reading import as_dict, as_list

_PATH = r"""((?:\??\.\w+\b(?!\()|\[['"][^'"\]]+['"]\])+)"""
_INPUT = r"\$json|\$input\.(?:item|first\(\)|last\(\)|all\(\)\[0\])\.json|(?<![\w.$])\w+(?:\[\w+\])?\.json"
_NAMED_FIELD = r'"fieldTo(?:Aggregate|SplitOut)": "([\w.]*\w)"'
_BY_TYPE = {
    "number": 1, "boolean": True, "array": [], "object": {}, "date": "2027-03-15", "email": "ada@example.com",
}  # fmt: skip
_FETCHES = ("httpRequest", "graphql", "rssFeedRead", "executeWorkflow", "executeCommand", "dataTable")
_HANDS_ON = ("if", "switch", "filter", "noOp", "wait", "limit", "splitInBatches")
_SENDS = ("slack", "gmail", "emailSend")
_WRITES = ("insert", "update", "upsert", "append", "appendOrUpdate")


def sample_tests(workflow: Workflow) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Give a test for each trigger, and the pinned items of the nodes that get theirs from outside."""
    export = workflow.settings["export"]
    pinned = {
        name: [_bare(item) for item in as_list(items)]
        for name, items in as_dict(export.get("pinData")).items()
        if name in workflow.nodes
    }
    triggers = [node for node in workflow.triggers if not node.disabled]
    triggers = [node for node in triggers if workflow.outgoing[node.id]] or triggers
    tests = [
        {"name": node.id, "trigger": node.id} | _start(node, pinned.get(node.id, []), workflow)
        for node in triggers
    ]
    signs_in = {str(at(raw, "name")) for raw in as_list(export.get("nodes")) if at(raw, "credentials")}
    return tests, {
        name: items for name, items in pinned.items() if _is_from_outside(workflow.nodes[name], signs_in)
    }


def _bare(item: Any) -> dict[str, Any]:
    """Older exports pin an item's fields, and newer ones wrap them."""
    return as_dict(item["json"] if isinstance(at(item, "json"), dict) else item)


def _is_from_outside(node: Node, signs_in: set[str]) -> bool:
    """A pinned node does not run. So the workflow's own logic, and the effects that a test can see, stay unpinned."""
    kind, operation = short_type(node), node.params.get("operation")
    sends = kind in _SENDS and operation in (None, "post", "send", "sendAndWait")
    sends = sends and node.params.get("resource", "message") == "message"
    writes = kind in ("postgres", "googleSheets") and operation in _WRITES
    writes = writes or (kind == "postgres" and operation is None)
    writes = writes or (kind == "airtable" and operation in ("create", "update", "upsert"))
    if node.action == "receive" or sends or writes:
        return False
    is_built_in = node.type.startswith("n8n-nodes-base.")
    return node.id in signs_in or kind in _FETCHES or not is_built_in or "resource" in node.params


def _start(trigger: Node, items: list[dict[str, Any]], workflow: Workflow) -> dict[str, Any]:
    """Give the keys of a test that say what arrives."""
    kind = short_type(trigger)
    read = fields_read(trigger, workflow, "example")
    item = items[0] if items else _declared(trigger) or read
    is_request = kind == "webhook" and isinstance(item.get("body", {}), dict)
    if (
        len(items) > 1
        or (items and kind == "scheduleTrigger")
        or (items and kind == "webhook" and not is_request)
    ):
        return {"data": {"nodes": {trigger.id: [_without_headers(each, workflow) for each in items]}}}
    if kind == "webhook":
        item = _without_headers(item, workflow)
        query = as_dict(item.get("query")) | as_dict(item.get("params"))
        headers = {name: str(value) for name, value in as_dict(item.get("headers")).items()}
        more = {key: value for key, value in (("query", query), ("headers", headers)) if value}
        return {"input": as_dict(item.get("body")), **more}
    if kind == "chatTrigger":
        return {"input": items[0] if items else {"chatInput": "Hello"}}
    if kind == "formTrigger":
        item = {name: value for name, value in item.items() if name not in ("submittedAt", "formMode")}
    return {"input": item} if item and kind != "scheduleTrigger" else {}


def _without_headers(item: dict[str, Any], workflow: Workflow) -> dict[str, Any]:
    """Any header could be the one that lets a caller in. Keep only the names of those that a node mentions."""
    if not isinstance(item.get("headers"), dict):
        return item
    texts = "\n".join(strings_in([node.params for node in workflow.nodes.values()]))
    named = (name for name in item["headers"] if re.search(rf"headers\W+{re.escape(name)}(?![\w-])", texts))
    return item | {"headers": dict.fromkeys(named, "example")}


def _declared(trigger: Node) -> dict[str, Any]:
    """Fill in the fields of a form, or the inputs of a sub-workflow."""
    values = {}
    for field in map(as_dict, as_list(at(trigger.params, "formFields", "values"))):
        name, kind = field.get("fieldName") or field.get("fieldLabel"), str(field.get("fieldType"))
        options = [at(each, "option") for each in as_list(at(field, "fieldOptions", "values"))]
        if name and kind not in ("html", "file", "hiddenField"):
            values[str(name)] = options[0] if options else _BY_TYPE.get(kind, "example")
    for field in map(as_dict, as_list(at(trigger.params, "workflowInputs", "values"))):
        values[str(field.get("name"))] = _BY_TYPE.get(str(field.get("type")), "example")
    return values


def fields_read(giver: Node, workflow: Workflow, value: str) -> dict[str, Any]:
    """Make up a node's item, with this value in each field that the next nodes read, or any node by its name."""
    by_name = rf"""\$\(['"]{re.escape(giver.id)}['"]\)\.(?:item|first\(\)|last\(\)|all\(\)\[0\])\.json"""
    by_name += rf"""|\$node\[['"]{re.escape(giver.id)}['"]\]\.json"""

    def given_the_item_by(name: str) -> list[str]:
        hands_on = name == giver.id or short_type(workflow.nodes[name]) in _HANDS_ON
        return [edge.target for edge in workflow.outgoing[name] if hands_on]

    following = closure([giver.id], given_the_item_by)
    item: dict[str, Any] = {}
    for node in workflow.nodes.values():
        source = f"{by_name}|{_INPUT}" if node.id in following and node is not giver else by_name
        paths = list(_paths(source, "\n".join(strings_in(node.params))))
        if source != by_name:
            paths += [
                f".{name}" for name in re.findall(_NAMED_FIELD, json.dumps(node.params, ensure_ascii=False))
            ]
        for path in paths:
            keys = [a or b for a, b in re.findall(r"""\.(\w+)|\[['"](.+?)['"]\]""", path)]
            *parents, last = keys[:-1] if keys[1:] and keys[-1] == "length" else keys
            inner = item
            for key in parents:
                inner[key] = as_dict(inner.get(key))
                inner = inner[key]
            inner.setdefault(last, value)
    return item


def _paths(source: str, script: str, depth: int = 3) -> Iterator[str]:
    """Give the paths that a script reads from a source, directly or through the variables that it puts it in."""
    yield from re.findall(f"(?:{source}){_PATH}", script)
    declared = (
        rf"\b(?:const|let|var)\s+(\w+|\{{[^{{}}]*\}})\s*=\s*(?:{source}){_PATH}?(?= *(?:[;\n]|\|\||\?\?))"
    )
    for variable, path in dict.fromkeys(re.findall(declared, script)) if depth else ():
        if variable.startswith("{"):
            yield from (f"{path}.{key}" for key in re.findall(r"[{,]\s*(\w+)", variable))
        else:
            yield from (path + rest for rest in _paths(rf"(?<![\w.$]){variable}", script, depth - 1))
