"""From test results to findings, each with the completeness and logic points that it costs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.kinds.workflow.dryrun.diagnosis import diagnose
from flowassay.kinds.workflow.dryrun.fixtures import Expected
from flowassay.kinds.workflow.dryrun.matching import Mismatch
from flowassay.kinds.workflow.dryrun.suite import Result, Suite
from flowassay.kinds.workflow.dryrun.values import address, as_text
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.rules import error
from flowassay.platforms.schedules import same_schedule
from flowassay.records import Finding

Step = tuple[str, str, str]


@dataclass
class Grade:
    """`findings` are the static ones and the new ones, all with the points that the tests took."""

    findings: list[Finding]
    passed_share: float


@dataclass
class _Ledger:
    """One finding for each cause, however many tests it fails."""

    findings: dict[object, Finding] = field(default_factory=dict)
    tests: dict[object, set[str]] = field(default_factory=lambda: defaultdict(set))

    def charge(self, key: object, metric: str, points: float) -> None:
        finding = self.findings[key]
        self.findings[key] = replace(
            finding, lost={**finding.lost, metric: finding.lost.get(metric, 0) + points}
        )

    def entries(self) -> Iterator[Finding]:
        for key, finding in self.findings.items():
            more = len(self.tests[key]) - 1
            also = (
                f" It fails {more} more test{'s' * (more > 1)}."
                if more > 0 and not isinstance(key, int)
                else ""
            )
            yield replace(finding, message=finding.message + also)


def grade(
    workflow: Workflow, static: list[Finding], suite: Suite, reference: Workflow | None, request: str
) -> Grade:
    """Logic is the share of tests passed. Completeness is the share of the request's steps that ever work."""

    def step_of(expected: Expected) -> Step:
        fixed = address(expected.target) in request.casefold()
        return expected.service, expected.change, address(expected.target) if fixed else ""

    results = list(suite.run(workflow))
    failing = [result for result in results if not result.passed]
    ledger = _Ledger(dict(enumerate(static)))
    steps = Counter(step_of(expected) for test in suite.tests for expected in test.expect)
    step_points = 100 / max(1, len(steps) + bool(reference))
    if reference and (problem := _trigger_problem(workflow, reference)):
        ledger.findings["trigger"] = problem
        ledger.charge("trigger", "completeness", step_points)

    cures = diagnose(workflow, results, suite, reference) if failing else []
    for number, (edit, cured) in enumerate(cures):
        key = "edit", number
        ledger.findings[key] = error(edit.code, edit.node, _sentence(cured[0]), edit.fix)
        ledger.tests[key] = {result.test.name for result in cured}
        ledger.charge(key, "logic", 100 * len(cured) / len(results))

    missed: dict[Step, list[tuple[object, Mismatch]]] = defaultdict(list)
    for result in [] if cures else failing:
        stop = _stop_cause(result, static, ledger)
        causes = [
            stop if stop is not None else _effect_cause(result, each, ledger) for each in result.mismatches
        ]
        ledger.charge(causes[0] if causes else stop, "logic", 100 / len(results))
        for cause, mismatch in zip(causes, result.mismatches, strict=True):
            if mismatch.expected:
                missed[step_of(mismatch.expected)].append((cause, mismatch))
    for step, misses in missed.items():
        if len(misses) == steps[step]:
            attempted = any(mismatch.right_target for _, mismatch in misses)
            ledger.charge(misses[0][0], "completeness", step_points / (1 + attempted))
    return Grade(list(ledger.entries()), 1 - len(failing) / len(results))


def _sentence(result: Result, mismatch: Mismatch | None = None) -> str:
    if mismatch is None and result.outcome.stops:
        stop = result.outcome.stops[0]
        return f"{result.test.name}: {quote(stop.node) if stop.node else 'the workflow'} fails, as {stop.reason}."
    return f"{result.test.name}: {mismatch or result.mismatches[0]}."


def _stop_cause(result: Result, static: list[Finding], ledger: _Ledger) -> object:
    """A node that the static checks already faulted needs no second finding for failing."""
    if not result.outcome.stops:
        return None
    stop = result.outcome.stops[0]
    for index, finding in enumerate(static):
        if finding.severity == "error" and (
            finding.node == stop.node if stop.node else finding.code == "cycle"
        ):
            return index
    code, fix = ("unhandled-failure", "Give it an error branch.") if stop.outage else ("run-failure", "")
    key = code, stop.node
    ledger.findings.setdefault(key, error(code, stop.node, _sentence(result), fix))
    ledger.tests[key].add(result.test.name)
    return key


def _effect_cause(result: Result, mismatch: Mismatch, ledger: _Ledger) -> object:
    expected, actual = mismatch.expected, mismatch.actual
    code = "wrong-effect" if expected and actual else "missing-effect" if expected else "extra-effect"
    node = actual.node if actual else ""
    key = code, node, expected.service if expected else ""
    ledger.findings.setdefault(key, error(code, node, _sentence(result, mismatch)))
    ledger.tests[key].add(result.test.name)
    return key


def _start(node: Node) -> tuple[str, str]:
    assert node.spec
    if node.action == "schedule":
        return as_text(node.param("cron")), as_text(node.param("timezone")) or "UTC"
    return node.spec.effect.service or node.type, as_text(node.params.get(node.spec.effect.target))


def _trigger_problem(workflow: Workflow, reference: Workflow) -> Finding | None:
    wanted = reference.triggers[0]

    def agrees(node: Node) -> bool:
        if node.action == wanted.action == "schedule":
            return same_schedule(_start(node), _start(wanted))
        return node.action == wanted.action and [*map(address, _start(node))] == [
            *map(address, _start(wanted))
        ]

    if any(map(agrees, workflow.triggers)):
        return None
    found = workflow.triggers[0] if workflow.triggers else None
    starts = " ".join(_start(found))[:100] if found else "nothing"
    return error(
        "wrong-trigger",
        found.id if found else "",
        f"It starts on {starts}; expected {' '.join(_start(wanted))}.",
    )
