"""A workflow against the inputs that it will be called with. Nothing is run."""

from collections.abc import Iterator
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.engine.inputs import FILE, declared_inputs, is_file, start_inputs
from flowassay.platforms.graph import Node, Reference, Workflow, type_of_value
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import Findings, error, error_if
from flowassay.platforms.testing.fixtures import Test
from flowassay.platforms.testing.values import WorkflowFault

_WORDS = {"string": "text", "number": "a number", "boolean": "true or false", "object": "an object"}
_NO_DOCUMENTS = ("image/", "audio/", "video/")

# By input, what the start node hands on in each test.
Given = dict[str, list[Any]]


class Calls:
    """A case's tests, as a check of its answers."""

    def __init__(self, tests: list[Test]) -> None:
        self.tests = [test for test in tests if not test.trigger]
        self._taken: dict[str, list[Any] | tuple[str, str]] = {}

    def __call__(self, workflow: Workflow) -> Findings:
        for start in [node for node in workflow.triggers if node.type == "start"][:1]:
            given: Given = {}
            for name, declared in declared_inputs(start.settings).items():
                # Most answers to a case declare an input alike.
                if (key := repr(declared)) not in self._taken:
                    self._taken[key] = self._take(name, declared)
                if isinstance(taken := self._taken[key], tuple):
                    yield error("input-type", start.id, *taken)
                else:
                    given[name] = taken
            yield from _unusable(workflow, start, given)

    def _take(self, name: str, declared: dict[str, Any]) -> list[Any] | tuple[str, str]:
        """Give the input's value in each test, or else why one is refused and what to do."""
        values = []
        for test in self.tests:
            try:
                values.append(start_inputs(test, {"variables": [declared]}, None)[name])
            except WorkflowFault as fault:
                fix = f"Declare it so that it takes {_described(test.input.get(name))}."
                return f"The start node refuses {quote(test.name)}, as {fault}.", fix
            except InputError:  # The test's own fault, which is not the answer's.
                return []
        return values


def _described(value: Any) -> str:
    if is_file(value):
        return "this file"
    if isinstance(value, list) and any(map(is_file, value)):
        return "this list of files"
    return "no value" if value is None else _WORDS.get(type_of_value(value), "this value")


def _unusable(workflow: Workflow, start: Node, given: Given) -> Findings:
    for node in workflow.nodes.values():
        if node.type not in ("document-extractor", "http-request") or "error_message" in node.outputs:
            continue
        routes = workflow.routes
        if not routes or routes.running[node.id] != routes.running[start.id]:
            continue
        read = next((each for each in node.references if each.accepts and each.param != "body"), None)
        source = read and _whole_of(workflow, read)
        if not source or source.node != start.id or source.path or source.field not in given:
            continue
        # An iteration over nothing runs no body.
        values = [each for each in given[source.field] if each or source is read]
        faults = [fault for value in values for fault in list(_faults(node, value))[:1]]
        for lack, fix in faults[:1]:
            tests = f"{len(faults)} of {len(given[source.field])} tests"
            message = f"It always reads the input {quote(source.field)}, and in {tests} that {lack}."
            yield error_if(len(faults) == len(given[source.field]), "unusable-input", node.id, message, fix)


def _whole_of(workflow: Workflow, read: Reference) -> Reference | None:
    """Give the list whose item this is, or else the variable itself."""
    owner = workflow.nodes.get(read.node)
    if owner and owner.type == "iteration" and read.field == "item" and not read.path:
        goes_on = owner.settings.get("error_handle_mode") not in (None, "terminated")
        return None if goes_on else next(iter(owner.references), None)
    return read


def _faults(node: Node, value: Any) -> Iterator[tuple[str, str]]:
    if node.type == "http-request":
        if not str(value or "").startswith("http"):
            yield "is no URL", "Test it in an if-else first."
    elif value is None:
        yield "is empty", "Test in an if-else that it exists."
    else:
        for file in as_list(value) or [value]:
            if str(at(file, "mime_type")).startswith(_NO_DOCUMENTS):
                yield f"holds no document, as with {quote(file[FILE])}", "Give an image to a model instead."
