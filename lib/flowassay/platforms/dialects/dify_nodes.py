"""What each of Dify's node types reads, and which outputs and branches it has."""

import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.dialects.shapes import at, listed, mapped
from flowassay.platforms.graph import ABSENT, Assignment, Comparison, Derived, Node, Reference, Script
from flowassay.platforms.rules import error, warning
from flowassay.records import Finding

BODY = "body"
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


class _Reader:
    def __init__(self, node: Node) -> None:
        self.node, self.params = node, node.params
        self.findings: list[Finding] = []

    def selector(self, value: Any, param: str, **how: Any) -> Reference | None:
        """Records a read of [node id, name, ...]."""
        if not (
            isinstance(value, list) and len(value) >= 2 and all(isinstance(each, str | int) for each in value)
        ):
            return None
        node, field, *path = map(str, value)
        # The start node also hands on the system's variables, under names such as "sys.query".
        if field.startswith("sys."):
            node, field = field.split(".", 1)
        self.node.references.append(Reference(node, field, tuple(path), param, **how))
        return self.node.references[-1]

    def needed(self, param: str, *accepts: str, **how: Any) -> Reference | None:
        reference = self.selector(self.params.get(param), param, accepts=accepts, **how)
        if reference is None and isinstance(self.params.get(param), list):
            self.lacks(f"{param} names no variable.")
        return reference

    def lacks(self, message: str) -> None:
        self.findings.append(error("missing-parameter", self.node.id, message, "Choose a variable."))

    def text(self, value: Any, param: str, **how: Any) -> None:
        for inside in dict.fromkeys(
            each for text in strings_in(value) for each in _PLACEHOLDER.findall(text)
        ):
            if _INTERPOLATED.fullmatch(inside):
                self.selector(inside.split("."), param, **how)
            elif "." in inside:
                message = f"{quote('{{#' + inside + '#}}')} in {param} stays as it is written."
                fix = "Use only ASCII letters, digits and underscores in ids and names, and at most 30 in a name."
                self.findings.append(error("malformed-reference", self.node.id, message, fix))

    def bindings(
        self, variables: Any, param: str, script: str | None = None, mentions: int = 1
    ) -> dict[str, Reference | None]:
        """Named inputs. One that the script never mentions may be missing without harm."""
        bound = {}
        for each in listed(variables):
            name = str(at(each, "variable") or "")
            unused = script is not None and script.count(name) < mentions and "**" not in script
            bound[name] = self.selector(
                at(each, "value_selector"), param, if_missing="ignored" if unused else "null"
            )
            if bound[name] is None and name and not unused:
                self.lacks(f"{quote(name)} in {param} names no variable.")
        return bound

    def derive(self, source: Reference | None, **outputs: Literal["same", "item", "array", "text"]) -> None:
        if source:
            self.node.outputs |= {name: Derived(source, how) for name, how in outputs.items()}

    def declare(self, param: str, name_key: str, type_key: str) -> None:
        declared = listed(self.params.get(param))
        self.node.outputs |= {str(at(each, name_key)): variable_type(at(each, type_key)) for each in declared}

    def conditions(self, conditions: Any, param: str, place: str, **how: Any) -> None:
        for number, condition in enumerate(listed(conditions), 1):
            # Only the very first condition is sure to be evaluated.
            missing = "may fail" if self.node.comparisons else "fails"
            left = self.selector(at(condition, "variable_selector"), param, if_missing=missing, **how)
            operator, value = at(condition, "comparison_operator"), at(condition, "value")
            if left is None or not operator:
                absent = " and no ".join(["operator"] * (not operator) + ["variable"] * (left is None))
                message = f"Condition {number} of {place} has no {absent}."
                self.findings.append(
                    error("incomplete-condition", self.node.id, message, "Complete it or remove it.")
                )
                continue
            self.text(value, param, if_missing="text", **how)
            on_files = at(condition, "sub_variable_condition")
            self.node.comparisons.append(
                Comparison(left, str(operator), "" if on_files else ABSENT if value is None else value)
            )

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
        read.findings.append(
            error("missing-parameter", read.node.id, "The prompt is empty.", "Write a prompt.")
        )
    elif "{{#context#}}" in written and not enabled:
        message = "The prompt has {{#context#}}, and no context is chosen."
        read.findings.append(warning("unknown-variable", read.node.id, message, "Choose a context variable."))
    if read.params.get("structured_output_enabled") or read.params.get("structured_output_switch_on"):
        read.node.outputs["structured_output"] = "object"


