"""What each of Dify's node types reads, and which outputs and branches it has."""

import json
import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.inputs.jsontext import at, strings_in
from flowassay.platforms.dify.node_reader import PLACEHOLDER, NodeReader
from flowassay.platforms.dify.semantics import BODY, FILES, variable_type
from flowassay.platforms.graph import ABSENT, Assignment, Derived, Reference, Script
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.rules import WIRING, error_if, rule, warning

_FIRST_PART = re.compile(r"(\{\{#[^#{}]*#\}\})?(.*)", re.DOTALL)
_SCHEME = re.compile(r"https?://|h[tps:/]*\{\{#")


def _end(read: NodeReader) -> None:
    outputs = read.bindings(read.params.get("outputs"), "outputs")
    read.node.returns = {name: each for name, each in outputs.items() if each}


def _llm(read: NodeReader) -> None:
    prompt = read.params.get("prompt_template")
    texts: list[str] = []
    templates: list[str] = []
    for each in map(as_dict, prompt if isinstance(prompt, list) else [prompt]):
        if each.get("edition_type") == "jinja2":
            templates.append(str(each.get("jinja2_text") or ""))
        else:
            texts.append(str(each.get("text") or ""))
    read.text("\n".join(texts), "the prompt")
    if templates:
        inputs = read.bindings(at(read.params, "prompt_config", "jinja2_variables"), "the prompt")
        read.node.scripts += [Script("jinja2", each, inputs) for each in templates]
    read.model_extras()
    written = "".join([*texts, *templates, *strings_in(read.params.get("memory"))])
    enabled = bool(at(read.params, "context", "enabled"))
    if enabled:
        source = at(read.params, "context", "variable_selector")
        context = read.selector(source, "context", if_missing="null" if "#context#" in written else "ignored")
        if context and not any("{{#context#}}" in each for each in texts):
            _unused_context(read, context)
    if prompt is not None and not written.strip() and not read.params.get("memory"):
        read.lacks("The prompt is empty.", "Write a prompt.")
    elif "{{#context#}}" in written and not enabled:
        message = "The prompt has {{#context#}}, and no context is chosen."
        read.report(warning("unknown-variable", read.node.id, message, "Choose a context variable."))
    if read.params.get("structured_output_enabled") or read.params.get("structured_output_switch_on"):
        read.node.outputs["structured_output"] = "object"


@rule("unused-context", WIRING, "A context is chosen, and the prompt does not use it.")
def _unused_context(read: NodeReader, context: Reference) -> None:
    others = (each for each in read.node.references if each is not context)
    if not any((each.node, each.field) == (context.node, context.field) for each in others):
        message = (
            "A context is chosen, and the prompt has no {{#context#}}, so the model never sees its text."
        )
        fix = "Put {{#context#}} in a message that is not Jinja, or choose no context."
        read.report(warning("unused-context", read.node.id, message, fix))


def _code(read: NodeReader) -> None:
    code, language = read.params.get("code"), read.params.get("code_language")
    inputs = read.bindings(read.params.get("variables"), "variables", str(code), mentions=2)
    declared = as_dict(read.params.get("outputs"))
    outputs = {name: variable_type(at(each, "type")) for name, each in declared.items()}
    read.node.outputs |= outputs
    if isinstance(code, str) and language in ("python3", "javascript"):
        read.node.scripts.append(Script(language, code, inputs, outputs))


def _template(read: NodeReader) -> None:
    template = read.params.get("template")
    inputs = read.bindings(read.params.get("variables"), "variables", str(template))
    if isinstance(template, str):
        read.node.scripts.append(Script("jinja2", template, inputs))


def _if_else(read: NodeReader) -> None:
    single = {"case_id": "true", "conditions": read.params.get("conditions")}
    cases = as_list(read.params.get("cases")) or [single]
    names = [str(at(case, "case_id")) for case in cases]
    read.node.port_titles = {name: f"case {n}" for n, name in enumerate(names, 1) if len(name) > 8}
    read.branches(names if read.spells_out_else else [*names, "false"], "cases")
    for number, case in enumerate(cases[:-1] if read.spells_out_else else cases, 1):
        read.conditions(at(case, "conditions"), "a condition", f"case {number}")
        if not at(case, "conditions"):
            message = f"Case {number} has no condition, so its outcome never changes."
            read.report(warning("constant-condition", read.node.id, message, "Add a condition."))


def _classifier(read: NodeReader) -> None:
    classes = as_list(read.params.get("classes"))
    read.node.port_titles = {str(at(each, "id")): quote(at(each, "name"), 40) for each in classes}
    read.branches([str(at(each, "id")) for each in classes], "classes")
    read.text([at(each, "name") for each in classes], "classes", if_missing="text")
    read.needed("query_variable_selector", "string")
    read.model_extras()


def _extractor(read: NodeReader) -> None:
    read.needed("query", if_missing="null")
    read.declare("parameters", "name", "type")
    for name in (at(each, "name") for each in as_list(read.params.get("parameters"))):
        if name in ("__is_success", "__reason"):
            read.repeats(name, "its outputs", harmful=True, outcome="as Dify keeps that name for itself")
    read.model_extras()


def _http(read: NodeReader) -> None:
    url = read.params.get("url")
    if isinstance(url, str) and url:
        scheme, rest = _FIRST_PART.fullmatch(url).groups()  # type: ignore[union-attr]
        read.text(scheme, "url", accepts=("string",), if_missing="text")
        read.text(rest, "url", if_missing="text")
        if not (scheme or _SCHEME.match(url)):
            message = f"url must start with http:// or https://, and is {quote(url)}."
            read.lacks(message, "", "parameter-type")
    for param in ("headers", "params"):
        read.text(read.params.get(param), param, if_missing="text")
    if at(read.params, "authorization", "type") != "no-auth":
        read.text(read.params.get("authorization"), "authorization", if_missing="text")
    if at(read.params, "body", "type") != "none":
        read.text(at(read.params, "body", "data"), "body", if_missing="text")
        for part in as_list(at(read.params, "body", "data")):
            if at(part, "type") == "file":
                read.selector(at(part, "file"), "body", accepts=FILES)
        _body(read, at(read.params, "body", "type"), at(read.params, "body", "data"))


