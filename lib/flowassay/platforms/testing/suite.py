"""Running all of a task's tests on one workflow."""

from collections.abc import Iterator
from dataclasses import dataclass

from flowassay.platforms.catalogue import Catalogue
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.engine import Engine, Trace
from flowassay.platforms.testing.fixtures import Data, Test
from flowassay.platforms.testing.matching import Mismatch, mismatches
from flowassay.platforms.testing.services import Services


@dataclass(frozen=True)
class TestResult:
    test: Test
    trace: Trace
    mismatches: list[Mismatch]

    @property
    def passed(self) -> bool:
        return not self.mismatches and not self.trace.stops


class Suite:
    """A task's tests, with the engine that runs them."""

    def __init__(self, tests: list[Test], fixtures: Data, catalogue: Catalogue, engine: type[Engine]) -> None:
        self.tests, self.engine = tests, engine
        self.labels = frozenset(
            reply.choice.casefold() for test in tests for reply in test.ai if reply.choice
        )
        self.fixtures: Data = {service: dict(targets) for service, targets in fixtures.items()}
        # A table that the task only writes to exists, empty, for a workflow that looks before it writes.
        stores = {node.effect.service for node in catalogue.nodes.values() if node.effect.action == "write"}
        for expected in (each for test in tests for each in test.expect if each.service in stores):
            self.fixtures.setdefault(expected.service, {}).setdefault(expected.target, [])

    def run(self, workflow: Workflow, tests: list[Test] | None = None) -> Iterator[TestResult]:
        engine = self.engine(workflow)
        for test in tests or self.tests:
            trace = engine.run(Services(test, self.fixtures, self.labels))
            yield TestResult(test, trace, mismatches(test.expect, trace.effects))
