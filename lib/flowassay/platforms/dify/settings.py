"""The settings that Dify accepts for each node type, as JSON Schema. They follow the models of graphon 0.8.

Left out are what a server repairs first, and what has a rule of its own, such as a condition's operator.
"""

from flowassay.platforms.schema import TEXT, Schema, having, some


def _also(other: Schema, schema: Schema) -> Schema:
    """Accept `other` too, and word a fault by `schema` alone."""
    return {"if": other, "else": schema}


def _optional(schema: Schema) -> Schema:
    return _also({"type": "null"}, schema)


def _or_empty(schema: Schema) -> Schema:
    return _also({"enum": [None, "", 0, False, [], {}]}, schema)


def _one_of(*values: str) -> Schema:
    return {"enum": list(values)}


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _where(key: str, values: list[str], required: list[str], **properties: Schema) -> Schema:
    """Describe what holds for an object whose `key` has one of these values."""
    return {"if": having([key], **{key: _one_of(*values)}), "then": having(required, **properties)}


def _text_like(pattern: str) -> Schema:
    return {"type": "string", "pattern": pattern}


# Dify's models convert a number or a switch that is written as text.
_SWITCH = _also(
    {"anyOf": [{"enum": [0, 1]}, _text_like("^(?i:0|1|on|off|t|f|true|false|y|n|yes|no)$")]},
    {"type": "boolean"},
)
_WHOLE = _also({"anyOf": [{"type": "boolean"}, _text_like(r"^\s*[+-]?\d+(\.0+)?\s*$")]}, {"type": "integer"})
_POSITIVE = _also(
    {"anyOf": [{"const": True}, _text_like(r"^\s*\+?0*[1-9]\d*(\.0+)?\s*$")]},
    {"type": "integer", "minimum": 1},
)
_OBJECT: Schema = {"type": "object"}
_TEXTS = _list_of(TEXT)
_MAYBE_TEXT = _optional(TEXT)
_AND_OR = _one_of("and", "or")
_PLAIN = ("string", "number", "boolean", "object")
_VALUE_TYPES = (*_PLAIN, *(f"array[{each}]" for each in _PLAIN))
_OTHER_TYPES = ("integer", "float", "secret", "file", "array[file]", "array[any]", "none", "group")
_BINDINGS = _list_of(having(["variable", "value_selector"], variable=TEXT, value_selector=_TEXTS))

_DEFAULTS: dict[str, Schema] = {
    "string": TEXT,
    "number": _also({"anyOf": [{"type": "boolean"}, _text_like(r"^\s*[+-]?\.?\d")]}, {"type": "number"}),
    "object": _also(_text_like(r"^\s*\{"), _OBJECT),
    **{
        f"array[{item}]": _also(_text_like(r"^\s*\["), _list_of({"type": item}))
        for item in ("string", "number", "object")
    },
}
_DEFAULT = having(["key", "type"], key=TEXT, type=_one_of(*_DEFAULTS, "array[file]"))
_DEFAULT["allOf"] = [_where("type", [kind], ["value"], value=value) for kind, value in _DEFAULTS.items()]
ON_ANY_NODE = {
    "title": TEXT,
    "desc": _MAYBE_TEXT,
    "version": TEXT,
    "error_strategy": _also({"enum": [None, "", "none"]}, _one_of("fail-branch", "default-value")),
    "default_value": _optional(_list_of(_DEFAULT)),
    "retry_config": having([], max_retries=_WHOLE, retry_interval=_WHOLE, retry_enabled=_SWITCH),
}

_INPUT = having(
    ["variable", "label", "type"],
    variable=TEXT,
    label=TEXT,
    description=_or_empty(TEXT),
    type=_one_of(
        *("text-input", "paragraph", "select", "number", "checkbox"),
        *("file", "file-list", "json_object", "external_data_tool"),
    ),
    required=_SWITCH,
    hide=_SWITCH,
    max_length=_optional(_WHOLE),
    options=_or_empty(_TEXTS),
    allowed_file_types=_optional(_list_of(_one_of("image", "document", "audio", "video", "custom"))),
    allowed_file_extensions=_optional(_TEXTS),
    allowed_file_upload_methods=_optional(
        _list_of(_one_of("local_file", "remote_url", "tool_file", "datasource_file"))
    ),
    json_schema=_optional(_also(_text_like(r"^\s*(\{|$)"), _OBJECT)),
)

