"""Code and templates inside nodes. They are parsed, and never run."""

import re

from flowassay.errors import quote
from flowassay.platforms.dify.python_code import check_python
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import STRUCTURE, Findings, check, error, rule, warning

MAX_SCRIPT_CHARS = 200_000
MOST_ITEMS = 30  # Of texts or objects in a code node's output, by default.
_CUTS_A_LIST = re.compile(r"\[\w*:\w+\]|slice\(|\bbreak\b")
_JAVASCRIPT_MAIN = re.compile(r"\bfunction\s+main\b|\bmain\s*=")


@check
def scripts_fit(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        for script in node.scripts:
            if len(script.text) > MAX_SCRIPT_CHARS:
                message = f"Its code is over {MAX_SCRIPT_CHARS:,} characters long, and was not checked."
                yield warning("too-large", node.id, message)
            elif script.language == "python3":
                types = {
                    name: workflow.type_of(each) if each else "any" for name, each in script.inputs.items()
                }
                yield from check_python(node.id, script, types, not workflow.settings.get("fixed_sandbox"))
            elif script.language == "jinja2":
                # Most workflows have no template, and need not wait for Jinja's import.
                from flowassay.platforms.dify.jinja_template import check_template

                yield from check_template(node.id, script)
            elif not _JAVASCRIPT_MAIN.search(script.text):
                message = "The code defines no function main."
                yield error("script-inputs", node.id, message, "Dify calls main.")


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
