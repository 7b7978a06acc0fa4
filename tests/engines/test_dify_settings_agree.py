"""The static checks refuse the settings that graphon's own models refuse, and accept the others."""

import copy
import json
import random

import pytest

from exports import CHECKERS, MODEL, block, bound, condition, dify, end, errors, start
from flowassay.inputs.jsontext import at
from flowassay.inputs.violations import Validator
from flowassay.platforms.reading import as_list
from flowassay.platforms.testing.fixtures import Test as Call
from flowassay.platforms.testing.services import Services

DIFY = CHECKERS["dify"]
EDITS_A_NODE = 60
GONE = object()
VALUES = [GONE, None, "", "text", "7", "true", 0, 7, -1, 1.5, True, [], ["a", "b"], [1, 2], {}, {"a": "b"}]

NAME, NAMES = ["start", "name"], ["start", "names"]
WITH_MODEL = {
    "model": MODEL,
    "vision": {"enabled": False, "configs": {"variable_selector": NAMES, "detail": "high"}},
    "memory": {
        "window": {"enabled": True, "size": 5},
        "role_prefix": {"user": "U", "assistant": "A"},
        "query_prompt_template": "Go on.",
    },
}
BY_TYPE = {
    "logical_operator": "and",
    "conditions": [{"key": "type", "comparison_operator": "in", "value": ["image"]}],
}
CONDITIONS = [
    condition("start.name", "is", "x"),
    condition("start.names", "contains") | {"sub_variable_condition": BY_TYPE},
]
FIELD = {
    "variable": "name", "label": "Name", "type": "select", "description": "Yours", "required": False, "hide": False,
    "max_length": 48, "options": ["Ann"], "allowed_file_types": ["image"], "allowed_file_extensions": [".png"],
    "allowed_file_upload_methods": ["local_file"], "json_schema": {},
}  # fmt: skip
DEFAULTS = [
    {"key": "body", "type": "string", "value": "none"},
    {"key": "status_code", "type": "number", "value": 500},
    {"key": "headers", "type": "object", "value": "{}"},
    {"key": "lines", "type": "array[string]", "value": ["x"]},
]
# Each has every key that its model knows.
NODES = {
    "start": {"variables": [FIELD]},
    "end": {"outputs": bound(result="start.name"), "desc": "The end"},
    "answer": {"answer": "Hello"},
    "llm": {
        **WITH_MODEL,
        "prompt_template": [{"role": "user", "text": "Hi", "edition_type": "basic", "jinja2_text": "Hi"}],
        "prompt_config": {"jinja2_variables": bound(name="start.name")},
        "context": {"enabled": False, "variable_selector": NAME},
        "structured_output": {},
        "structured_output_enabled": False,
        "reasoning_format": "tagged",
    },
    "code": {
        "variables": bound(name="start.name"),
        "code_language": "python3",
        "code": "def main(name):\n    return {'out': {}}",
        "outputs": {"out": {"type": "object", "children": {"inner": {"type": "string"}}}},
        "dependencies": [{"name": "httpx", "version": "1"}],
    },
    "template-transform": {"variables": bound(name="start.name"), "template": "{{ name }}"},
    "if-else": {
        "cases": [{"case_id": "true", "logical_operator": "and", "conditions": CONDITIONS}],
        "conditions": copy.deepcopy(CONDITIONS[:1]),
        "logical_operator": "and",
    },
    "question-classifier": {
        **WITH_MODEL,
        "query_variable_selector": NAME,
        "classes": [{"id": "1", "name": "One", "label": "1"}, {"id": "2", "name": "Two"}],
        "instruction": "Choose.",
    },
    "parameter-extractor": {
        **WITH_MODEL,
        "query": NAME,
        "parameters": [
            {"name": "n", "type": "select", "description": "N", "required": True, "options": ["x"]}
        ],
        "reasoning_mode": "prompt",
        "instruction": "Find it.",
    },
    "http-request": {
        "method": "post",
        "url": "https://shop.example/",
        "authorization": {"type": "api-key", "config": {"type": "bearer", "api_key": "k", "header": "X"}},
        "headers": "",
        "params": "",
        "body": {"type": "json", "data": [{"key": "", "type": "text", "value": "{}", "file": []}]},
        "timeout": {"connect": 1, "read": 1, "write": 1},
        "ssl_verify": True,
        "error_strategy": "default-value",
        "default_value": DEFAULTS,
        "retry_config": {"max_retries": 1, "retry_enabled": True},
    },
    "tool": {
        **dict.fromkeys(
            ("provider_id", "provider_name", "tool_name", "tool_label", "credential_id"), "search"
        ),
        "provider_type": "builtin",
        "tool_configurations": {"limit": 3},
        "tool_parameters": {
            "query": {"type": "mixed", "value": "x"},
            "name": {"type": "variable", "value": NAME},
        },
    },
    "document-extractor": {"variable_selector": NAMES},
    "list-operator": {
        "variable": NAMES,
        "filter_by": {
            "enabled": False,
            "conditions": [{"key": "name", "comparison_operator": "is", "value": "x"}],
        },
        "order_by": {"enabled": False, "key": "name", "value": "asc"},
        "limit": {"enabled": False, "size": 3},
        "extract_by": {"enabled": False, "serial": "1"},
    },
    "variable-aggregator": {
        "variables": [NAME],
        "output_type": "string",
        "advanced_settings": {
            "group_enabled": False,
            "groups": [{"group_name": "g", "output_type": "string", "variables": [NAME]}],
        },
    },
    "iteration": {
        "iterator_selector": NAMES,
        "output_selector": ["it", "index"],
        "is_parallel": False,
        "parallel_nums": 3,
        "error_handle_mode": "terminated",
        "flatten_output": True,
    },
    "loop": {
        "loop_count": 3,
        "logical_operator": "and",
        "break_conditions": CONDITIONS[:1],
        "loop_variables": [{"label": "n", "var_type": "number", "value_type": "constant", "value": 0}],
    },
    "assigner": {
        "items": [
            {
                "variable_selector": ["conversation", "n"],
                "input_type": "constant",
                "operation": "set",
                "value": 1,
            }
        ]
    },
}
# graphon loads the first three, and the node then fails. Our engine repairs the others before graphon sees them.
STRICTER = {("url",), ("classes",), ("variable",), ("retry_config",), ("tool_configurations",)}