_MODEL = having(
    ["provider", "name", "mode"],
    provider=TEXT,
    name=TEXT,
    mode=_one_of("chat", "completion"),
    completion_params=_OBJECT,
)
_WITH_MODEL = {
    "model": _MODEL,
    "vision": having(
        [],
        enabled=_SWITCH,
        configs=_optional(having([], variable_selector=_TEXTS, detail=_one_of("low", "high"))),
    ),
    "memory": _optional(
        having(
            ["window"],
            window=having(["enabled"], enabled=_SWITCH, size=_optional(_WHOLE)),
            role_prefix=_optional(having(["user", "assistant"], user=TEXT, assistant=TEXT)),
            query_prompt_template=_MAYBE_TEXT,
        )
    ),
}
_WORDING = {"text": TEXT, "jinja2_text": _MAYBE_TEXT, "edition_type": _optional(_one_of("basic", "jinja2"))}
_MESSAGE = having(["role"], role=_one_of("system", "user", "assistant", "tool"), **_WORDING)
_PARAMETER = having(
    ["name", "type", "description", "required"],
    name=_also({"type": ["number", "boolean"], "not": {"enum": [0, False]}}, TEXT | {"minLength": 1}),
    type=_one_of(*(each for each in _VALUE_TYPES if each != "object"), "bool", "select"),
    options=_optional(_TEXTS),
    description=TEXT,
    required=_SWITCH,
)

ON_TEXT = ("contains", "not contains", "start with", "end with", "is", "is not", "in", "not in")
ON_NUMBERS = ("=", "≠", ">", "<", "≥", "≤")
_FILTER = _one_of(*ON_TEXT, *ON_NUMBERS, "empty", "not empty")
_OPERATOR = _one_of(*_FILTER["enum"], "all of", "null", "not null", "exists", "not exists")
_COMPARED: Schema = _also({"enum": [True, False, 0, 1]}, {"type": ["string", "array"], "items": TEXT})
_ON_ATTRIBUTE = having(
    ["key", "comparison_operator"],
    key=TEXT,
    comparison_operator=_OPERATOR,
    value=_optional({"type": ["string", "array"], "items": TEXT}),
)
_CONDITIONS = _list_of(
    having(
        [],
        variable_selector=_TEXTS,
        value=_optional(_COMPARED),
        sub_variable_condition=_optional(
            having(["logical_operator"], logical_operator=_AND_OR, conditions=_list_of(_ON_ATTRIBUTE))
        ),
    )
)
_CASE = having(
    ["case_id", "logical_operator", "conditions"],
    case_id=TEXT,
    logical_operator=_AND_OR,
    conditions=_CONDITIONS,
)

_KEY = having(["type", "api_key"], type=_one_of("basic", "bearer", "custom"), api_key=TEXT, header=TEXT)
_BODY_PART = having(["type"], key=TEXT, type=_one_of("text", "file"), value=TEXT, file=_TEXTS)
_TOOL_INPUT = having(["type"], type=_one_of("mixed", "variable", "constant"))
_TOOL_INPUT["allOf"] = [
    _where("type", ["mixed"], [], value=TEXT),
    _where("type", ["variable"], [], value=_TEXTS),
]
_IS_FILLED = having(["value"], value={"not": {"type": "null"}})
_GROUP = having(
    ["output_type", "variables", "group_name"],
    output_type=_one_of(*_VALUE_TYPES, *_OTHER_TYPES),
    variables=_list_of(_TEXTS),
    group_name=TEXT,
)


def _code_output(depth: int) -> Schema:
    children = _map_of(_code_output(depth - 1)) if depth else _OBJECT
    return having(["type"], type=_one_of(*_VALUE_TYPES), children=_optional(children))


