"""Code and templates inside nodes. They are parsed, and never run."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.platforms.dify.python_code import check_python
from flowassay.platforms.graph import Script, Workflow
from flowassay.platforms.rules import STRUCTURE, Findings, check, rule, warning
from flowassay.records import Finding

Typed = tuple[tuple[str, str], ...]

MAX_SCRIPT_CHARS = 200_000
MOST_ITEMS = 30  # Of texts or objects in a code node's output, by default.
_CUTS_A_LIST = re.compile(r"\[\w*:\w+\]|slice\(|\bbreak\b")


@check
def scripts_fit(workflow: Workflow) -> Findings:
    can_install = not workflow.settings.get("fixed_sandbox")
    for node in workflow.nodes.values():
        for script in node.scripts:
            if len(script.text) > MAX_SCRIPT_CHARS:
                message = f"Its code is over {MAX_SCRIPT_CHARS:,} characters long, and was not checked."
                yield warning("too-large", node.id, message)
            else:
                inputs = tuple(
                    (name, workflow.type_of(each) if each else "any") for name, each in script.inputs.items()
                )
                found = _faults(
                    script.language, script.text, inputs, tuple(script.outputs.items()), can_install
                )
                yield from (replace(each, node=node.id) for each in found)


@lru_cache(maxsize=32)
def _faults(language: Any, text: str, inputs: Typed, outputs: Typed, can_install: bool) -> list[Finding]:
    """Parsing is slow, and a repair or a later round of a request leaves most scripts as they were."""
    script = Script(language, text, {name: None for name, _ in inputs}, dict(outputs))
    if language == "python3":
        return list(check_python("", script, dict(inputs), can_install))
    # Most workflows have no template and no JavaScript, and need not wait for the import of their parsers.
    if language == "jinja2":
        from flowassay.platforms.dify.jinja_template import check_template

        return list(check_template("", script))
    from flowassay.platforms.dify.javascript_code import check_javascript

    return list(check_javascript("", script))


@rule("long-list", STRUCTURE, "Code may return a longer list than Dify allows.")
@check
def lists_stay_short(workflow: Workflow) -> Findings:
    """Only a run tells how long a list is, but one that is made of a response has no bound."""
    fetched = {node.id for node in workflow.nodes.values() if node.type == "http-request"}
    for node in workflow.nodes.values() if fetched else ():
        for script in node.scripts:
            lists = [
                name for name, kind in script.outputs.items() if kind in ("array[string]", "array[object]")
            ]
            if (
                lists
                and any(each.node in fetched for each in node.references)
                and not _CUTS_A_LIST.search(script.text)
            ):
                message = f"{quote(lists[0])} is made of a response, and fails with over {MOST_ITEMS} items."
                yield warning("long-list", node.id, message, "Cut the list short, or return it as one text.")