def _body(read: NodeReader, kind: Any, data: Any) -> None:
    entries = [{"value": data}] if data and isinstance(data, str) else as_list(data)
    if kind in ("json", "raw-text", "binary") and len(entries) != 1:
        message = f"A {kind} body needs exactly one entry, and has {len(entries)}."
        read.lacks(message, "Write one, or choose no body.", "parameter-type")
    elif kind == "json" and isinstance(text := at(entries[0], "value") or "", str):
        # A digit is at home both inside a text and in the place of a value.
        filled, variables = PLACEHOLDER.subn("1", text)
        try:
            json.loads(filled, strict=False)
        except json.JSONDecodeError as problem:
            # Dify repairs whatever has a bracket, which a variable may bring.
            fails = not variables and "{" not in text and "[" not in text
            outcome = (
                "The request fails." if fails else "Dify guesses at a repair, and may send something else."
            )
            message = f"The body is not JSON, in line {problem.lineno}: {problem.msg}. {outcome}"
            read.report(
                error_if(fails, "parameter-type", read.node.id, message, "Correct it, or send raw text.")
            )
        except (RecursionError, ValueError):  # Too deep, or too long a number, for us to say.
            pass


def _plugin(read: NodeReader) -> None:
    given = as_dict(read.params.get("tool_parameters")) | as_dict(read.params.get("agent_parameters"))
    schemas = as_list(read.params.get("paramSchemas"))
    required = {str(at(each, "name")) for each in schemas if at(each, "required")}
    # A catalogue may describe one plugin as a node type of its own, with all that it takes and gives.
    described = read.node.spec if read.node.type not in ("tool", "agent") else None
    for name, each in given.items():
        if at(each, "type") == "variable":
            read.selector(at(each, "value"), name, if_missing="fails" if name in required else "may fail")
        elif isinstance(at(each, "value"), str):
            accepts = described.params[name].selects if described and name in described.params else ()
            read.text(each["value"], name, accepts=tuple(accepts), if_missing="text")
    if not described:
        read.node.outputs |= dict.fromkeys(as_dict(at(read.params, "output_schema", "properties")), "any")
        read.node.outputs_known = False


def _retrieval(read: NodeReader) -> None:
    if not read.selector(read.params.get("query_attachment_selector"), "attachments", accepts=FILES):
        read.needed("query_variable_selector", "string")
    else:
        read.selector(read.params.get("query_variable_selector"), "query_variable_selector")
    # Only a warning: a shared or generated workflow leaves the choice to whoever imports it.
    if read.params.get("dataset_ids") == []:
        message = "No knowledge base is chosen, so it finds nothing."
        read.report(warning("missing-parameter", read.node.id, message, "Choose one."))
    if read.params.get("metadata_filtering_mode") == "manual":
        read.text(read.params.get("metadata_filtering_conditions"), "the metadata filter", if_missing="text")


def _document(read: NodeReader) -> None:
    read.derive(read.needed("variable_selector", *FILES), text="text")


def _list_operator(read: NodeReader) -> None:
    source = read.needed("variable", "array[string]", "array[number]", "array[boolean]", "array[file]")
    read.derive(source, result="same", first_record="item", last_record="item")
    for param in ("filter_by", "extract_by"):
        if at(read.params, param, "enabled"):
            read.text(read.params[param], param)


def _aggregator(read: NodeReader) -> None:
    grouped = at(read.params, "advanced_settings", "group_enabled")
    for group in as_list(at(read.params, "advanced_settings", "groups")) if grouped else [read.params]:
        name = str(at(group, "group_name")) if grouped else "variables"
        selectors = as_list(at(group, "variables"))
        sources = [read.selector(each, name, if_missing="ignored", joined=True) for each in selectors]
        first = next(filter(None, sources), None)
        if not first:
            read.lacks(f"{name} lists no variable.")
        if grouped:
            read.node.outputs[name] = "object"
        else:
            read.node.outputs["output"] = Derived(first) if first else "any"


def _iteration(read: NodeReader) -> None:
    read.node.ports = (BODY, "")
    read.derive(read.needed("iterator_selector", "array"), item="item")
    read.derive(read.needed("output_selector", collected=True, if_missing="null"), output="array")


def _loop(read: NodeReader) -> None:
    read.node.ports = (BODY, "")
    read.declare("loop_variables", "label", "var_type")
    for each in as_list(read.params.get("loop_variables")):
        if at(each, "value_type") == "variable":
            read.selector(at(each, "value"), "loop_variables")
    read.conditions(read.params.get("break_conditions"), "a break condition", "the loop", collected=True)


def _assigner(read: NodeReader) -> None:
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


def _other(read: NodeReader) -> None:
    """Of a node that we do not know, only the references in its text can be followed."""
    read.node.outputs_known = False
    read.text(read.params, "its text", if_missing="text")


_READERS: dict[str, Callable[[NodeReader], Any]] = {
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
    "document-extractor": _document,
    "list-operator": _list_operator,
    "variable-aggregator": _aggregator,
    "iteration": _iteration,
    "loop": _loop,
    "assigner": _assigner,
}


def read_node(kind: str, read: NodeReader) -> None:
    """Read a node as Dify's type `kind`."""
    _READERS.get(kind, _other)(read)