# By node type and key. They take the place of what the catalogue says of that key.
SETTINGS: dict[str, dict[str, Schema]] = {
    "start": {"variables": _list_of(_INPUT)},
    "end": {"outputs": _BINDINGS},
    "llm": {
        **_WITH_MODEL,
        "prompt_template": {"if": _OBJECT, "then": having(["text"], **_WORDING), "else": _list_of(_MESSAGE)},
        "prompt_config": _optional(having([], jinja2_variables=_optional(_BINDINGS))),
        "context": having(["enabled"], enabled=_SWITCH, variable_selector=_optional(_TEXTS)),
        "structured_output": _optional(_OBJECT),
        "structured_output_enabled": _SWITCH,
        "structured_output_switch_on": _SWITCH,
        "reasoning_format": _one_of("separated", "tagged"),
    },
    "code": {
        "variables": _BINDINGS,
        # The editor has saved a node without outputs with an empty list.
        "outputs": _also({"const": []}, _map_of(_code_output(5))),
        "dependencies": _optional(_list_of(having(["name", "version"], name=TEXT, version=TEXT))),
    },
    "template-transform": {"variables": _BINDINGS},
    "if-else": {
        "cases": _optional(_list_of(_CASE)),
        "conditions": _optional(_CONDITIONS),
        "logical_operator": _optional(_AND_OR),
    },
    "question-classifier": {
        **_WITH_MODEL,
        "query_variable_selector": _TEXTS,
        "classes": _list_of(having(["id", "name"], id=TEXT, name=TEXT, label=TEXT)) | {"minItems": 1},
        "instruction": _MAYBE_TEXT,
    },
    "parameter-extractor": {
        **_WITH_MODEL,
        "query": _TEXTS,
        "parameters": _list_of(_PARAMETER),
        "reasoning_mode": _or_empty(_one_of("prompt", "function_call")),
        "instruction": _MAYBE_TEXT,
    },
    "http-request": {
        "authorization": having(["type"], type=_one_of("no-auth", "api-key"))
        | _where("type", ["api-key"], ["config"], config=_KEY),
        "body": _optional(
            having(
                ["type"],
                type=_one_of("none", "form-data", "x-www-form-urlencoded", "raw-text", "json", "binary"),
                data=_or_empty(_also(TEXT, _list_of(_BODY_PART))),
            )
        ),
        "timeout": _optional(having([], **dict.fromkeys(("connect", "read", "write"), _optional(_WHOLE)))),
        "ssl_verify": _optional(_SWITCH),
    },
    "tool": {
        "tool_configurations": _map_of({"type": ["string", "number", "boolean", "object", "null"]}),
        "tool_parameters": _map_of({"if": _IS_FILLED, "then": _TOOL_INPUT}),
        **dict.fromkeys(("credential_id", "plugin_unique_identifier", "tool_node_version"), _MAYBE_TEXT),
    },
    "document-extractor": {"variable_selector": _TEXTS},
    "list-operator": {
        "variable": _TEXTS,
        "filter_by": having(
            [],
            enabled=_SWITCH,
            conditions=_list_of(having([], key=TEXT, comparison_operator=_FILTER, value=_COMPARED)),
        ),
        "order_by": having([], enabled=_SWITCH, key=TEXT, value=_one_of("asc", "desc")),
        "limit": having([], enabled=_SWITCH, size=_WHOLE),
        "extract_by": having([], enabled=_SWITCH, serial=TEXT),
    },
    "variable-aggregator": {
        "variables": _list_of(_TEXTS),
        "advanced_settings": _optional(
            having(["group_enabled", "groups"], group_enabled=_SWITCH, groups=_list_of(_GROUP))
        ),
    },
    "iteration": {
        "iterator_selector": _TEXTS,
        "output_selector": _TEXTS,
        "is_parallel": _SWITCH,
        "parallel_nums": _POSITIVE,
        "error_handle_mode": _one_of("terminated", "continue-on-error", "remove-abnormal-output"),
        "flatten_output": _SWITCH,
    },
    "loop": {
        "loop_count": _POSITIVE,
        "break_conditions": _CONDITIONS,
        "loop_variables": _list_of(
            having(
                ["label", "var_type", "value_type", "value"],
                label=TEXT,
                var_type=_one_of(*_VALUE_TYPES),
                value_type=_one_of("constant", "variable"),
            )
        ),
    },
    "assigner": {
        "items": _list_of(
            having(
                ["variable_selector", "input_type", "operation"],
                variable_selector=_TEXTS,
                input_type=_one_of("variable", "constant"),
            )
        )
    },
}

_FIRST_ASSIGNER = {
    "assigned_variable_selector": _TEXTS,
    "input_variable_selector": _TEXTS,
    "write_mode": _one_of("over-write", "append", "clear"),
}
_LEFT_OVER = _optional(
    _list_of(having(["variable_selector", "comparison_operator"], comparison_operator=_OPERATOR))
)
# What holds between the keys of a node.
BETWEEN_KEYS: dict[str, Schema] = {
    # Conditions that are left over beside the cases are never evaluated, but they must load.
    "if-else": {
        "if": having(["cases"], cases=some({})),
        "then": having([], conditions=_LEFT_OVER),
    },
    "assigner": {
        "if": having([], version={"const": "1"}),
        "then": {
            "if": having(["items"]) | {"not": having(["write_mode"])},
            "then": having(["version"], version={"const": "2"}),
            "else": having(list(_FIRST_ASSIGNER), **_FIRST_ASSIGNER),
        },
    },
    "knowledge-retrieval": _where(
        "retrieval_mode", ["single"], [], single_retrieval_config=_optional(having(["model"], model=_MODEL))
    ),
}