def export_with(kind, data):
    """A run loads every node, and then stops at once at a variable that does not exist."""
    if kind == "start":
        return dify([block("it", kind, **data), end("sys.user_id")], "it end")
    own = (
        {"version": "2"}
        if kind == "assigner"
        else {"start_node_id": "first"}
        if kind in ("iteration", "loop")
        else {}
    )
    body = [block("first", f"{kind}-start", "it")] if "start_node_id" in own else []
    halt = block("halt", "list-operator", variable=["start", "gone"], filter_by={}, order_by={}, limit={})
    nodes = [start(name="text-input", names="file-list"), halt, block("it", kind, **data, **own), *body]
    return dify(
        nodes, "start halt it", conversation_variables=[{"name": "n", "value_type": "number", "value": 0}]
    )


def paths_in(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from paths_in(value[key], (*path, key))


def edited(data, path, value):
    data = parent = json.loads(json.dumps(data))
    for key in path[:-1]:
        parent = parent[key]
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return data


def graphon_refuses(export):
    fields = export["workflow"]["graph"]["nodes"][0]["data"].get("variables")
    call = Call(
        name="load", input={"name": "Ann"} if any(at(each, "required") for each in as_list(fields)) else {}
    )
    trace = DIFY.engine(DIFY.check(export).workflow).run(Services(call, {}, frozenset(), False))
    return any(stop.node in ("it", "") and "its input" not in stop.reason for stop in trace.stops)


@pytest.mark.parametrize("kind", NODES)
def test_seeded_edits_are_judged_as_graphon_judges_them(kind):
    whole = export_with(kind, NODES[kind])
    assert not graphon_refuses(whole)
    assert "it" not in {node for _, node in errors(whole)}
    settings = Validator(DIFY.node_schema(kind))
    edits = [(path, value) for path in paths_in(NODES[kind]) for value in VALUES]
    verdicts, missed, false = set(), [], []
    for path, value in random.Random(kind).sample(edits, min(len(edits), EDITS_A_NODE)):
        export = export_with(kind, edited(NODES[kind], path, value))
        data = next(node["data"] for node in export["workflow"]["graph"]["nodes"] if node["id"] == "it")
        verdicts.add(refused := graphon_refuses(export))
        if refused and "it" not in {node for _, node in errors(export)}:
            missed.append((path, value))
        elif not refused and path not in STRICTER:
            false += [(path, value) for fault in settings.faults(data) if fault.kind != "unknown"][:1]
    assert (missed, false) == ([], [])
    assert verdicts == {True, False}
