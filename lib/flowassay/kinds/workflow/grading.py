"""From test results to findings, each with the completeness and logic points that it costs."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from flowassay.kinds.workflow.diagnosis import diagnose
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import as_dict
from flowassay.platforms.rules import REQUEST, UNMET, WIRING, Findings, error, rule
from flowassay.platforms.testing.doubting import judged
from flowassay.platforms.testing.engine import Stop
from flowassay.platforms.testing.fixtures import ExpectedEffect, Test
from flowassay.platforms.testing.marking import Marking
from flowassay.platforms.testing.matching import Mismatch
from flowassay.platforms.testing.suite import Suite, TestResult
from flowassay.platforms.testing.values import address
from flowassay.records import Finding, Walk

RequestStep = tuple[str, str, str]


@dataclass
class _Blame:
    """One finding for each cause, however many tests it fails."""

    workflow: Workflow
    findings: dict[object, Finding] = field(default_factory=dict)
    tests: dict[object, set[str]] = field(default_factory=lambda: defaultdict(set))

    def note(self, key: object, finding: Finding, result: TestResult) -> object:
        self.findings.setdefault(key, finding)
        self.tests[key].add(result.test.name)
        return key

    def charge(self, key: object, metric: str, points: float) -> None:
        lost = self.findings[key].lost
        self.findings[key] = replace(self.findings[key], lost=lost | {metric: lost.get(metric, 0) + points})

    def entries(self) -> Findings:
        for key, finding in self.findings.items():
            more = len(self.tests[key]) - 1
            if more > 0 and not isinstance(key, int):
                also = f" It fails {more} more {'tests' if more > 1 else 'test'}."
                finding = replace(finding, message=finding.message + also)
            yield finding


def grade(
    answer: Marking,
    static: list[Finding],
    results: list[TestResult],
    suite: Suite,
    reference: Marking | None,
    request: str,
) -> list[Finding]:
    """Give the static findings and those from the tests' results, with their points.

    Logic is the share of tests passed. Completeness is the share of the request's steps that ever work, where
    each effect and each named output is a step.
    """

    def step_of(expected: ExpectedEffect) -> RequestStep:
        fixed = address(expected.target).casefold() in request.casefold()
        return expected.service, expected.change, address(expected.target) if fixed else ""

    workflow = answer.workflow
    failing = [result for result in results if result.failed]
    blame = _Blame(workflow, dict(enumerate(static)))
    steps = Counter(step_of(expected) for test in suite.tests for expected in test.expect)
    # The reference's trigger is a step too.
    outputs = Counter(name for test in suite.tests for name in as_dict(test.outputs))
    step_points = 100 / max(1, len(steps) + len(outputs) + bool(reference))
    if reference and (problem := _trigger_problem(answer, reference)):
        blame.findings["trigger"] = problem
        blame.charge("trigger", "completeness", step_points)

    cures = diagnose(answer, results, suite, reference.workflow if reference else None) if failing else []
    for number, (edit, cured) in enumerate(cures):
        key = "edit", number
        blame.findings[key] = error(edit.code, edit.node, _sentence(cured[0], workflow), edit.fix)
        blame.tests[key] = {result.test.name for result in cured}
        blame.charge(key, "logic", 100 * len(cured) / len(results))

    # Each miss has its cause, and whether the step was at least attempted.
    missed: dict[RequestStep | str, list[tuple[object, bool]]] = defaultdict(list)
    for result in [] if cures else failing:
        stop = _stop_cause(result, static, blame)
        causes = [
            stop if stop is not None else _effect_cause(result, each, blame) for each in result.mismatches
        ]
        first = causes[0] if causes else _output_cause(result, blame) if stop is None else stop
        blame.charge(first, "logic", 100 / len(results))
        for cause, mismatch in zip(causes, result.mismatches, strict=True):
            if mismatch.expected:
                missed[step_of(mismatch.expected)].append((cause, mismatch.right_target))
        for name, value in as_dict(result.test.outputs).items():
            _, is_wrong, _ = judged(Test(name=name, outputs={name: value}), result.trace)
            if is_wrong or stop is not None:
                missed[name].append((first, name in result.trace.outputs))
    for step, misses in missed.items():
        if len(misses) == (outputs[step] if isinstance(step, str) else steps[step]):
            attempted = any(was_attempted for _, was_attempted in misses)
            blame.charge(misses[0][0], "completeness", step_points / 2 if attempted else step_points)
    return list(blame.entries())


def failure(stop: Stop, workflow: Workflow) -> str:
    return f"{workflow.named(stop.node) if stop.node else 'the workflow'} fails, as {stop.reason}."


def why_failed(result: TestResult, workflow: Workflow, mismatch: Mismatch | None = None) -> str:
    if mismatch is None and result.trace.stops:
        return failure(result.trace.stops[0], workflow)
    return f"{mismatch or [*result.mismatches, *result.wrong_outputs][0]}."


def _sentence(result: TestResult, workflow: Workflow, mismatch: Mismatch | None = None) -> str:
    return f"{result.test.name}: {why_failed(result, workflow, mismatch)}"


def walk_of(result: TestResult, why: str, inconclusive: bool = False) -> Walk:
    """Keep what a drawing needs of a test's trace, so that showing it needs no engine."""
    trace = result.trace
    stop = trace.unserved or next(iter(trace.stops), None)
    ran = list(dict.fromkeys(trace.ran))
    return Walk(result.test.name, why, ran, list(trace.taken), stop.node if stop else "", inconclusive)


