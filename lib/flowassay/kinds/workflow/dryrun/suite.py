"""Running all of a task's tests on one workflow."""

from collections.abc import Iterator
from dataclasses import dataclass

from flowassay.kinds.workflow.dryrun.engine import Outcome, Stop, dry_run, run_order
from flowassay.kinds.workflow.dryrun.fixtures import Data, Test
from flowassay.kinds.workflow.dryrun.matching import Mismatch, mismatches
from flowassay.kinds.workflow.dryrun.world import World
from flowassay.kinds.workflow.task import Task
from flowassay.platforms.catalogue import Catalogue
from flowassay.platforms.graph import Workflow


@dataclass(frozen=True)
class Result:
    test: Test
    outcome: Outcome
    mismatches: list[Mismatch]

    @property
    def passed(self) -> bool:
        return not self.mismatches and not self.outcome.stops


class Suite:
    def __init__(self, task: Task, catalogue: Catalogue) -> None:
        self.tests = task.tests
        self.labels = frozenset(
            reply.choice.casefold() for test in task.tests for reply in test.ai if reply.choice
        )
        self.fixtures: Data = {service: dict(targets) for service, targets in task.fixtures.items()}
        # A table that the task only writes to exists, empty, for a workflow that looks before it writes.
        stores = {node.effect.service for node in catalogue.nodes.values() if node.effect.action == "write"}
        for expected in (each for test in task.tests for each in test.expect if each.service in stores):
            self.fixtures.setdefault(expected.service, {}).setdefault(expected.target, [])

    def run(self, workflow: Workflow, tests: list[Test] | None = None) -> Iterator[Result]:
        order = run_order(workflow) if workflow.order is not None else None
        for test in tests or self.tests:
            if order is None:
                outcome = Outcome(stops=[Stop("", "its edges form a cycle")])
            else:
                outcome = dry_run(workflow, order, World(test, self.fixtures, self.labels))
            yield Result(test, outcome, mismatches(test.expect, outcome.effects))
