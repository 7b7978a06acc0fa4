"""The nodes and fields that an n8n node reads in its expressions and its code."""

import re
from collections.abc import Iterator
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.graph import IfMissing, Node, Reference
from flowassay.platforms.rules import Findings, warning

INPUT = "$json"
_CODE = ("jsCode", "functionCode", "pythonCode", "code")
# These fill in {{ }} themselves, with or without the leading "=".
_SELF_FILLED = ("query", "sqlQuery", "html", "jsonOutput")

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_FIELD = r"\.(?P<{}>[^\W\d]\w*+)(?![($])"
_READ = (
    rf"(?:[$](?P<how>\(|node\[|items\()\s*(?P<name>{_STRING})\s*(?:[)\]]|(?=,))|[$]node\.(?P<bare>\w+))"
    rf"(?P<then>\??\.(?:item\b|itemMatching|pairedItem|isExecuted|params|parameter|context|first\(\)|last\(\)))?"
    rf"(?:\.json{_FIELD.format('field')})?"
    rf"|[$]json{_FIELD.format('own')}"
)
_OPEN_STRING = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
_NOT_CODE = rf"{_OPEN_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|(?<=[(,=:])\s?/(?:[^/\\\n]|\\.){{1,200}}+/"
_TOKEN = re.compile(rf"{_READ}|{_NOT_CODE}|`(?P<template>(?s:[^`\\]|\\.)*+)`?")
# As in `const $ = cheerio.load(page)`, after which $("div") is no node.
_OWN_DOLLAR = re.compile(r"(?<![\w$])[$] ?=[^=]")
_IN_TEMPLATE = re.compile(r"\$\{([^}]*+)")
_PYTHON_READ = re.compile(r"(?<![\w.])_(?=\(|node\[|items\()")
_EXPRESSION = re.compile(r"\{\{((?s:.*?))(?:\}\}|\Z)")
_VARIABLE = r"[$](?:(?:json|input|node|binary|now|env|vars|workflow)\b|\(['\"])"
_UNWRAPPED = re.compile(rf"\A=?\s*{_VARIABLE}")
_UNMARKED = re.compile(rf"\{{\{{\s*{_VARIABLE}")


def read_expressions(node: Node) -> Findings:
    for param, value in node.params.items():
        for text in strings_in(value):
            guarded = "isExecuted" in text or bool(re.search(r"\btry\s*[{:]", text))
            if param in _CODE and not text.startswith("="):
                in_use = (param == "pythonCode") == str(node.params.get("language")).startswith("python")
                if in_use and not _OWN_DOLLAR.search(text):
                    code = text
                    if param == "pythonCode":
                        code = _PYTHON_READ.sub("$", re.sub(r"(?m)^[ \t]*#.*", "", text))
                    node.references += [each for each in _reads(code, param, guarded) if each.node != INPUT]
            elif "{{" in text and (text.startswith("=") or param in _SELF_FILLED):
                for code in _EXPRESSION.findall(text):
                    node.references += _reads(code, param, guarded)
            elif _UNWRAPPED.match(text) or _UNMARKED.search(text):
                message = f"{param} holds {quote(text)} as plain text, so it is never evaluated."
                fix = "Start it with =, and put the code in {{ }}."
                yield warning("malformed-reference", node.id, message, fix)


def whole_read(value: Any) -> Reference | None:
    """Give the field, if the value is one expression that reads it and does nothing else."""
    inside = re.fullmatch(r"=\{\{([^{}]*)\}\}", value) if isinstance(value, str) else None
    if inside and re.fullmatch(_READ, inside[1].strip()):
        return next((each for each in _reads(inside[1], "", False) if each.field), None)
    return None


def _reads(code: str, param: str, guarded: bool) -> Iterator[Reference]:
    for token in _TOKEN.finditer(code):
        if token["template"]:
            for inner in _IN_TEMPLATE.findall(token["template"]):
                yield from _reads(inner, param, guarded)
        elif token["own"]:
            yield Reference(INPUT, token["own"], param=param)
        elif token["name"] or token["bare"]:
            name = token["bare"] or re.sub(r"\\(.)", r"\1", token["name"][1:-1])
            then = (token["then"] or "").lstrip("?.")
            conditional = re.search(r"\?|\|\||&&|\bif\b", code[max(0, token.start() - 500) : token.start()])
            ignored = guarded or then in ("params", "parameter", "context")
            if_missing: IfMissing = "ignored" if ignored else "may fail" if conditional else "fails"
            paired = token["how"] == "(" and then in ("item", "itemMatching", "pairedItem")
            yield Reference(name, token["field"] or "", param=param, if_missing=if_missing, paired=paired)
