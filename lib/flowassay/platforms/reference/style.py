"""What makes a workflow hard to read. Only the reference platform lets a model choose these."""

import re

from flowassay.errors import quote
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reference.templates import whole_path
from flowassay.platforms.rules import STYLE, Findings, check, rule, warning

_EMPTY_WORDS = {"node", "step", "task", "action", "item", "temp", "tmp", "foo", "bar", "节点", "步骤"}
_EMPTY_WORDS |= {"one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"}
_SHORT_WORDS = {"ai", "db", "if", "hr", "qa", "ok", "no"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\da-zA-Z_]+")


def is_vague(name: str) -> bool:
    if re.fullmatch(r"(?=.*\d)[\da-f-]{6,}", name, re.IGNORECASE):
        return True
    words = {word.lower() for word in _WORD.findall(name)} - _EMPTY_WORDS
    return not any(len(word) > 2 or word in _SHORT_WORDS or not word.isascii() for word in words)


@rule("vague-name", STYLE, "A node's id does not say what it does.")
@rule("implicit-mapping", STYLE, "A whole record is written without naming its fields.")
@check
def readable(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        if is_vague(node.id):
            yield warning("vague-name", node.id, f"The id {quote(node.id)} does not say what the node does.")
        if node.carries_record and (path := whole_path(node.param("values"))):
            source = workflow.nodes.get(path[0])
            if not (source and source.action == "map"):
                message = f"{quote(node.id)} passes on {quote('.'.join(path))} whole."
                yield warning("implicit-mapping", node.id, message, "Name each field that is written.")
