"""Texts that Dify takes without complaint, and that do not do what they seem to."""

from collections.abc import Callable
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, Reference, Workflow
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import Findings, check, error_if, warning

_MATCHES: dict[str, Callable[[str, str], bool]] = {
    **dict.fromkeys(("is", "is not", "in", "not in"), str.__eq__),
    **dict.fromkeys(("contains", "not contains"), str.__contains__),
    "start with": str.startswith,
    "end with": str.endswith,
}


@check
def references_are_marked(workflow: Workflow) -> Findings:
    """Braces alone may be meant for the model or another service, so they count only around a real variable."""
    for node in workflow.nodes.values():
        for written, seeming in node.lookalikes.items():
            if not (meant := _variable_meant(workflow, node, seeming)):
                continue
            is_read = any((each.node, each.field) == (meant.node, meant.field) for each in node.references)
            if is_read and not seeming.node:
                continue
            # A plugin may fill in braces of its own.
            is_lost = meant == seeming and not is_read and node.type in ("llm", "answer", "http-request")
            message = f"{quote(written)} in {seeming.param} stays as it is written."
            fix = f"Write {{{{#{'.'.join((meant.node, meant.field, *meant.path))}#}}}}."
            yield error_if(is_lost, "malformed-reference", node.id, message, fix)


def _variable_meant(workflow: Workflow, node: Node, seeming: Reference) -> Reference | None:
    """Find the variable that is named by its node's id or title, or the input that is named alone."""
    if seeming.field in (workflow.namespaces.get(seeming.node) or ()):
        return seeming
    for source in workflow.nodes.values() if seeming.node else workflow.triggers:
        is_named = seeming.node in ("", source.id, source.title)
        if is_named and seeming.field in source.outputs and source.id in workflow.upstream[node.id]:
            return Reference(source.id, seeming.field, seeming.path, seeming.param)
    return None


@check
def options_exist(workflow: Workflow) -> Findings:
    """The start node refuses any value of a select but its options."""
    selects = {
        (start.id, str(at(each, "variable"))): [str(option) for option in as_list(at(each, "options"))]
        for start in workflow.triggers
        for each in as_list(start.settings.get("variables"))
        if at(each, "type") == "select"
    }
    for node in workflow.nodes.values() if selects else ():
        for condition in node.conditions:
            options = selects.get((condition.left.node, condition.left.field))
            if not options or not (matches := _MATCHES.get(condition.operator)):
                continue
            for value in filter(_is_fixed_text, as_list(condition.right) or [condition.right]):
                if not any(matches(option, value) for option in options):
                    subject = quote(workflow.shown(condition.left))
                    message = f"It compares {subject} with {quote(value)}, which none of its options matches."
                    yield warning("constant-condition", node.id, message, suggest(value, options))


def _is_fixed_text(value: Any) -> bool:
    return isinstance(value, str) and value != "" and "{{#" not in value
