"""One test's verdict, with reasons that name the node and the value."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from flowassay.errors import quote
from flowassay.platforms.graph import Workflow, closure
from flowassay.platforms.testing.credentials import Hider
from flowassay.platforms.testing.doubting import Undecided
from flowassay.platforms.testing.engine import Stop, Trace
from flowassay.platforms.testing.markers import without_prompts
from flowassay.platforms.testing.matching import Mismatch, Standard, free_text_of, wrong_parameters
from flowassay.platforms.testing.suite import TestResult, ambiguous_texts
from flowassay.platforms.testing.values import as_text
from flowassay.platforms.unit.coverage import branches_of
from flowassay.platforms.unit.expectations import Expectations
from flowassay.platforms.unit.testfile import UnitTest

Status = Literal["passed", "failed", "inconclusive"]

_LONGEST_VALUE = 600
_LONGEST_LINE = 5_000
_MOST_LINES = 20
_WHAT_TO_ADD = "Add what it lacks to the test file, or give the node's items under fixtures.nodes."


@dataclass(frozen=True, repr=False)
class Verdict:
    """`reasons` say why a test did not pass, and `observed` what the workflow did. `trace` has that as data.

    `notes` are what no expectation is about and a reader should know, even of a test that passed.
    """

    name: str
    status: Status
    reasons: list[str]
    observed: list[str]
    seconds: float
    trace: Trace = field(compare=False)
    notes: list[str] = field(default_factory=list)

    def text(self, verbose: bool = False) -> str:
        lines = [*self.reasons, *self.notes, *(self.observed if verbose or self.status != "passed" else ())]
        label = self.status if self.status == "passed" else self.status.upper()
        return "\n    ".join(map(printable, [f"{label}: {self.name}", *lines]))

    def __repr__(self) -> str:
        return self.text()

    def __bool__(self) -> bool:
        return self.status == "passed"


def printable(line: str) -> str:
    """Escape what could command a terminal, forge a line, or not be written in XML."""
    return "".join(c if c.isprintable() or c in "\xa0\u200c\u200d\u3000" else ascii(c)[1:-1] for c in line)


def verdict_of(
    test: UnitTest, result: TestResult, workflow: Workflow, hider: Hider, seconds: float
) -> Verdict:
    status: Status
    if lack := result.trace.unserved:
        status, reasons = "inconclusive", [f"{_who(lack.node, workflow)} cannot be run here: {lack.reason}."]
        reasons += _first(result.idle) or ([_WHAT_TO_ADD] if lack.node else [])
    elif reasons := _first(list(_failures(test, result, workflow))):
        status = "failed"
        reasons += [] if result.trace.stops else _first(result.idle)
    elif reasons := _first(list(_open_points(test, result, workflow))):
        status = "inconclusive"
    elif test.expects_something:
        status = "passed"
    else:
        status = "inconclusive"
        reasons = ["The test expects nothing. Give it outputs, or `expect: []` if nothing should be sent."]
    observed = list(_observed(result.trace, workflow, hider))
    notes = _first(list(_notes(result.trace, workflow)))
    return Verdict(test.name, status, reasons, observed, seconds, result.trace, notes)


def _open_points(test: UnitTest, result: TestResult, workflow: Workflow) -> Iterator[str]:
    """Say why a test that has not failed cannot pass."""
    trace = result.trace
    yield from result.idle
    for name in test.parameters:
        if name not in trace.parameters:
            yield (
                f"The parameters of {quote(name)} were not checked. A test sees only those of an n8n workflow's "
                "trigger, and of the nodes under fixtures.nodes."
            )
    undecided = [*result.undecided, *_undecided_nodes(test, trace, workflow)]
    yield from (f"{each.what} rests on {trace.doubts.described(each.doubt, workflow)}." for each in undecided)
    if undecided and not result.idle:
        yield "Give that under ai or fixtures."
    if test.expect is None:
        awaited = {node for name in test.runs for node in _meant(name, workflow)}
        for name in dict.fromkeys(each.node for each in trace.effects if each.service in ("tool", "agent")):
            if name in trace.doubts.made_up and name not in awaited:
                yield (
                    f"{workflow.named(name)} made a call that the test does not expect. "
                    "List it under expect, or give it a fixture."
                )
    for text in ambiguous_texts(result):
        yield (
            f"The text {quote(text)} answered several prompts, so ai_from cannot tell which it was made from. "
            "Give each prompt its own text, with when."
        )


def _notes(trace: Trace, workflow: Workflow) -> Iterator[str]:
    handled = Counter((step.node, step.error) for step in trace.steps if step.status == "handled")
    for (name, error), count in handled.items():
        times = f" {count} times" if count > 1 else ""
        yield f"handled: {workflow.named(name)} failed{times}: {' '.join(error.split())[:_LONGEST_VALUE]}"


def _failures(test: UnitTest, result: TestResult, workflow: Workflow) -> Iterator[str]:
    trace = result.trace
    stops = [stop for stop in trace.stops if not _is_expected(stop, test, workflow)]
    yield from (_stopped(stop, workflow) for stop in stops)
    yield from (_differing(each, workflow) for each in result.mismatches if each.actual)
    open_route = trace.doubts.route.keys()
    ran = set(trace.ran) - open_route - {name for name, node in workflow.nodes.items() if node.disabled}
    for name in test.skips:
        if meant := _meant(name, workflow) & ran:
            yield f"{quote(name)} ran, and should be skipped.{_decisions(meant, trace, workflow)}"
    for name, wanted in test.parameters.items():
        if name in trace.parameters:
            wrong = wrong_parameters(wanted, trace.parameters[name], Standard.of(test, trace))
            yield from (f"{quote(name)} has the wrong parameters: {each}." for each in wrong)
    if stops:
        return  # All that is missing may be missing only because the run stopped.
    last = _who(trace.ran[-1] if trace.ran else "", workflow)
    yield from (f"The run ended at {last}, and {each}." for each in result.mismatches if not each.actual)
    source = workflow.named(trace.returned_by) if trace.returned_by else last
    why = _decisions(_skipped_sources(trace, workflow), trace, workflow) if result.wrong_outputs else ""
    if result.wrong_outputs and trace.returned_by in workflow.starts and trace.ran[1:]:
        why = " It answers at once, so its caller gets nothing from the other nodes."
    yield from (f"{source} returned the wrong thing: {each}.{why}" for each in result.wrong_outputs)
    for name in dict.fromkeys([*test.runs, *test.parameters]):
        if (meant := _meant(name, workflow)).isdisjoint({*ran, *open_route}):
            yield f"{quote(name)} did not run.{_decisions(meant, trace, workflow)}"
    could_stop = _meant(test.stops_at, workflow) & {*open_route, *trace.doubts.inputs}
    if test.stops_at and not trace.stops and not could_stop:
        yield f"{quote(test.stops_at)} did not stop the run."


def _meant(name: str, workflow: Workflow) -> set[str]:
    """Give the nodes that a test means by an id or a title."""
    return (
        {name}
        if name in workflow.nodes
        else {each for each in workflow.nodes if workflow.title(each) == name}
    )


def _undecided_nodes(test: UnitTest, trace: Trace, workflow: Workflow) -> Iterator[Undecided]:
    route = trace.doubts.route
    for name in [*test.runs, *test.skips]:
        meant = _meant(name, workflow)
        if (unsure := meant & route.keys()) and (meant - unsure).isdisjoint(trace.ran):
            yield Undecided(f"Whether {quote(name)} runs", route[min(unsure)])
    doubts = trace.doubts.inputs | route
    if not trace.stops and (unsure := _meant(test.stops_at, workflow) & doubts.keys()):
        yield Undecided(f"Whether {quote(test.stops_at)} fails", doubts[min(unsure)])


def _skipped_sources(trace: Trace, workflow: Workflow) -> set[str]:
    """Give the skipped nodes that would have returned something, or that the result reads from."""

    def sources(name: str) -> list[str]:
        return [each.node for each in workflow.nodes[name].references if each.node in workflow.nodes]

    ends = [node.id for node in workflow.nodes.values() if node.action in ("end", "send")]
    return closure(ends, sources) - set(trace.ran)


def _decisions(nodes: set[str], trace: Trace, workflow: Workflow) -> str:
    """Name the branches that led to these nodes, or away from them."""
    said = []
    for name, port in trace.taken:
        ways = [
            workflow.reached_from(workflow.targets(name, each))
            for each in branches_of(workflow.nodes[name], workflow)
        ]
        if workflow.nodes[name].action != "loop" and any(
            0 < sum(node in way for way in ways) < len(ways) for node in nodes
        ):
            said.append(f" {workflow.named(name)} took its branch {workflow.nodes[name].port_title(port)}.")
    return "".join(said[-3:])


def _is_expected(stop: Stop, test: UnitTest, workflow: Workflow) -> bool:
    return bool(test.stops_at) and stop.node in _meant(test.stops_at, workflow) and test.error in stop.reason


def _stopped(stop: Stop, workflow: Workflow) -> str:
    cause = " The test makes its service fail, and nothing handles that." if stop.outage else ""
    item = "" if stop.value is None else f" Its input was {quote(stop.value, _LONGEST_VALUE)}."
    return f"{_who(stop.node, workflow)} failed: {stop.reason}.{cause}{item}"


def _differing(mismatch: Mismatch, workflow: Workflow) -> str:
    assert mismatch.actual
    expected, actual = mismatch.expected, mismatch.actual
    is_about_text = expected and mismatch.right_target and free_text_of(expected).keys() - {"reads"}
    words = " ".join(without_prompts(actual.text).split())
    text = f" It reads {quote(words, _LONGEST_VALUE)}." if is_about_text and words else ""
    return f"{_who(actual.node, workflow)}: {mismatch}.{text}"


def _observed(trace: Trace, workflow: Workflow, hider: Hider) -> Iterator[str]:
    """Give the route, then the effects and outputs as a test file would expect them."""
    steps = []
    for name in dict.fromkeys(trace.ran):
        is_choice = name in workflow.nodes and branches_of(workflow.nodes[name], workflow)
        ports = [
            workflow.nodes[node].port_title(port)
            for node, port in trace.taken
            if node == name and port and is_choice
        ]
        steps.append(workflow.title(name) + (f" [{', '.join(ports)}]" if ports else ""))
    if steps:
        yield f"ran: {' > '.join(steps)}"
    for name, what in trace.doubts.made_up.items():
        yield f"made up for {_who(name, workflow) if name else 'the workflow'}: {what}"
    seen = Expectations(trace, workflow, hider)
    if trace.effects:
        yield "effects:"
        yield from _first([f"  - {_shown(effect)}" for effect in seen.effects(with_reads=False)])
    if stubs := {name: each for name, each in seen.parameters().items() if name not in workflow.starts}:
        yield f"parameters: {_shown(stubs)}"
    if trace.status is not None:
        yield f"status: {trace.status}"
    if not trace.unserved and (outputs := seen.outputs()):
        yield f"outputs: {_shown(outputs)}"


def _shown(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}… (cut; --draft writes it whole)"


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines if more <= 0 else [*lines[:_MOST_LINES], f"… and {more} more."]


def _who(node: str, workflow: Workflow) -> str:
    return workflow.named(node) if node else "The workflow"
