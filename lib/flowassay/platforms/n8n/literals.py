"""Values that are written out in an n8n node, and that it cannot use whatever its input."""

import re
from collections.abc import Iterator
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at, strings_in
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.javascript import Syntax, parse, parts, places, string_value, text, unwrapped
from flowassay.platforms.n8n.expressions import expressions_in, sole_expression, with_expressions_as
from flowassay.platforms.n8n.nodes import is_expression, is_number, is_placeholder, plain
from flowassay.platforms.n8n.reads import feeding_node
from flowassay.platforms.n8n.scripts import MAX_SCRIPT
from flowassay.platforms.n8n.throws import of
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import Findings, check, error, error_if

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# JavaScript finds a date in almost any text that has a number by itself.
_HAS_A_DATE = re.compile(r"(?i)(?<![\d:])\d+(?![\d:]| ?[ap]m\b)|\A\d\d:\d\d")
_QUOTED_IN_SQL = re.compile(r"""(?s)'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""")
_ARGUMENT_TYPES = ("string", "number", "boolean", "json")


def _refused(node: Node, value: Any, message: str, fix: str) -> Findings:
    yield error_if(not is_placeholder(value), "refused-setting", node.id, message, fix)


@of("set")
def _values_convert(_: Workflow, node: Node) -> Findings:
    if node.params.get("mode") == "raw" or at(node.params, "options", "ignoreConversionErrors"):
        return
    for each in as_list(at(node.params, "assignments", "assignments")):
        kind, value = at(each, "type"), at(each, "value")
        if isinstance(value, str) and value.strip("= ") and not _may_convert(value, kind):
            message = f"The field {quote(each.get('name'))} is of type {kind}, which {quote(value)} is not."
            yield from _refused(node, value, message, "Change the type or the value.")


def _may_convert(value: str, kind: Any) -> bool:
    """Tell whether a value can be of a type. The text around an expression may already rule that out."""
    if not is_expression(value) and "{{" in value:  # Reported as an expression that lacks its "=".
        return True
    written = (with_expressions_as(value[1:], "\0") if is_expression(value) else value).strip()
    if kind in ("array", "object"):
        return written.startswith(("\0", "[" if kind == "array" else "{"))
    spellings = {written.replace("\0", filler).lower() for filler in ("", "1")}
    if kind == "boolean":
        return not spellings.isdisjoint(("true", "false", "0", "1", ""))
    return kind != "number" or any(
        is_number(each or 0) or each.startswith(("0x", "0b", "0o", "infinity")) for each in spellings
    )


@of("httpRequest")
def _header_names(_: Workflow, node: Node) -> Findings:
    if node.params.get("sendHeaders") and node.params.get("specifyHeaders") in (None, "keypair"):
        for header in as_list(at(node.params, "headerParameters", "parameters")):
            name = plain(at(header, "name"))
            if (
                isinstance(name, str)
                and not is_expression(name)
                and name.strip()
                and not _HEADER_NAME.fullmatch(name.strip())
            ):
                message = f"{quote(name)} cannot be the name of a header."
                yield from _refused(node, name, message, "Leave out spaces and colons.")


@of("gmail")
def _recipients(_: Workflow, node: Node) -> Findings:
    if (
        node.version >= 2
        and node.params.get("resource") in (None, "message")
        and node.params.get("operation") in (None, "send")
    ):
        for value in (
            node.params.get("sendTo"),
            *(at(node.params, "options", key) for key in ("ccList", "bccList")),
        ):
            if isinstance(value, str) and value:
                written = with_expressions_as(value[1:], "@") if is_expression(value) else value
                if not all("@" in each for each in written.split(",")):
                    message = f"In {quote(value)}, one of the recipients is empty or is no address."
                    yield from _refused(node, value, message, "Separate full addresses with commas.")


@of("wait")
def _time_to_wait_for(_: Workflow, node: Node) -> Findings:
    moment = plain(node.params.get("dateTime"))
    is_written = isinstance(moment, str) and moment and not is_expression(moment)
    if node.params.get("resume") == "specificTime" and is_written and not _HAS_A_DATE.search(moment):
        message = f"It cannot wait until {quote(moment)}, which is no date."
        yield from _refused(node, moment, message, "Write one such as 2027-03-15T09:00:00, or an expression.")