def _code(read: _Reader) -> None:
    code, language = read.params.get("code"), read.params.get("code_language")
    inputs = read.bindings(read.params.get("variables"), "variables", str(code), mentions=2)
    outputs = {
        name: variable_type(at(each, "type")) for name, each in mapped(read.params.get("outputs")).items()
    }
    read.node.outputs |= outputs
    if isinstance(code, str) and language in ("python3", "javascript"):
        read.node.scripts.append(Script(language, code, inputs, outputs))


def _template(read: _Reader) -> None:
    template = read.params.get("template")
    inputs = read.bindings(read.params.get("variables"), "variables", str(template))
    if isinstance(template, str):
        read.node.scripts.append(Script("jinja2", template, inputs))


def _if_else(read: _Reader) -> None:
    cases = listed(read.params.get("cases")) or [
        {"case_id": "true", "conditions": read.params.get("conditions")}
    ]
    names = [str(at(case, "case_id")) for case in cases]
    read.node.ports = tuple(dict.fromkeys([*names, "false"]))
    for number, case in enumerate(cases, 1):
        read.conditions(at(case, "conditions"), "a condition", f"case {number}")
        if not at(case, "conditions"):
            message = f"Case {number} has no condition, so its outcome never changes."
            read.findings.append(warning("constant-condition", read.node.id, message, "Add a condition."))


def _classifier(read: _Reader) -> None:
    read.node.ports = tuple(dict.fromkeys(str(at(each, "id")) for each in listed(read.params.get("classes"))))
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
        for part in listed(at(read.params, "body", "data")):
            if at(part, "type") == "file":
                read.selector(at(part, "file"), "body", accepts=FILES)


def _plugin(read: _Reader) -> None:
    given = mapped(read.params.get("tool_parameters")) | mapped(read.params.get("agent_parameters"))
    required = {
        str(at(each, "name")) for each in listed(read.params.get("paramSchemas")) if at(each, "required")
    }
    for name, each in given.items():
        if at(each, "type") == "variable":
            read.selector(at(each, "value"), name, if_missing="fails" if name in required else "may fail")
        elif isinstance(at(each, "value"), str):
            read.text(each["value"], name, if_missing="text")
    read.node.outputs |= dict.fromkeys(mapped(at(read.params, "output_schema", "properties")), "any")
    read.node.outputs_known = False


def _retrieval(read: _Reader) -> None:
    if not read.selector(read.params.get("query_attachment_selector"), "attachments", accepts=FILES):
        read.needed("query_variable_selector", "string")
    else:
        read.selector(read.params.get("query_variable_selector"), "query_variable_selector")
    if read.params.get("metadata_filtering_mode") == "manual":
        read.text(read.params.get("metadata_filtering_conditions"), "the metadata filter", if_missing="text")


def _list_operator(read: _Reader) -> None:
    source = read.needed("variable", "array[string]", "array[number]", "array[boolean]", "array[file]")
    read.derive(source, result="same", first_record="item", last_record="item")
    for param in ("filter_by", "extract_by"):
        if at(read.params, param, "enabled"):
            read.text(read.params[param], param)


def _aggregator(read: _Reader) -> None:
    grouped = at(read.params, "advanced_settings", "group_enabled")
    for group in listed(at(read.params, "advanced_settings", "groups")) if grouped else [read.params]:
        name = str(at(group, "group_name")) if grouped else "variables"
        sources = [read.selector(each, name, if_missing="ignored") for each in listed(at(group, "variables"))]
        if not any(sources):
            read.lacks(f"{name} lists no variable.")
        if grouped:
            read.node.outputs[name] = "object"
        else:
            read.node.outputs["output"] = "any"
            read.derive(next(filter(None, sources), None), output="same")


def _iteration(read: _Reader) -> None:
    read.node.ports = (BODY, "")
    read.derive(read.needed("iterator_selector", "array"), item="item")
    read.derive(read.needed("output_selector", collected=True, if_missing="null"), output="array")


def _loop(read: _Reader) -> None:
    read.node.ports = (BODY, "")
    read.declare("loop_variables", "label", "var_type")
    for each in listed(read.params.get("loop_variables")):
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
    for item in listed(read.params["items"]) if "items" in read.params else [single]:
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
    "document-extractor": lambda read: read.derive(read.needed("variable_selector", *FILES), text="text"),
    "list-operator": _list_operator,
    "variable-aggregator": _aggregator,
    "iteration": _iteration,
    "loop": _loop,
    "assigner": _assigner,
}


def read_node(node: Node) -> list[Finding]:
    reader = _Reader(node)
    _READERS.get(node.type, _other)(reader)
    return reader.findings
