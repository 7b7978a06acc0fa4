"""Running all of a task's tests on one workflow."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from flowassay.errors import quote
from flowassay.platforms.catalogue import Catalogue
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.asking import Question, Writing, fits
from flowassay.platforms.testing.doubting import SENT, Undecided, judged
from flowassay.platforms.testing.engine import Doubt, Engine, Trace
from flowassay.platforms.testing.fixtures import STORES, Data, Test
from flowassay.platforms.testing.matching import Mismatch
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import address


@dataclass(frozen=True)
class TestResult:
    """A test has passed, has failed or is inconclusive. An inconclusive one lists no differences.

    `idle` has a sentence for each thing that the test sets up and no call met. `undecided` are the expectations that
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


def _idle(services: Services, workflow: Workflow) -> Iterator[str]:
    test = services.test
    for what, calls in (("failure", test.fail), ("rejection", test.rejects)):
        for call in calls:
            if call not in services.struck:
                named = f"{call.service} {call.target}".strip()
                yield f"No call met the {what} of {named}, so it was not tested."
    yield from _unheard(services, workflow)
    if not services.asking.questions and any(not each.when for each in test.ai):
        yield "No call met any reply under ai, so it was not tested."


def _unheard(services: Services, workflow: Workflow) -> Iterator[str]:
    def nodes(questions: list[Question]) -> str:
        return ", ".join(dict.fromkeys(workflow.named(each.node) for each in questions))

    questions, heard = services.asking.questions, services.asking.heard
    for reply in services.test.ai:
        if reply.when and reply not in heard:
            asked = f"A model was asked by {nodes(questions)}." if questions else "No node asked a model."
            if unfit := nodes([each for each in questions if fits(reply, each.prompt)]):
                yield (
                    f"No prompt contained {quote(reply.when)} except that of {unfit}, "
                    f"which did not take its reply under ai. {asked}"
                )
            else:
                yield f"No prompt contained {quote(reply.when)}, so its reply under ai was not used. {asked}"


def ambiguous_texts(result: TestResult) -> Iterator[str]:
    """Give each text under `ai` that answered several prompts, where the test would not pass on every one."""
    alike: dict[str, list[Writing]] = defaultdict(list)
    for writing in result.trace.writings:
        alike[writing.text].append(writing)

    def faults(writings: list[Writing]) -> int:
        differences, wrong, _ = judged(result.test, replace(result.trace, writings=writings))
        return len(differences) + len(wrong)

    for text, writings in alike.items():
        others = [each for each in result.trace.writings if each.text != text]
        if writings[1:] and max(faults([*others, each]) for each in writings) > faults(result.trace.writings):
            yield text


def without_effects(result: TestResult) -> TestResult:
    """Give the result of a test that says nothing of effects. Only a request with no fixture then stays open."""
    trace = result.trace
    unknown = [each for each in trace.effects if each.service == "http" and each.node in trace.doubts.made_up]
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
        # A team's tests are independent, so only a task's share their labels.
        self.labels = frozenset(
            reply.choice.casefold() for test in tests for reply in test.ai if reply.choice and complete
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
            trace.writings, trace.requests = services.asking.writings, services.requests
            if trace.unserved:
                # A reply that was made up for want of a fitting one may be why the run could not go on.
                guessed = any(each.node in trace.doubts.made_up for each in services.asking.questions)
                yield TestResult(test, trace, [], idle=list(_unheard(services, workflow)) if guessed else [])
            else:
                differences, wrong, undecided = judged(test, trace)
                yield TestResult(test, trace, differences, wrong, list(_idle(services, workflow)), undecided)
