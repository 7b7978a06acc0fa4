"""Each of Chat2Workflow's node types as the `data` of a Dify node. What is malformed is left out."""

import json
from collections.abc import Callable
from typing import Any

from flowassay.platforms.graph import FILE_ATTRIBUTES, Node
from flowassay.platforms.reading import as_list

Data = dict[str, Any]
Text = Callable[[Any], str]

# The dialect names no model, so whoever runs the export supplies one.
_MODEL = {"provider": "any", "name": "any", "mode": "chat", "completion_params": {}}
_FIELDS = {"string": "paragraph", "boolean": "checkbox", "array[file]": "file-list"}
_FILE_KINDS = ["document", "image", "audio", "video"]
_UPLOADS = {
    "allowed_file_types": [*_FILE_KINDS, "custom"],
    "allowed_file_upload_methods": ["local_file", "remote_url"],
}
_ON_LISTS = ("in", "not in", "all of")


def _rows(value: Any, width: int) -> list[list[Any]]:
    return [row for row in as_list(value) if isinstance(row, list) and len(row) >= width]


def _selector(value: Any) -> list[str]:
    """Turn [variable, node] round. A variable's name may hold dots, and only a file's attribute follows one."""
    match value:
        case [str() | int() as name, str() | int() as node]:
            field, _, attribute = str(name).rpartition(".")
            return (
                [str(node), field, attribute]
                if field and attribute in FILE_ATTRIBUTES
                else [str(node), str(name)]
            )
    return []


def _bindings(value: Any) -> list[Data]:
    return [{"variable": str(row[0]), "value_selector": _selector(row[1])} for row in _rows(value, 2)]


def _start(given: Data, text: Text) -> Data:
    variables = []
    for name, kind, *_ in _rows(given.get("variables"), 2):
        # The benchmark's tests leave some inputs empty, so none is required.
        field = {
            "variable": str(name),
            "label": str(name),
            "type": _FIELDS.get(str(kind), kind),
            "required": False,
        }
        variables.append(field | _UPLOADS if kind in ("file", "array[file]") else field)
    return {"variables": variables}


def _llm(given: Data, text: Text) -> Data:
    prompt = [{"role": role, "text": text(given[role])} for role in ("system", "user") if given.get(role)]
    return {"model": _MODEL, "prompt_template": prompt, "context": {"enabled": False}}


def _classifier(given: Data, text: Text) -> Data:
    classes = [
        {"id": str(port), "name": text(name)} for port, name in enumerate(as_list(given.get("classes")))
    ]
    query = _selector(given.get("query_variable_selector"))
    return {"model": _MODEL, "query_variable_selector": query, "classes": classes}


def _extractor(given: Data, text: Text) -> Data:
    parameters = [
        {"name": str(row[1]), "type": row[2], "description": str(row[0]), "required": True}
        for row in _rows(given.get("parameters"), 3)
    ]
    return {
        "model": _MODEL,
        "query": _selector(given.get("query")),
        "parameters": parameters,
        "instruction": text(given.get("instruction")),
        "reasoning_mode": "prompt",
    }


def _code(given: Data, text: Text) -> Data:
    return {
        "variables": _bindings(given.get("variables")),
        "outputs": {str(row[0]): {"type": row[1]} for row in _rows(given.get("outputs"), 2)},
        "code_language": "python3",
        "code": given.get("code"),
    }


def _http(given: Data, text: Text) -> Data:
    source = _selector(given.get("url"))
    url = text("{{#" + ".".join(source) + "#}}" if source else given.get("url"))
    return {"method": "get", "url": url, "authorization": {"type": "no-auth"}, "headers": "", "params": ""}


def _compared(operator: str, value: Any, text: Text) -> str | list[str]:
    return [text(each) for each in as_list(value) or [value]] if operator in _ON_LISTS else text(value)


def _condition(row: list[Any], text: Text) -> Data:
    operator = str(row[1])
    condition: Data = {"variable_selector": _selector(row[0]), "comparison_operator": operator}
    if len(row) > 2:
        condition["value"] = _compared(operator, row[2], text)
        if operator in ("contains", "not contains", "all of") and row[2] in _FILE_KINDS:
            # Dify tests a list of files by this, and anything else by the value.
            is_kind = "not in" if operator == "not contains" else "in"
            test = {"key": "type", "comparison_operator": is_kind, "value": [row[2]]}
            condition["sub_variable_condition"] = {"logical_operator": "and", "conditions": [test]}
    return condition


