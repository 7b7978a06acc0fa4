"""First tests for a Dify export, with inputs that its start node accepts."""

import re
from typing import Any

from flowassay.platforms.dify.engine.export import TRIGGERS, Data, Export
from flowassay.platforms.dify.engine.inputs import FILE_TYPES, declared_inputs
from flowassay.platforms.dify.engine.prompts import example
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import as_list

GUIDE = """\
#   outputs: {result: 40}    # what the end node returns, or for a chatflow {answer: Hello}
#   runs: [Refund]           # nodes that must run, and with skips those that must not
#   ai:                      # what the model says to a prompt that contains `when`
#   - {when: Translate, text: Bonjour}
#   - {choice: billing, fields: {total: 40}}   # a classifier's class, and an extractor's parameters
#
# What the services give goes under fixtures: http (by URL), and tool, agent and knowledge (by the node's
# title). A file with `text: null` is made up. For a real one, give its path from this folder.
"""
_EXTENSIONS = {"document": "txt", "image": "png", "audio": "mp3", "video": "mp4"}


def sample_tests(workflow: Workflow) -> list[Data]:
    export = Export(workflow.settings["export"])
    tests: list[Data] = []
    for name in export.of_kind(*TRIGGERS):
        declared = declared_inputs(export.nodes[name]) if export.kind(name) == "start" else {}
        given = {key: _value(each, _is_parsed(name, key, workflow)) for key, each in declared.items()}
        test: Data = {"name": workflow.title(name)} | ({"input": given} if given else {})
        if export.is_chat:
            test["query"] = "{}" if _is_parsed("sys", "query", workflow) else "Hello"
        tests.append(test | ({"trigger": workflow.title(name)} if tests else {}))
    return tests


def _value(declared: Data, is_json: bool) -> Any:
    kind, default = declared.get("type"), declared.get("default")
    if kind in FILE_TYPES:
        known = [
            each for kind, each in _EXTENSIONS.items() if kind in as_list(declared.get("allowed_file_types"))
        ]
        extension = [*known, *as_list(declared.get("allowed_file_extensions")), "txt"][0]
        file = {"file": f"example.{str(extension).lstrip('.')}", "text": None}
        return file if kind == "file" else [file]
    if default not in (None, ""):
        return default
    if kind == "json_object":
        return (
            example(declared.get("json_schema"), "example")
            if isinstance(declared.get("json_schema"), dict)
            else {}
        )
    longest = declared.get("max_length")
    text = "{}" if is_json else "example"[: longest if isinstance(longest, int) and longest else None]
    by_kind = {"number": 1, "checkbox": True, "select": next(iter(as_list(declared.get("options"))), text)}
    return by_kind.get(str(kind), text)


def _is_parsed(owner: str, variable: str, workflow: Workflow) -> bool:
    """Tell whether a script reads a variable as JSON."""
    return any(
        re.search(rf"(json\.loads|JSON\.parse)\(\s*{re.escape(name)}\b", script.text)
        for node in workflow.nodes.values()
        for script in node.scripts
        for name, source in script.inputs.items()
        if source and (source.node, source.field) == (owner, variable)
    )
