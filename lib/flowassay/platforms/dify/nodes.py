"""What each of Dify's node types reads, and which outputs and branches it has."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.inputs.jsontext import at, strings_in
from flowassay.platforms.dify.semantics import Address, Bindings, NodeReader
from flowassay.platforms.graph import ABSENT, Assignment, Condition, Derived, Node, Script
from flowassay.platforms.reading import Reading, as_dict, as_list, matches_in
from flowassay.platforms.rules import error, warning

FILES = ("file", "array[file]")

_PLACEHOLDER = re.compile(r"\{\{#([^#{}\n]{1,400})#\}\}")
_INTERPOLATED = re.compile(r"\w{1,50}(?:\.[a-zA-Z_]\w{0,29}){1,10}", re.ASCII)
_TYPES = {
    "text-input": "string", "paragraph": "string", "select": "string", "secret": "string", "url": "string",
    "integer": "number", "float": "number", "checkbox": "boolean", "bool": "boolean",
    "file-list": "array[file]", "json_object": "object", "array[any]": "array",
}  # fmt: skip


def variable_type(declared: Any) -> str:
    kind = _TYPES.get(str(declared), str(declared))
    return kind if re.fullmatch(r"string|number|boolean|object|file|array(\[\w+\])?", kind) else "any"


class _Reader(NodeReader):
    def address(self, parts: list[str]) -> Address:
        node, field, *path = parts
        # The start node also hands on the system's variables, under names such as "sys.query".
        if field.startswith("sys."):
            node, field = field.split(".", 1)
        return node, field, tuple(path)

    def needed(self, param: str, *accepts: str, **how: Any) -> None:
        value = self.params.get(param)
        if not self.selector(value, param, accepts=accepts, **how) and isinstance(value, list):
            self.lacks(f"{param} names no variable.")

    def lacks(self, message: str) -> None:
        self.report(error("missing-parameter", self.node.id, message, "Choose a variable."))

    def text(self, value: Any, param: str, **how: Any) -> None:
        for inside in matches_in(value, _PLACEHOLDER):
            if _INTERPOLATED.fullmatch(inside):
                self.selector(inside.split("."), param, **how)
            elif "." in inside:
                message = f"{quote('{{#' + inside + '#}}')} in {param} stays as it is written."
                fix = "Use only ASCII letters, digits and underscores in ids and names, and at most 30 in a name."
                self.report(error("malformed-reference", self.node.id, message, fix))

    def bindings(self, variables: Any, param: str, script: str | None = None, mentions: int = 1) -> Bindings:
        """Record named inputs. One that the script never mentions may be missing without harm."""
        rows = [(str(at(each, "variable") or ""), at(each, "value_selector")) for each in as_list(variables)]
        unused = set()
        if script is not None and "**" not in script:
            unused = {name for name, _ in rows if script.count(name) < mentions}
        for name, value in rows:
            if name and name not in unused and not self.parse(value):
                self.lacks(f"{quote(name)} in {param} names no variable.")
        return self.bind(rows, param, unused)

    def declare(self, param: str, name_key: str, type_key: str) -> None:
        declared = as_list(self.params.get(param))
        self.node.outputs |= {str(at(each, name_key)): variable_type(at(each, type_key)) for each in declared}

    def conditions(self, conditions: Any, param: str, place: str, **how: Any) -> None:
        for number, condition in enumerate(as_list(conditions), 1):
            left = self.tested(at(condition, "variable_selector"), param, **how)
            operator, value = at(condition, "comparison_operator"), at(condition, "value")
            if left is None or not operator:
                absent = "operator" if left else "variable" if operator else "operator and no variable"
                message = f"Condition {number} of {place} has no {absent}."
                self.report(error("incomplete-condition", self.node.id, message, "Complete it or remove it."))
                continue
            self.text(value, param, if_missing="text", **how)
            right = "" if at(condition, "sub_variable_condition") else ABSENT if value is None else value
            self.node.conditions.append(Condition(left, str(operator), right))

    def model_extras(self) -> None:
        if at(self.params, "vision", "enabled"):
            files = at(self.params, "vision", "configs", "variable_selector")
            self.selector(files, "vision", accepts=FILES, if_missing="null")
        self.text(at(self.params, "memory", "query_prompt_template"), "memory")
        self.text(self.params.get("instruction"), "instruction", if_missing="text")


def _end(read: _Reader) -> None:
    outputs = read.bindings(read.params.get("outputs"), "outputs")
    read.node.returns = {name: each for name, each in outputs.items() if each}


def _llm(read: _Reader) -> None:
    prompt = read.params.get("prompt_template")
    messages = prompt if isinstance(prompt, list) else [prompt]
    templates = [
        str(at(each, "jinja2_text") or "") for each in messages if at(each, "edition_type") == "jinja2"
    ]
    texts = [at(each, "text") for each in messages if at(each, "edition_type") != "jinja2"]
    read.text(texts, "the prompt")
    if templates:
        inputs = read.bindings(at(read.params, "prompt_config", "jinja2_variables"), "the prompt")
        read.node.scripts += [Script("jinja2", each, inputs) for each in templates]
    read.model_extras()
    written = "".join(strings_in([texts, templates, read.params.get("memory")]))
    enabled = bool(at(read.params, "context", "enabled"))
    if enabled:
        source = at(read.params, "context", "variable_selector")
        read.selector(source, "context", if_missing="null" if "#context#" in written else "ignored")
    if prompt is not None and not written.strip() and not read.params.get("memory"):
        read.report(error("missing-parameter", read.node.id, "The prompt is empty.", "Write a prompt."))
    elif "{{#context#}}" in written and not enabled:
        message = "The prompt has {{#context#}}, and no context is chosen."
        read.report(warning("unknown-variable", read.node.id, message, "Choose a context variable."))
    if read.params.get("structured_output_enabled") or read.params.get("structured_output_switch_on"):
        read.node.outputs["structured_output"] = "object"


def _code(read: _Reader) -> None:
    code, language = read.params.get("code"), read.params.get("code_language")
    inputs = read.bindings(read.params.get("variables"), "variables", str(code), mentions=2)
    declared = as_dict(read.params.get("outputs"))
    outputs = {name: variable_type(at(each, "type")) for name, each in declared.items()}
    read.node.outputs |= outputs
    if isinstance(code, str) and language in ("python3", "javascript"):
        read.node.scripts.append(Script(language, code, inputs, outputs))


def _template(read: _Reader) -> None:
    template = read.params.get("template")
    inputs = read.bindings(read.params.get("variables"), "variables", str(template))
    if isinstance(template, str):
        read.node.scripts.append(Script("jinja2", template, inputs))


def _if_else(read: _Reader) -> None:
    single = {"case_id": "true", "conditions": read.params.get("conditions")}
    cases = as_list(read.params.get("cases")) or [single]
    names = [str(at(case, "case_id")) for case in cases]
    read.node.ports = tuple(dict.fromkeys([*names, "false"]))
    for number, case in enumerate(cases, 1):
        read.conditions(at(case, "conditions"), "a condition", f"case {number}")
        if not at(case, "conditions"):
            message = f"Case {number} has no condition, so its outcome never changes."
            read.report(warning("constant-condition", read.node.id, message, "Add a condition."))


def _classifier(read: _Reader) -> None:
    read.node.ports = tuple(
        dict.fromkeys(str(at(each, "id")) for each in as_list(read.params.get("classes")))
    )
    read.needed("query_variable_selector", "string")
    read.model_extras()


def _extractor(read: _Reader) -> None:
    read.needed("query", if_missing="null")
    read.declare("parameters", "name", "type")
    read.model_extras()


def _http(read: _Reader) -> None:
    for param in ("url", "headers", "params"):
        read.text(read.params.get(param), param, if_missing="text")
    if at(read.params, "authorization", "type") != "no-auth":
        read.text(read.params.get("authorization"), "authorization", if_missing="text")
    if at(read.params, "body", "type") != "none":
        read.text(at(read.params, "body", "data"), "body", if_missing="text")
        for part in as_list(at(read.params, "body", "data")):
            if at(part, "type") == "file":
                read.selector(at(part, "file"), "body", accepts=FILES)


def _plugin(read: _Reader) -> None:
    given = as_dict(read.params.get("tool_parameters")) | as_dict(read.params.get("agent_parameters"))
    schemas = as_list(read.params.get("paramSchemas"))
    required = {str(at(each, "name")) for each in schemas if at(each, "required")}
    for name, each in given.items():
        if at(each, "type") == "variable":
            read.selector(at(each, "value"), name, if_missing="fails" if name in required else "may fail")
        elif isinstance(at(each, "value"), str):
            read.text(each["value"], name, if_missing="text")
    read.node.outputs |= dict.fromkeys(as_dict(at(read.params, "output_schema", "properties")), "any")
    read.node.outputs_known = False


def _retrieval(read: _Reader) -> None:
    if not read.selector(read.params.get("query_attachment_selector"), "attachments", accepts=FILES):
        read.needed("query_variable_selector", "string")
    else:
        read.selector(read.params.get("query_variable_selector"), "query_variable_selector")
    if read.params.get("metadata_filtering_mode") == "manual":
        read.text(read.params.get("metadata_filtering_conditions"), "the metadata filter", if_missing="text")


def _list_operator(read: _Reader) -> None:
    read.needed("variable", "array[string]", "array[number]", "array[boolean]", "array[file]")
    for param in ("filter_by", "extract_by"):
        if at(read.params, param, "enabled"):
            read.text(read.params[param], param)


def _aggregator(read: _Reader) -> None:
    grouped = at(read.params, "advanced_settings", "group_enabled")
    for group in as_list(at(read.params, "advanced_settings", "groups")) if grouped else [read.params]:
        name = str(at(group, "group_name")) if grouped else "variables"
        first = read.join(at(group, "variables"), name)
        if not first:
            read.lacks(f"{name} lists no variable.")
        if grouped:
            read.node.outputs[name] = "object"
        else:
            read.node.outputs["output"] = Derived(first) if first else "any"


def _iteration(read: _Reader) -> None:
    read.needed("iterator_selector", "array")
    read.needed("output_selector", collected=True, if_missing="null")


def _loop(read: _Reader) -> None:
    read.declare("loop_variables", "label", "var_type")
    for each in as_list(read.params.get("loop_variables")):
        if at(each, "value_type") == "variable":
            read.selector(at(each, "value"), "loop_variables")
    read.conditions(read.params.get("break_conditions"), "a break condition", "the loop", collected=True)


def _assigner(read: _Reader) -> None:
    single = {
        "variable_selector": read.params.get("assigned_variable_selector"),
        "operation": read.params.get("write_mode"),
        "input_type": "variable",
        "value": read.params.get("input_variable_selector"),
    }
    for item in as_list(read.params["items"]) if "items" in read.params else [single]:
        operation = str(at(item, "operation"))
        target = read.selector(at(item, "variable_selector"), "an assignment")
        value: Any = ABSENT
        if at(item, "input_type") == "variable" and operation not in ("clear", "remove-first", "remove-last"):
            value = read.selector(at(item, "value"), "an assignment")
        if target and value:
            read.node.assignments.append(Assignment(replace(target, param=""), operation, value))
        else:
            read.lacks("An assignment names no variable.")


def _other(read: _Reader) -> None:
    """Of a node that we do not know, only the references in its text can be followed."""
    read.node.outputs_known = False
    read.text(read.params, "its text", if_missing="text")


_READERS: dict[str, Callable[[_Reader], Any]] = {
    "start": lambda read: read.declare("variables", "variable", "type"),
    "end": _end,
    "answer": lambda read: read.text(read.params.get("answer"), "the answer", if_missing="text"),
    "llm": _llm,
    "code": _code,
    "template-transform": _template,
    "if-else": _if_else,
    "question-classifier": _classifier,
    "parameter-extractor": _extractor,
    "http-request": _http,
    "tool": _plugin,
    "agent": _plugin,
    "knowledge-retrieval": _retrieval,
    "document-extractor": lambda read: read.needed("variable_selector", *FILES),
    "list-operator": _list_operator,
    "variable-aggregator": _aggregator,
    "iteration": _iteration,
    "loop": _loop,
    "assigner": _assigner,
}


def read_node(node: Node, reading: Reading) -> None:
    _READERS.get(node.type, _other)(_Reader(node, reading))