def _if_else(given: Data, text: Text) -> Data:
    """ELSE becomes a last case without conditions, which always holds. So each handle is the port's number."""
    written = _rows(given.get("cases"), 2)
    rows = [*(written[:-1] if written and not written[-1][1] else written), ["and", []]]
    cases = [
        {
            "case_id": str(port),
            "logical_operator": "or" if row[0] == "or" else "and",
            "conditions": [_condition(each, text) for each in _rows(row[1], 2)],
        }
        for port, row in enumerate(rows)
    ]
    return {"cases": cases}


def _list_operator(given: Data, text: Text) -> Data:
    step, first, second, *_ = [*as_list(given.get("operator")), None, None, None]
    # Only a list of files uses the keys.
    test = {
        "key": "type",
        "comparison_operator": "is not" if first == "not is" else first,
        "value": text(second),
    }
    settings: dict[str, Data] = {
        "filter_by": {"conditions": [test]},
        "extract_by": {"serial": text(first) if step == "extract_by" else ""},
        "order_by": {"key": "name", "value": first},
        "limit": {"size": first},
    }
    steps = {
        name: {"enabled": True, **each} if name == step else {"enabled": False}
        for name, each in settings.items()
    }
    return {"variable": _selector(given.get("variable")), **steps}


def fit_filter(data: Data, items: str) -> None:
    """Write a list operator's filter as Dify needs it for a list of these `items`."""
    for test in data["filter_by"].get("conditions", ()):
        if items == "boolean":
            test["value"] = test["value"].lower() == "true"
        elif items == "string" and test["comparison_operator"] in ("=", "≠"):
            test["comparison_operator"] = "is" if test["comparison_operator"] == "=" else "is not"


def _iteration(given: Data, text: Text) -> Data:
    return {name: _selector(given.get(name)) for name in ("iterator_selector", "output_selector")}


_NODES: dict[str, Callable[[Data, Text], Data]] = {
    "start": _start,
    "end": lambda given, _: {"outputs": _bindings(given.get("outputs"))},
    "llm": _llm,
    "question-classifier": _classifier,
    "parameter-extractor": _extractor,
    "code": _code,
    "template-transform": lambda given, _: {
        "variables": _bindings(given.get("variables")),
        "template": given.get("template"),
    },
    "document-extractor": lambda given, _: {"variable_selector": _selector(given.get("variable_selector"))},
    "http-request": _http,
    "if-else": _if_else,
    "list-operator": _list_operator,
    "variable-aggregator": lambda given, _: {
        "variables": [_selector(each) for each in as_list(given.get("variables"))],
        "output_type": "any",
    },
    "iteration": _iteration,
    "iteration-start": lambda given, _: {},
}


def _tool(node: Node, names: list[str], makes: str, text: Text) -> Data:
    return {
        "provider_type": "builtin",
        **dict.fromkeys(("provider_id", "provider_name", "tool_name", "tool_label"), node.type),
        "tool_configurations": {},
        "tool_parameters": {name: {"type": "mixed", "value": text(node.params.get(name))} for name in names},
        "paramSchemas": [{"name": name, "type": "string", "form": "llm", "required": True} for name in names],
        # The extension of the files that it gives, if any. A real server learns that from the plugin.
        "makes": str(node.params.get(makes, makes)),
    }


def node_data(node: Node, text: Text) -> Data:
    """Convert a node. The catalogue's other types are plugins, and an unknown type keeps only its name."""
    if node.spec is None:
        return {"type": node.type, "title": node.id}
    if node.type in _NODES:
        return {"type": node.type, "title": node.id, **_NODES[node.type](node.params, text)}
    return {"type": "tool", "title": node.id, **_tool(node, list(node.spec.params), node.spec.makes, text)}


def plain(value: Any) -> str:
    """Give a value as text, which is how Dify writes every one."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, default=str)
