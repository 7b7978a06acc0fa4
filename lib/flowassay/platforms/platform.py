"""What every platform supplies, and the way from an answer to its graph and its static findings."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from flowassay.errors import InputError, quote
from flowassay.inputs.jsontext import Found, find_json
from flowassay.platforms.catalogue import Catalogue, NodeType, Param
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import Reading, Validator
from flowassay.platforms.rules import SCHEMA, STRUCTURE, GraphCheck, error, rule, warning
from flowassay.platforms.schema import Schema, literal_schema, params_schema
from flowassay.records import Case, Finding

if TYPE_CHECKING:
    from flowassay.platforms.testing.engine import Engine
    from flowassay.platforms.testing.fixtures import Test
    from flowassay.platforms.testing.marking import Marking
    from flowassay.targets.workflow import App, ExportKeys


# These stop a platform from loading the workflow, even on a node that never runs.
_FATAL_ANYWHERE = {"wrong-shape", "duplicate-id", "dangling-edge", "cycle", "orphan-node", "unreachable-node"}


@dataclass(frozen=True)
class Checked:
    """An answer's graph and findings. `workflow` is None if nothing in it can be read as one."""

    workflow: Workflow | None
    findings: list[Finding]


@dataclass(frozen=True)
class Benchmark:
    """A published set of tasks, whose `cases` and `prompt` are read from a user's copy. `root` finds its top.

    `parameters` are those that its models were sampled with, and `caution` goes with every decision.
    """

    root: Callable[[Path], Path]
    cases: Callable[[Path], list[Case]]
    prompt: Callable[[Path], str]
    parameters: Mapping[str, Any]
    caution: str


class Platform(ABC):
    """A platform with one catalogue of node types. Each platform's folder has a subclass.

    `envelope` is the layout of a workflow, and `nodes_key` the key of its nodes. With `has_editor`,
    people draw and export its workflows, which then hold plugins and parked nodes. `wrappers` are the paths
    of keys under which a file may hold them.
    """

    envelope: Schema
    checks: list[GraphCheck]
    nodes_key = "nodes"
    has_editor = False
    wrappers: tuple[tuple[str, ...], ...] = ()
    default_format = ""
    benchmark: Benchmark | None = None

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._layout = Validator(self.envelope)
        self._params = {name: Validator(self.node_schema(name)) for name in catalogue.nodes}

    @staticmethod
    @abstractmethod
    def recognizes(data: dict[str, Any]) -> bool:
        """Whether this looks like one of the platform's workflows, sound or not."""

    @staticmethod
    @abstractmethod
    def read(data: Any, reading: Reading) -> Workflow | None:
        """Build the graph, and leave the faults met on the way in `reading`."""

    @property
    def engine(self) -> "type[Engine] | None":
        """What runs the platform's workflows. Without one, they are only checked."""
        return None

    def marking(self, workflow: Workflow) -> "Marking":
        """Give what answers the rubric's questions about a workflow."""
        from flowassay.platforms.testing.marking import Marking

        return Marking(workflow)

    def as_arm(
        self,
        workflow: Workflow,
        keys: "ExportKeys",
        cases: Sequence[Case],
        fields: Any,
        folder: Path,
        where: str,
    ) -> "App":
        """Make an export ready to answer a study's cases. `fields` are those of an answer, if it is a record."""
        raise InputError(
            f"{where}: only a Dify export can be an arm, and {folder / keys.workflow} is for {self.catalogue.name}."
        )

    def input_check(self, tests: "list[Test]") -> GraphCheck | None:
        """Give the static check of a workflow against the inputs of these tests, if the platform has one."""
        return None

    @staticmethod
    def find_export(answer: str) -> Found | None:
        """Find a workflow that an answer gives in a form other than JSON."""
        return None

    @staticmethod
    def why_no_workflow(data: Any) -> str | None:
        """Say what a file is, if it is the platform's and holds no workflow."""
        return None

    def sample_tests(self, workflow: Workflow) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Give first tests, which have an input and expect nothing yet, and by node the items that the file pins."""
        examples = {"number": 1, "boolean": True, "date": "2027-03-15", "array": [], "object": {}}
        tests = []
        for node in workflow.triggers:
            fields = {name: examples.get(str(kind), "example") for name, kind in node.outputs.items()}
            given = {"input": fields} if node.action == "receive" else {}
            tests.append({"name": workflow.title(node.id), **given})
        return tests, {}

    def vet(self, node: NodeType, where: str) -> None:
        """Raise InputError if a node type in a user's catalogue cannot be used."""
        if any("$" in json.dumps(param.schema) for param in node.params.values()):
            raise InputError(f"{where}: a parameter's schema cannot use $ref or other $ keywords.")

    def node_schema(self, kind: str) -> Schema:
        """Give the schema that a node's parameters are checked against."""
        return params_schema(self.catalogue.nodes[kind], self.param_schema)

    def param_schema(self, param: Param) -> Schema:
        return literal_schema(param, self.catalogue)

    def answer_schema(self) -> Schema:
        """Give the schema that constrained decoding is held to."""
        return self.envelope

    def conventions(self) -> list[str]:
        """Give the prompt's lines between the node types and the catalogue's notes."""
        operators = self.catalogue.operators
        return [f"Operators: {', '.join(operators)}."] if operators else []

    def example(self, answer: str | None, request: str | None) -> Any:
        """Give a workflow to show when `answer` is sent back for repair. It may quote `request`."""
        return next((each.workflow for each in self.catalogue.examples.values()), {})

    def find(self, answer: str | None, finish_reason: str | None = None) -> Found:
        return self.find_export(answer or "") or find_json(answer, self.nodes_key, finish_reason == "length")

    def check_answer(self, answer: str | None, finish_reason: str | None = None) -> Checked:
        return self.check_found(self.find(answer, finish_reason))

    @rule("repeated-key", STRUCTURE, "An object has a key twice, and the last one wins.", SCHEMA)
    def check_found(self, found: Found) -> Checked:
        if found.problem:
            return Checked(None, [error(found.problem, "", found.detail)])
        checked = self.check(found.value)
        for key in dict.fromkeys(found.repeated_keys):
            message = f"The key {quote(key)} appears twice in one object."
            checked.findings.append(warning("repeated-key", "", message))
        return checked

    def check(self, data: Any) -> Checked:
        reading = Reading(self.catalogue, self._layout, self._params)
        workflow = self.read(data, reading)
        findings = reading.findings
        if workflow is not None:
            findings += [finding for check in self.checks for finding in check(workflow)]
            if self.has_editor:
                findings = _softened_where_idle(findings, workflow)
        fixed = self.catalogue.severity
        return Checked(workflow, [replace(f, severity=fixed.get(f.code, f.severity)) for f in findings])


def _softened_where_idle(findings: list[Finding], workflow: Workflow) -> list[Finding]:
    """A fault in a node that never runs harms no run."""
    running = workflow.reachable or workflow.nodes
    idle = {name for name, node in workflow.nodes.items() if node.disabled or name not in running}
    return [
        replace(each, severity="warning") if each.node in idle and each.code not in _FATAL_ANYWHERE else each
        for each in findings
    ]
