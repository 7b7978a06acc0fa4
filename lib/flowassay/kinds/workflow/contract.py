"""The workflow kind's contract: the static checks, and an example for repairs."""

from collections.abc import Collection
from typing import Any

from flowassay.defence.contracts import Contract
from flowassay.platforms.platform import Platform
from flowassay.platforms.rules import GRAPH, RULES
from flowassay.records import ExampleStyle, Finding

_PARTS = {GRAPH: "rules"}


class WorkflowContract(Contract):
    """Holds an answer to the static checks. The part "rules" is the graph; "schema" is everything else."""

    def __init__(self, platform: Platform, enforced: Collection[str]) -> None:
        self.platform, self.enforced = platform, enforced

    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]:
        findings = self.platform.check_answer(output, finish_reason).findings
        return [each for each in findings if _PARTS.get(RULES[each.code].layer, "schema") in self.enforced]

    def example(self, style: ExampleStyle, request: str, output: str | None) -> Any:
        return self.platform.example(output, request if style == "grounded" else None)
