"""The settings with which n8n's common nodes throw, where that can be seen without a run."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, Workflow, type_of_value
from flowassay.platforms.n8n.expressions import with_expressions_as
from flowassay.platforms.n8n.nodes import is_expression, is_number, is_placeholder, plain, short_type
from flowassay.platforms.n8n.reads import feeding_node
from flowassay.platforms.n8n.scheduling import is_attachment
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.rules import SCHEMA, STRUCTURE, Findings, check, error, error_if, rule, warning

NodeCheck = Callable[[Workflow, Node], Findings]
_BY_TYPE: dict[str, list[NodeCheck]] = {}
# Stands for an expression in JSON, where it is valid both inside a string and as a value.
_FILLER = "7000000007"
# By node type: the values under which a parameter must hold something, each default first, and that parameter.
_NEEDED: dict[str, tuple[dict[str, tuple[Any, ...]], str]] = {
    "aggregate": ({"aggregate": (None, "aggregateIndividualFields")}, "fieldsToAggregate.fieldToAggregate"),
    "sort": ({"type": (None, "simple")}, "sortFieldsUi.sortField"),
    "summarize": ({}, "fieldsToSummarize.values"),
    "textClassifier": ({}, "categories.categories"),
    "informationExtractor": ({"schemaType": (None, "fromAttributes")}, "attributes.attributes"),
}


@rule("refused-setting", STRUCTURE, "A node stops the run with this setting, or in this position.", SCHEMA)
@check
def nodes_accept_their_settings(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        kind = short_type(node)
        if node.spec:  # Another package may use the same short name.
            for node_check in _BY_TYPE.get(kind) or _BY_TYPE.get(kind.removesuffix("Tool"), []):
                yield from node_check(workflow, node)


def of(*kinds: str) -> Callable[[NodeCheck], NodeCheck]:
    """Run a check on each node of these types."""

    def register(function: NodeCheck) -> NodeCheck:
        for kind in kinds:
            _BY_TYPE.setdefault(kind, []).append(function)
        return function

    return register


def _after(workflow: Workflow, node: Node, kind: str) -> list[Node]:
    following = workflow.reached_from([node.id]) - {node.id}
    return [each for each in workflow.nodes.values() if each.id in following and short_type(each) == kind]


def _kinds_before(workflow: Workflow, node: Node) -> set[str]:
    return {short_type(workflow.nodes[name]) for name in workflow.upstream[node.id]}


def _needs(node: Node, param: str, fix: str = "Fill it in.") -> Findings:
    if not at(node.params, *param.split(".")):
        yield error(
            "missing-parameter", node.id, f"{short_type(node)} needs the parameter {quote(param)}.", fix
        )


@of(*_NEEDED)
def _has_something_to_do(_: Workflow, node: Node) -> Findings:
    when, param = _NEEDED[short_type(node)]
    if all(node.params.get(name) in values for name, values in when.items()):
        yield from _needs(node, param)


@of("webhook", "formTrigger")
def _responder_is_awaited(workflow: Workflow, node: Node) -> Findings:
    mode, is_form = plain(node.params.get("responseMode")), short_type(node) == "formTrigger"
    waits = {
        each.id
        for each in _after(workflow, node, "wait")
        if each.params.get("responseMode") == "responseNode"
    }
    for responder in _after(workflow, node, "respondToWebhook"):
        if is_form and node.version > 2.1:
            message = f"From version 2.2 a form cannot be answered by {quote(responder.id)}, so n8n throws."
            yield error(
                "refused-setting", node.id, message, "End with a Form node whose operation is completion."
            )
        elif mode not in ("responseNode", "streaming") and waits.isdisjoint(workflow.upstream[responder.id]):
            message = f"It answers by itself, and n8n throws because {quote(responder.id)} is then unused."
            fix = 'Set responseMode to "responseNode", or remove that node.'
            yield error_if(not is_expression(mode), "refused-setting", node.id, message, fix)


@of("respondToWebhook")
def _responder(workflow: Workflow, node: Node) -> Findings:
    if node.version >= 1.1 and _kinds_before(workflow, node).isdisjoint(
        ("webhook", "formTrigger", "chatTrigger", "wait")
    ):
        message = "No Webhook comes before it, so there is nobody to respond to."
        yield error("refused-setting", node.id, message, "Start with a Webhook, or remove this node.")
    if node.params.get("respondWith") == "json":
        yield from _json(node, "responseBody")


@of("form")
def _form_page(workflow: Workflow, node: Node) -> Findings:
    if "formTrigger" not in _kinds_before(workflow, node):
        yield error("refused-setting", node.id, "No Form Trigger comes before it.", "Start with one.")
    if node.params.get("operation") == "completion" and (later := _after(workflow, node, "form")):
        message = f"It ends the form, yet the page {quote(later[0].id)} follows."
        yield error("refused-setting", node.id, message, "Make it the last Form node.")


@of("httpRequest")
def _request(_: Workflow, node: Node) -> Findings:
    if node.version < 3 and node.type.endswith("httpRequest"):
        return
    url = node.params.get("url")
    if isinstance(url, str) and url:
        start, braces, _code = (
            url[1:].lstrip().partition("{{") if is_expression(url) else (url.strip(), "", "")
        )
        schemes = ("http://", "https://")
        may_become_one = braces and any(scheme.startswith(start) for scheme in schemes)
        if not (start.startswith(schemes) or may_become_one or start.startswith(("{{", "$"))):
            message = f"The URL {quote(url)} does not start with http:// or https://."
            yield error_if(
                not is_placeholder(start), "refused-setting", node.id, message, "Write it in full."
            )
    for part in ("Body", "Query", "Headers"):
        if node.params.get(f"send{part}") and node.params.get(f"specify{part}") == "json":
            yield from _json(node, f"json{part}")


@of("outputParserStructured", "informationExtractor")
def _schema(_: Workflow, node: Node) -> Findings:
    default = "fromJson" if short_type(node) == "outputParserStructured" else None
    param = {"fromJson": "jsonSchemaExample", "manual": "inputSchema"}.get(
        str(node.params.get("schemaType", default))
    )
    if param:
        yield from _json(node, param)


def _json(node: Node, param: str) -> Findings:
    """Report text that is no JSON, unless the fault is beside an expression, whose value may mend it."""
    value = node.params.get(param)
    if not isinstance(value, str) or not value.strip("= "):
        return
    text = with_expressions_as(value[1:], _FILLER) if is_expression(value) else value
    try:
        json.loads(text)
    except json.JSONDecodeError as fault:
        before, after = text[: fault.pos].rstrip(), text[fault.pos :]
        if not (before.endswith(_FILLER) or after.startswith(_FILLER) or text.lstrip().startswith(_FILLER)):
            message = f"{param} is not valid JSON: {fault.msg.removesuffix(' at')}, in line {fault.lineno}."
            yield error("refused-setting", node.id, message)
    except (ValueError, RecursionError):
        return


@of("merge")
def _fields_to_match(_: Workflow, node: Node) -> Findings:
    params, fix = node.params, "Name the fields to match, or combine by position."
    if params.get("mode") != "combine":
        return
    if node.version >= 3 and params.get("combineBy") in (None, "combineByFields"):
        yield from _needs(
            node, "mergeByFields.values" if params.get("advanced") else "fieldsToMatchString", fix
        )
    elif 2 <= node.version < 3 and params.get("combinationMode") in (None, "mergeByFields"):
        yield from _needs(node, "mergeByFields.values", fix)


@of("splitOut")
def _destinations(_: Workflow, node: Node) -> Findings:
    names = [node.params.get("fieldToSplitOut"), at(node.params, "options", "destinationFieldName")]
    counts = [
        each.count(",") + 1 for each in names if each and isinstance(each, str) and not is_expression(each)
    ]
    if len(set(counts)) > 1:
        message = f"It splits {counts[0]} fields out into {counts[1]} destinations."
        yield error("refused-setting", node.id, message, "Give one destination for each field.")


@of("googleSheets")
def _sheet(_: Workflow, node: Node) -> Findings:
    if (node.version < 3 and node.type.endswith("googleSheets")) or node.params.get("resource") not in (
        None,
        "sheet",
    ):
        return
    yield from _locator(node, "documentId")
    operation, columns = node.params.get("operation"), node.params.get("columns", {})
    if (
        node.version < 4
        or operation not in ("append", "update", "appendOrUpdate")
        or not isinstance(columns, dict)
    ):
        return
    is_mapped = columns.get("mappingMode") != "autoMapInputData"
    if operation != "append":
        yield from _needs(
            node, "columns.matchingColumns", 'List the columns that find the row, as in ["id"].'
        )
    if is_mapped and operation != "append":
        yield from _needs(node, "columns.value")
    lacks_schema = (is_mapped and operation == "append") or (
        operation == "appendOrUpdate" and "schema" not in columns
    )
    if node.version >= 4.4 and lacks_schema:
        yield from _needs(node, "columns.schema", 'List the sheet\'s columns, as in [{"id": "name"}].')


@of("lmChatOpenAi", "lmChatAnthropic")
def _model(_: Workflow, node: Node) -> Findings:
    if node.version >= (1.2 if short_type(node) == "lmChatOpenAi" else 1.3):
        yield from _locator(node, "model")


def _locator(node: Node, param: str) -> Findings:
    value = node.params.get(param)
    if isinstance(value, str) and value:
        wanted = 'like {"__rl": true, "mode": "id", "value": "..."}'
        message = f"{param} must be {wanted}, and is the {type_of_value(value)} {quote(value)}."
        yield error("parameter-type", node.id, message)


@of("scheduleTrigger")
def _schedule(_: Workflow, node: Node) -> Findings:
    for interval in map(as_dict, as_list(at(node.params, "rule", "interval"))):
        cron = interval.get("expression")
        if (
            interval.get("field") == "cronExpression"
            and not is_expression(cron)
            and not _is_cron(str(cron or ""))
        ):
            message = f"{quote(cron or '')} is no cron expression."
            yield error("refused-setting", node.id, message, 'Write five fields, as in "0 8 * * 1-5".')


def _is_cron(expression: str) -> bool:
    from flowassay.platforms.schedules import is_cron  # Slow to import.

    fields = expression.split()
    if len(fields) == 6:  # The seconds come first, and are written as minutes are.
        return is_cron(f"{fields[0]} * * * *") and is_cron(" ".join(fields[1:]))
    return expression.startswith("@") or is_cron(expression)


@of("wait")
def _wait(_: Workflow, node: Node) -> Findings:
    resume, amount = node.params.get("resume"), node.params.get("amount", 0)
    if resume in (None, "timeInterval") and is_number(amount) and float(amount) < 0:
        yield error("refused-setting", node.id, f"It cannot wait for {amount}.", "Give 0 or more.")


@of("agent", "chainLlm")
def _asks_a_model(workflow: Workflow, node: Node) -> Findings:
    if node.version < 1.4:
        return
    attached = [edge for edge in workflow.incoming[node.id] if not workflow.nodes[edge.source].disabled]
    for edge in attached:
        if edge.port == "ai_outputParser" and not node.params.get("hasOutputParser"):
            message = f"The parser {quote(edge.source)} is not used, so the answer stays free text."
            yield warning("ignored-parameter", node.id, message, 'Set "hasOutputParser": true.')
    if (
        node.params.get("needsFallback") is True
        and [edge.port for edge in attached].count("ai_languageModel") == 1
    ):
        message = "needsFallback is on, and there is no second model."
        yield error("missing-input", node.id, message, "Attach one, or turn it off.")


@of("agent", "chainLlm")
def _chat_fields_arrive(workflow: Workflow, node: Node) -> Findings:
    """By default the prompt and the session's id are fields that a chat trigger sets."""
    has_chat = any(short_type(each).lower().endswith("chattrigger") for each in workflow.triggers)
    if node.version >= 1.4 and node.params.get("promptType") in (None, "auto"):
        prompt, fix = (
            str(node.params.get("text") or ""),
            'Set promptType to "define", with the prompt in text.',
        )
        if source := _lacking(workflow, node, "chatInput"):
            message = f"It takes its prompt from the field chatInput, which {quote(source)} does not set."
            yield error("refused-setting", node.id, message, fix)
        elif prompt and not ("chatInput" in prompt and with_expressions_as(prompt, "").strip() == "="):
            message = "It takes its prompt from the field chatInput, and ignores text."
            yield error_if(not has_chat, "ignored-parameter", node.id, message, fix)
    for memory in _memories(workflow, node):
        if memory.params.get("sessionIdType") == "customKey":
            yield from _needs(memory, "sessionKey")
        elif not has_chat and (source := _lacking(workflow, node, "sessionId")):
            message = f"It takes its session from the field sessionId, which {quote(source)} does not set."
            fix = 'Set sessionIdType to "customKey", and give a sessionKey.'
            yield error("refused-setting", memory.id, message, fix)


def _memories(workflow: Workflow, node: Node) -> Iterator[Node]:
    """Give the attached memories that are new enough to look for a session's id."""
    for edge in filter(is_attachment, workflow.incoming[node.id]):
        if (
            edge.port == "ai_memory"
            and (memory := workflow.nodes[edge.source]).version >= 1.2
            and memory.spec
        ):
            yield memory


def _lacking(workflow: Workflow, node: Node, field: str) -> str | None:
    """Name the node before, if its items are sure to lack this field."""
    source = feeding_node(workflow, node)
    if (
        source
        and (source.outputs_known or short_type(source) == "scheduleTrigger")
        and field not in source.outputs
    ):
        return source.id
    return None
