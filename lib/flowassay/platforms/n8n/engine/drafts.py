"""The fixtures that an export implies, with which a drafted test can run the nodes that write and request."""

from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.n8n.engine.locators import table_name
from flowassay.platforms.n8n.nodes import short_type
from flowassay.platforms.n8n.samples import fields_read
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.engine import Trace
from flowassay.platforms.testing.fixtures import FILL_IN, Data

# By a node's type: its service, the parameter that names its table, and the operations that can add a row.
_WRITERS = {
    "googleSheets": ("sheet", "sheetName", ("append", "appendOrUpdate")),
    "airtable": ("crm", "table", ("create", "upsert")),
    "postgres": ("database", "table", (None, "insert", "upsert")),
}
_SQL_TYPES = {
    "number": "double precision",
    "boolean": "boolean",
    "dateTime": "timestamptz",
    "object": "jsonb",
    "array": "jsonb",
}


def reply_behind(node: Node, items: list[Any]) -> Any:
    if short_type(node) != "httpRequest" or at(node.params, "options", "response"):
        return None
    return items[0] if len(items) == 1 else items


def empty_tables(workflow: Workflow) -> Data:
    tables: Data = {}
    for node in workflow.nodes.values():
        service, parameter, operations = _WRITERS.get(short_type(node), ("", "", ()))
        name, columns = table_name(node.params.get(parameter)), _columns(node)
        if node.params.get("operation") not in operations or not name:
            continue
        if service == "crm":
            tables.setdefault(service, {})[name] = []
        elif columns:
            table = tables.setdefault(service, {}).setdefault(name, {"columns": {}, "rows": []})
            if service == "sheet":
                table["columns"] = list(dict.fromkeys([*table["columns"], *columns]))
            else:
                table["columns"] |= columns
            if service == "database" and node.params.get("operation") == "upsert":
                table["key"] = as_list(at(node.params, "columns", "matchingColumns"))
    return tables


def skeleton(workflow: Workflow, trace: Trace) -> Data:
    """Give the fixture that the last node lacked, and the tables that the nodes after it use."""
    lack = trace.unserved
    if not lack or lack.node not in workflow.nodes or "`ai`" in lack.reason:
        return {}
    node, ports = workflow.nodes[lack.node], workflow.wired_ports(lack.node)
    if any(port.startswith("ai_") and port != "ai_tool" for port in ports):
        return {}
    later = workflow.reached_from([node.id]) - (set() if "fixture" in lack.reason else {node.id})
    fixtures: Data = {}
    for each in (each for each in workflow.nodes.values() if each.id in later and not each.disabled):
        if table := _table_of(each):
            row = dict.fromkeys(_columns(each), FILL_IN) or fields_read(each, workflow, FILL_IN)
            fixtures.setdefault(table[0], {})[table[1]] = [row or {"column": FILL_IN}]
    if node.id in later and _table_of(node):
        return fixtures
    item = fields_read(node, workflow, FILL_IN)
    urls = [each.target for each in trace.requests if each.node == node.id]
    if urls and reply_behind(node, [item]) is not None:
        return fixtures | {"http": {urls[-1].partition("?")[0]: item or FILL_IN}}
    # What a last node gives is read by nothing, so there is nothing to fill in.
    return fixtures | {"nodes": {node.id: [item or ({"field": FILL_IN} if ports else {})]}}


def _table_of(node: Node) -> tuple[str, str] | None:
    service, parameter, _ = _WRITERS.get(short_type(node), ("", "", ()))
    return (service, name) if (name := table_name(node.params.get(parameter))) else None


def _columns(node: Node) -> dict[str, str]:
    """Give the columns that the editor found in the table, and those that the node fills, with their SQL types."""
    found = map(as_dict, as_list(at(node.params, "columns", "schema")))
    types = {str(each.get("id")): _SQL_TYPES.get(str(each.get("type")), "text") for each in found}
    filled = as_dict(at(node.params, "columns", "value"))
    return {name: types.get(name, "text") for name in [*types, *filled] if name != "row_number"}
