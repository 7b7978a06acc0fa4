"""Code and templates inside nodes. They are parsed, and never run."""

import re

from flowassay.platforms.dify.python_code import check_python
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import Findings, check, error, warning

MAX_SCRIPT_CHARS = 200_000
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
                yield from check_python(node.id, script, types)
            elif script.language == "jinja2":
                # Most workflows have no template, and need not wait for Jinja's import.
                from flowassay.platforms.dify.jinja_template import check_template

                yield from check_template(node.id, script)
            elif not _JAVASCRIPT_MAIN.search(script.text):
                message = "The code defines no function main."
                yield error("script-inputs", node.id, message, "Dify calls main.")
