"""Tests on the items of a list, which Dify allows only for some types."""

from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.settings import ON_NUMBERS, ON_TEXT
from flowassay.platforms.graph import Node, Reference, Workflow
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import Findings, check, error

_FILTERS = {
    "string": (*ON_TEXT, "empty", "not empty"),
    "number": ON_NUMBERS,
    "boolean": ("is", "is not"),
    "choice": ("in", "not in"),
}
_FILE_KEYS = dict.fromkeys(("name", "extension", "mime_type", "url", "related_id"), "string")
_FILE_KEYS |= {"type": "choice", "transfer_method": "choice", "size": "number"}


@check
def lists_can_be_tested(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        if node.type == "list-operator":
            yield from _steps(node, workflow.type_of(Reference(node.id, "first_record")))
        for each in node.conditions:
            searches = each.operator in ("contains", "not contains", "all of") and not each.by_attribute
            if searches and workflow.type_of(each.left) == "array[file]":
                message = (
                    f"{quote(workflow.shown(each.left))} is a list of files, and has no such value to find."
                )
                yield error("value-type", node.id, message, "Test for a type of file, such as image.")


def _enabled(node: Node, step: str, key: str) -> Any:
    return at(node.settings, step, key) if at(node.settings, step, "enabled") is True else None


def _steps(node: Node, items: str) -> Findings:
    for test in as_list(_enabled(node, "filter_by", "conditions")):
        key, operator = str(at(test, "key") or ""), at(test, "comparison_operator") or "contains"
        allowed = _FILTERS.get(_FILE_KEYS.get(key, "") if items == "file" else items)
        if items == "file" and not allowed:
            message = f"filter_by cannot test a file by {quote(key)}."
            yield error("unknown-enum-value", node.id, message, f"Choose from: {', '.join(_FILE_KEYS)}.")
        elif allowed and operator not in allowed:
            message = f"filter_by cannot apply {quote(operator)} to a list of {items}."
            yield error("operator-type", node.id, message, f"Use one of: {', '.join(allowed)}.")
    position = _enabled(node, "extract_by", "serial")
    if isinstance(position, str) and "{{#" not in position and not position.strip().lstrip("+0").isdecimal():
        message = f"extract_by needs a whole number from 1, not {quote(position)}."
        yield error("parameter-type", node.id, message, "The first item is number 1.")
