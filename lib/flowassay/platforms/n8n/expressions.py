"""The expressions in an n8n node's parameters: what they read, and whether they can be evaluated."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from flowassay.errors import quote
from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.graph import Node, Reference
from flowassay.platforms.javascript import (
    Syntax,
    chain,
    parse,
    parts,
    places,
    syntax_fault,
    text,
    unwrapped,
)
from flowassay.platforms.n8n.nodes import is_expression
from flowassay.platforms.n8n.scripts import MAX_SCRIPT, SCRIPT_PARAMS
from flowassay.platforms.n8n.variables import misused_names, reference, references
from flowassay.platforms.rules import Findings, error, error_if, warning

MAX_EXPRESSIONS = 500
# These fill in {{ }} themselves, with or without the leading "=".
_SELF_FILLED = ("query", "sqlQuery", "html", "jsonOutput")
_ONLY_DESCRIBE = ("jsonSchemaExample", "inputSchema", "toolDescription")
# Beside n8n's variables: its functions, and what paging and declarative nodes add.
_GIVEN = (
    "$if", "$ifEmpty", "$min", "$max", "$average", "$not", "min", "max", "not", "average", "numberList", "zip",
    "toPathSegment", "$response", "$request", "$pageCount", "$responseItem", "$credentials", "$value",
    "$version", "$parent", "$index",
)  # fmt: skip
_BRACES = re.compile(r"(?<!\\)(?:\\\\)*+\{\{((?s:.*?))(?:(?<!\\)(\}\})|\Z)")
_VARIABLE = r"[$](?:(?:json|input|node|binary|now|today|env|vars|workflow|execution)\b|(?:fromAI)?\(['\"])"
_UNWRAPPED = re.compile(rf"\A=?\s*(?:[$]?\{{\s*)?{_VARIABLE}")
_UNMARKED = re.compile(rf"\{{\{{[^}}]{{0,200}}?{_VARIABLE}")


class Expression(NamedTuple):
    """The code between a pair of braces."""

    code: str
    is_closed: bool


def expressions_in(template: str) -> Iterator[Expression]:
    """Split a text as n8n does: the first }} ends an expression, whatever it stands in."""
    for match in _BRACES.finditer(template):
        code = match[1].replace("\\}}", "}}", 1)
        yield Expression(f"({code})" if code.lstrip().startswith("{") else code, bool(match[2]))


def with_expressions_as(template: str, filler: str) -> str:
    return _BRACES.sub(lambda _: filler, template)


def read_expressions(node: Node) -> Findings:
    """Add to the node what its expressions read, and report those that are broken."""
    evaluated: list[tuple[str, Expression]] = []
    for param, value in node.params.items():
        for template in strings_in(value):
            if len(template) > MAX_SCRIPT or (param in SCRIPT_PARAMS and not is_expression(template)):
                continue
            if "{{" in template and is_expression(template):
                evaluated += [(param, each) for each in expressions_in(template)]
            elif param in _SELF_FILLED and _UNMARKED.search(template):
                evaluated += [(param, each) for each in expressions_in(template) if "$" in each.code]
            elif _UNWRAPPED.match(template) or _UNMARKED.search(template):
                message = f"{param} holds {quote(template)} as plain text, so it is never evaluated."
                fix = "Start it with =, and put the code in {{ }}."
                is_harmful = param not in _ONLY_DESCRIBE and _is_meant_as_code(template)
                yield error_if(is_harmful, "malformed-reference", node.id, message, fix)
    for param, expression in islice(dict.fromkeys(evaluated), MAX_EXPRESSIONS):
        yield from _expression_findings(node, param, expression)


def _is_meant_as_code(template: str) -> bool:
    """A prompt that teaches a model n8n's syntax quotes it, and a bare `$json.a` may be meant as a name."""
    if match := _UNMARKED.search(template):
        is_quoted = template.count("`", 0, match.start()) % 2 == 1 or "={{" in template[1:]
        return not (is_quoted or re.search(r"(?i)\b(expressions?|syntax)\b", template))
    return is_expression(template)


def _expression_findings(node: Node, param: str, expression: Expression) -> Findings:
    shown = quote(f"{{{{{expression.code}{'}}' if expression.is_closed else ''}")
    if fault := _fault(expression.code):
        if not expression.is_closed:
            fix = "Close it with }}."
        elif expression.code.count("{") > expression.code.count("}"):
            fix = "The first }} ends an expression, so write } } inside one."
        else:
            fix = ""
        yield error("script-syntax", node.id, f"In {param}, the expression {shown} is invalid: {fault}.", fix)
        return
    if not expression.is_closed:
        message = f"In {param}, the expression {shown} is not closed."
        yield warning("malformed-reference", node.id, message, "Close it with }}.")
    script = list(places(parse(expression.code)))
    node.references += references(script, param)
    # Another package's node may add variables of its own.
    yield from misused_names(node, script, param, _GIVEN if node.spec else None)


@lru_cache(maxsize=4096)
def _fault(code: str) -> str | None:
    if fault := syntax_fault(code):
        return fault
    statements = parts(parse(code))
    if not statements:
        return "it is empty"
    is_statement = statements[0].type not in ("expression_statement", "ERROR")
    return "it starts with a statement, where a value is needed" if is_statement else None


def sole_expression(value: Any) -> Syntax | None:
    """Give the code of a value that is one expression, with no text around it."""
    if not (is_expression(value) and len(value) <= MAX_SCRIPT and with_expressions_as(value, "x") == "=x"):
        return None
    statements = [each for found in expressions_in(value) for each in parts(parse(found.code))]
    return unwrapped(statements[0]) if len(statements) == 1 else None


def whole_read(value: Any) -> Reference | None:
    """Give the field, if the value is one expression that reads it and does nothing else."""
    if (expression := sole_expression(value)) is None:
        return None
    start, steps = chain(expression)
    read = reference(text(start), steps)
    # The field is the last step if the chain names none without that step.
    shorter = reference(text(start), steps[:-1])
    return read if read and read.field and not (shorter and shorter.field) else None
