"""Running all of a task's tests on one workflow."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from flowassay.platforms.catalogue import Catalogue
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.doubting import SENT, Undecided, judged
from flowassay.platforms.testing.engine import Doubt, Engine, Trace
from flowassay.platforms.testing.fixtures import STORES, Data, Test
from flowassay.platforms.testing.matching import Mismatch
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import address


@dataclass(frozen=True)
class TestResult:
    """A test has passed, has failed or is inconclusive. An inconclusive one lists no differences.

    `idle` has, in words, what the test sets up and no call met. `undecided` are the expectations that
    rest on made-up data. They make the test inconclusive, unless it fails without them.
    """

    test: Test
    trace: Trace
    mismatches: list[Mismatch]
    wrong_outputs: list[str] = field(default_factory=list)
    idle: list[str] = field(default_factory=list)
    undecided: list[Undecided] = field(default_factory=list)

    @property
    def inconclusive(self) -> bool:
        return self.trace.unserved is not None or (bool(self.undecided) and not self.failed)

    @property
    def failed(self) -> bool:
        return not self.trace.unserved and bool(self.mismatches or self.wrong_outputs or self.trace.stops)

    @property
    def passed(self) -> bool:
        return not (self.failed or self.inconclusive)


def _idle(services: Services) -> Iterator[str]:
    test = services.test
    for what, calls in (("failure", test.fail), ("rejection", test.rejects)):
        unmet = (call for call in calls if call not in services.struck)
        yield from (f"the {what} of {call.service} {call.target}".strip() for call in unmet)
    if test.ai and not services.has_replied:
        yield "any reply under ai"


def without_effects(result: TestResult) -> TestResult:
    """Give the result of a test that says nothing of effects. Only a request with no fixture then stays open."""
    trace = result.trace
    unknown = [each for each in trace.effects if each.node in trace.doubts.made_up]
    undecided = [each for each in result.undecided if each.what != SENT]
    undecided += [
        Undecided("A request that the test does not expect", Doubt(each.node)) for each in unknown[:1]
    ]
    return replace(result, mismatches=[], undecided=undecided)


class Suite:
    """A task's tests, with the engine that runs them. `complete` and `folder` are as for `Services`."""

    def __init__(
        self,
        tests: list[Test],
        fixtures: Data,
        catalogue: Catalogue,
        engine: type[Engine],
        complete: bool = True,
        folder: Path | None = None,
    ) -> None:
        self.tests, self.engine, self.complete, self.folder = tests, engine, complete, folder
        self.labels = frozenset(
            reply.choice.casefold() for test in tests for reply in test.ai if reply.choice
        )
        self.fixtures: Data = {service: dict(targets) for service, targets in fixtures.items()}
        # A table that the task only writes to exists, empty, for a workflow that looks before it writes.
        stores = {node.effect.service for node in catalogue.nodes.values() if node.effect.action == "write"}
        for expected in (each for test in tests for each in test.expect):
            if expected.service in (stores or STORES):
                tables = self.fixtures.setdefault(expected.service, {})
                if address(expected.target) not in map(address, tables):
                    tables[expected.target] = []

    def run(self, workflow: Workflow, tests: list[Test] | None = None) -> Iterator[TestResult]:
        engine = self.engine(workflow)
        for test in tests or self.tests:
            trace = engine.run(
                services := Services(test, self.fixtures, self.labels, self.complete, self.folder)
            )
            if trace.unserved:
                yield TestResult(test, trace, [])
            else:
                differences, wrong, undecided = judged(test, trace)
                yield TestResult(test, trace, differences, wrong, list(_idle(services)), undecided)
