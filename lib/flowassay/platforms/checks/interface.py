"""What a request says about a workflow's outside: its inputs, outputs, node types and files."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from flowassay.errors import quote
from flowassay.inputs.validation import Strict
from flowassay.platforms.graph import Derived, Reference, Workflow, is_a
from flowassay.platforms.rules import REQUEST, UNMET, Findings, error, rule

if TYPE_CHECKING:
    from flowassay.platforms.testing.fixtures import Test

# A platform's `input_check` reports these.
rule("input-type", UNMET, "An input is declared so that a test's value is refused.", REQUEST)
rule("unusable-input", UNMET, "A node that always runs cannot work on a test's input.", REQUEST)


class Interface(Strict, frozen=True, kw_only=True):
    """What a request asks for. `outputs` has a list of names for each end; `files` gives their extensions.

    Each of the `samples` holds the inputs of one call. A file is {"mime_type": ..., "value": its name}.
    """

    inputs: list[str]
    outputs: list[list[str]]
    node_types: list[str] = []
    files: dict[str, str] = {}
    samples: list[dict[str, Any]] = []

    @property
    def tests(self) -> "list[Test]":
        """The samples, as tests that expect nothing."""
        # `flowassay check` has no tests, and need not wait for this import.
        from flowassay.platforms.testing.fixtures import Test

        return [
            Test(name=f"sample {number}", input={name: _as_in_tests(value) for name, value in sample.items()})
            for number, sample in enumerate(self.samples, 1)
        ]


def _as_in_tests(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_in_tests, value))
    return {"file": str(value.get("value"))} if isinstance(value, dict) and "mime_type" in value else value


@rule("wrong-inputs", UNMET, "The input names are not the requested ones.", REQUEST)
@rule("wrong-outputs", UNMET, "The output names are not the requested ones.", REQUEST)
@rule("missing-node-type", UNMET, "A node type that the request needs is absent.", REQUEST)
@rule("wrong-file-type", UNMET, "An output is not the requested kind of file.", REQUEST)
def meets_interface(workflow: Workflow, interface: Interface) -> Findings:
    for trigger in workflow.triggers:
        if set(trigger.outputs) != set(interface.inputs):
            given, asked = _names(trigger.outputs), _names(interface.inputs)
            yield error("wrong-inputs", trigger.id, f"The inputs are {given}; the request names {asked}.")
    ends = [node for node in workflow.nodes.values() if node.action == "end"]
    found = sorted(_names(end.returns) for end in ends)
    wanted = sorted(map(_names, interface.outputs))
    if ends and set(found) != set(wanted):
        message = f"The ends return {' and '.join(found)}; the request names {' and '.join(wanted)}."
        yield error("wrong-outputs", ends[0].id, message)
    present = {node.type for node in workflow.nodes.values()}
    for kind in dict.fromkeys(interface.node_types):
        if kind not in present:
            message = f"The request needs a node of type {kind}, and there is none."
            yield error("missing-node-type", "", message)
    for end in ends:
        for name, extension in interface.files.items():
            made = _file_types(workflow, end.returns[name], set()) if name in end.returns else set()
            if made and not made & {extension.lstrip("."), "any"}:
                kinds = " or ".join(sorted(made))
                message = f"The output {quote(name)} is {kinds}; the request needs {extension}."
                yield error("wrong-file-type", end.id, message)


def _names(names: Iterable[str]) -> str:
    return f"({', '.join(sorted(set(names)))})"


def _file_types(workflow: Workflow, reference: Reference, seen: set[str]) -> set[str]:
    """The extensions that a value can have, following it back through nodes that pass it on."""
    node = workflow.nodes.get(reference.node)
    is_circular = reference.node in seen or len(seen) > 100
    if node is None or node.spec is None or reference.field not in node.outputs or is_circular:
        return {"any"}
    output = node.outputs[reference.field]
    if isinstance(output, Derived) and output.how != "text":
        sources = [each for each in node.references if each.if_missing == "ignored"] or [output.source]
        seen.add(node.id)
        return set().union(*(_file_types(workflow, source, seen) for source in sources))
    kind = workflow.type_of(reference)
    # Dify turns an object back into a file if code was handed one and returns it.
    if node.scripts and "object" in kind:
        return {"any"}
    if not (is_a(kind, "file") or is_a(kind, "array[file]")):
        return {kind}
    return {str(node.params.get(node.spec.makes, node.spec.makes)) or "any"}
