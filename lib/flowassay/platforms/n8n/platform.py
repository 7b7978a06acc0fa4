"""n8n's entry in the table of platforms."""

from typing import TYPE_CHECKING, Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Workflow
from flowassay.platforms.n8n import described, flow, literals, reader, reads, samples, throws
from flowassay.platforms.platform import Platform
from flowassay.platforms.reading import Reading, as_list
from flowassay.platforms.rules import checks_in

if TYPE_CHECKING:
    from flowassay.platforms.testing.engine import Engine
    from flowassay.platforms.testing.marking import Marking


class N8n(Platform):
    envelope = reader.ENVELOPE
    checks = checks_in(flow, reads, throws, literals, described)
    has_editor = True
    wrappers = (("workflow", "workflow"), ("workflow",), ("data",))  # From its templates and its API.

    @staticmethod
    def read(data: Any, reading: Reading) -> Workflow | None:
        return reader.read(data, reading)

    @property
    def engine(self) -> "type[Engine]":
        # `flowassay check` runs nothing, and need not wait for this import.
        from flowassay.platforms.n8n.engine.running import N8nEngine

        return N8nEngine

    def sample_tests(self, workflow: Workflow) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        return samples.sample_tests(workflow)

    def marking(self, workflow: Workflow) -> "Marking":
        from flowassay.platforms.n8n.engine.marking import N8nMarking

        return N8nMarking(workflow)

    @staticmethod
    def recognizes(data: dict[str, Any]) -> bool:
        typed = any("n8n-nodes" in str(at(node, "type")) for node in as_list(data.get("nodes")))
        return typed or {"nodes", "connections"} <= data.keys()
