"""Dify's entry in the table of platforms."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.checks import conditions, economy, wiring
from flowassay.platforms.dify import flow, lists, reader, reads, scripts, settings, texts, variables
from flowassay.platforms.graph import Workflow
from flowassay.platforms.platform import Platform
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import GraphCheck, checks_in
from flowassay.platforms.schema import Schema, having
from flowassay.records import Case

if TYPE_CHECKING:
    from flowassay.platforms.testing.engine import Engine
    from flowassay.platforms.testing.fixtures import Test
    from flowassay.platforms.testing.marking import Marking
    from flowassay.targets.workflow import App, ExportKeys


class Dify(Platform):
    envelope = reader.ENVELOPE
    checks = checks_in(flow, wiring, reads, conditions, texts, lists, variables, scripts, economy)
    has_editor = True
    read = staticmethod(reader.read)
    find_export = staticmethod(reader.find_yaml)

    @property
    def engine(self) -> "type[Engine]":
        # `flowassay check` runs nothing, and need not wait for this import.
        from flowassay.platforms.dify.engine.running import DifyEngine

        return DifyEngine

    def as_arm(
        self,
        workflow: Workflow,
        keys: "ExportKeys",
        cases: Sequence[Case],
        fields: Any,
        folder: Path,
        where: str,
    ) -> "App":
        from flowassay.platforms.dify.arm.app import DifyApp

        return DifyApp(workflow, keys, cases, fields, folder, where)

    def input_check(self, tests: "list[Test]") -> GraphCheck:
        from flowassay.platforms.dify.calls import Calls

        return Calls(tests)

    def sample_tests(self, workflow: Workflow) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        from flowassay.platforms.dify.engine.samples import sample_tests

        return sample_tests(workflow), {}

    def marking(self, workflow: Workflow) -> "Marking":
        from flowassay.platforms.dify.marking import DifyMarking

        return DifyMarking(workflow)

    @staticmethod
    def recognizes(data: dict[str, Any]) -> bool:
        return (
            at(data, "app", "mode") in ("workflow", "advanced-chat")
            or at(data, "workflow", "graph") is not None
            or any(at(node, "data", "type") for node in as_list(at(reader.graph_in(data), "nodes")))
        )

    @staticmethod
    def why_no_workflow(data: Any) -> str | None:
        mode = at(data, "app", "mode")
        return f"this is a Dify app of the mode {mode}, which has no workflow" if mode else None

    def node_schema(self, kind: str) -> Schema:
        schema = super().node_schema(kind)
        schema["properties"] |= settings.ON_ANY_NODE | settings.SETTINGS.get(kind, {})
        return schema | settings.BETWEEN_KEYS.get(kind, {})

    def answer_schema(self) -> Schema:
        workflow = having(["graph"], graph=self.envelope)
        return having(["app", "workflow"], app={"type": "object"}, workflow=workflow)