@of("switch")
def _outputs_exist(_: Workflow, node: Node) -> Findings:
    count, output = node.params.get("numberOutputs", 4), node.params.get("output")
    if node.version < 3 or node.params.get("mode") != "expression" or not isinstance(count, int):
        return
    expression = sole_expression(output)
    outcomes = list(map(text, _outcomes(expression))) if expression else [plain(output)]
    wrong = [each for each in outcomes if is_number(each) and not 0 <= float(each) < count]
    if wrong:
        message = f"It sends items to output {wrong[0]}, and its {count} outputs are numbered from 0."
        yield error("refused-setting", node.id, message, "Change the number, or add outputs.")


def _outcomes(value: Syntax) -> Iterator[Syntax]:
    """Give each value that a chain of `a ? b : c` may have."""
    pending = [value]
    while pending:
        value = unwrapped(pending.pop())
        if value.type == "ternary_expression":
            pending += parts(value)[1:]
        else:
            yield value


@of("postgres")
def _query_parameters(_: Workflow, node: Node) -> Findings:
    query, given = node.params.get("query"), at(node.params, "options", "queryReplacement")
    if node.version < 2.5 or node.params.get("operation") != "executeQuery" or not isinstance(query, str):
        return
    sql = _QUOTED_IN_SQL.sub("", with_expressions_as(query[:MAX_SCRIPT], ""))
    if re.search(r"(?i)\$\w*\$|\b(prepare|function|procedure)\b", sql):
        return  # These number arguments of their own.
    highest = max(map(int, re.findall(r"(?<![\w$])\$(\d{1,5})\b", sql)), default=0)
    count = _count_of_values(given)
    if count is not None and highest > count:
        message = f"The query uses ${highest}, and options.queryReplacement gives {count or 'no'} values."
        yield error("refused-setting", node.id, message, "Give one value for each $n.")


def _count_of_values(given: Any) -> int | None:
    """Count a list of values, unless an expression may give several."""
    if not given or (isinstance(given, str) and "{{" not in given):
        return len(str(given).split(",")) if given else 0
    listed = sole_expression(given)
    if listed and listed.type == "array" and all(each.type != "spread_element" for each in parts(listed)):
        return len(parts(listed))
    return None


@of("sort")
def _fields_arrive(workflow: Workflow, node: Node) -> Findings:
    source = feeding_node(workflow, node)
    if source and source.outputs_known and node.params.get("type") in (None, "simple"):
        for name in (at(each, "fieldName") for each in as_list(at(node.params, "sortFieldsUi", "sortField"))):
            if (
                isinstance(name, str)
                and not is_expression(name)
                and re.split(r"[.\[]", name)[0] not in source.outputs
            ):
                message = f"It needs the field {quote(name)}, which {quote(source.id)} does not set."
                yield error("refused-setting", node.id, message, suggest(name, source.outputs))


@check
def model_arguments_are_declared(workflow: Workflow) -> Findings:
    """n8n builds a tool's schema from its $fromAI calls, before any of them is evaluated."""
    for node in workflow.nodes.values():
        declared: dict[str, list[str | None]] = {}
        for key, *rest in _model_arguments(node) if "ai_tool" in workflow.wired_ports(node.id) else ():
            description, kind, *_ = (*rest, None, None)
            kind = (kind or "string").lower()
            if key is None:
                continue
            if not re.fullmatch(r"[\w-]{1,64}", key, re.ASCII):
                fault = f"{quote(key)} cannot be a key", "Use at most 64 letters, digits, _ and -."
            elif kind not in _ARGUMENT_TYPES:
                fault = f"there is no type {quote(kind)}", suggest(kind, _ARGUMENT_TYPES)
            elif declared.setdefault(key, [description, kind]) != [description, kind]:
                fault = f"{quote(key)} has two descriptions or types", "Make them alike, or rename one."
            else:
                continue
            yield error("refused-setting", node.id, f"In $fromAI, {fault[0]}.", fault[1])


def _model_arguments(node: Node) -> Iterator[list[str | None]]:
    """Give the arguments of each $fromAI call, with None for one that is not written out."""
    templates = (each for each in strings_in(node.params) if "$fromAI" in each and len(each) <= MAX_SCRIPT)
    for expression in (each for template in templates for each in expressions_in(template)):
        for syntax, *_ in places(parse(expression.code)):
            if syntax.type == "call_expression" and text(syntax.children[0]) == "$fromAI":
                yield [string_value(each) for each in parts(syntax.child_by_field_name("arguments"))] or [""]
