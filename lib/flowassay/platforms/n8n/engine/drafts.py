"""The fixtures that an export implies, with which a drafted test can run the nodes that write and request."""

import re
from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.n8n.nodes import short_type
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.fixtures import Data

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


def table_name(locator: Any) -> str:
    """Give the name of a table, or nothing if an expression gives it."""
    shown = at(locator, "cachedResultName") if at(locator, "mode") == "list" else None
    name = shown or (locator.get("value") if isinstance(locator, dict) else locator)
    if not isinstance(name, str) or name.startswith("="):
        return ""
    in_url = at(locator, "mode") == "url" and re.search(r"gid=\d+|(?<=/)tbl\w+", name)
    return in_url[0] if in_url else name


def _columns(node: Node) -> dict[str, str]:
    """Give the columns that the editor found in the table, and those that the node fills, with their SQL types."""
    found = map(as_dict, as_list(at(node.params, "columns", "schema")))
    types = {str(each.get("id")): _SQL_TYPES.get(str(each.get("type")), "text") for each in found}
    filled = as_dict(at(node.params, "columns", "value"))
    return {name: types.get(name, "text") for name in [*types, *filled] if name != "row_number"}