@rule("run-failure", UNMET, "A node fails on a test input.", REQUEST)
@rule("unhandled-failure", WIRING, "A service fails in a test, and its node has no error branch.", REQUEST)
def _stop_cause(result: TestResult, static: list[Finding], blame: _Blame) -> object:
    """A node that the static checks already faulted needs no second finding for failing."""
    if not result.trace.stops:
        return None
    stop = result.trace.stops[0]
    for index, finding in enumerate(static):
        explains = finding.node == stop.node if stop.node else finding.code == "cycle"
        if finding.severity == "error" and explains:
            return index
    code, fix = ("unhandled-failure", "Give it an error branch.") if stop.outage else ("run-failure", "")
    return blame.note(
        (code, stop.node), error(code, stop.node, _sentence(result, blame.workflow), fix), result
    )


@rule("missing-effect", UNMET, "Something that the request asks for does not happen.", REQUEST)
@rule("wrong-effect", UNMET, "It happens, but to the wrong recipient or with the wrong content.", REQUEST)
@rule("extra-effect", UNMET, "Something happens that the request does not ask for.", REQUEST)
def _effect_cause(result: TestResult, mismatch: Mismatch, blame: _Blame) -> object:
    expected, actual = mismatch.expected, mismatch.actual
    code = "wrong-effect" if expected and actual else "missing-effect" if expected else "extra-effect"
    node = actual.node if actual else ""
    key = code, node, expected.service if expected else ""
    return blame.note(key, error(code, node, _sentence(result, blame.workflow, mismatch)), result)


@rule("wrong-output", UNMET, "The workflow returns other values than it should.", REQUEST)
def _output_cause(result: TestResult, blame: _Blame) -> object:
    node = result.trace.returned_by
    return blame.note(
        ("wrong-output", node), error("wrong-output", node, _sentence(result, blame.workflow)), result
    )


@rule("wrong-trigger", UNMET, "The workflow starts at other times or on another event.", REQUEST)
def _trigger_problem(answer: Marking, reference: Marking) -> Finding | None:
    triggers = answer.workflow.triggers
    if any(answer.starts_as(trigger, reference) for trigger in triggers):
        return None
    starts = " ".join(answer.start(triggers[0]))[:100] if triggers else "nothing"
    message = f"It starts on {starts}; expected {' '.join(reference.start(reference.workflow.triggers[0]))}."
    return error("wrong-trigger", triggers[0].id if triggers else "", message)
