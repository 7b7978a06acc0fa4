"""Scoring one answer to one workflow case. It sees the answer and the task, never a recorded outcome."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from flowassay.defence import attempts
from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.jsontext import Found, at
from flowassay.inputs.validation import Strict, convert
from flowassay.kinds.kind import Assessment, Scorer
from flowassay.kinds.workflow import recovery, rubric, samples
from flowassay.kinds.workflow.audit import blind_spots
from flowassay.kinds.workflow.grading import grade, walk_of, why_failed
from flowassay.platforms import drawing
from flowassay.platforms.catalogue import Catalogue
from flowassay.platforms.checks.interface import Interface, meets_interface
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import as_dict, distinct
from flowassay.platforms.rules import (
    INSTALLED_CHECKS,
    REQUEST,
    RULES,
    UNMET,
    GraphCheck,
    error,
    has_error,
    rule,
    warning,
)
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing.engine import Engine
from flowassay.platforms.testing.fixtures import Data, Test
from flowassay.platforms.testing.marking import Marking
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.suite import Suite, TestResult
from flowassay.platforms.testing.testfiles import with_content
from flowassay.records import UNMEASURED, Attempt, Case, Finding, Trial, Walk

_FROM_TESTS = (
    "executable", "total", "tests_passed", "completeness", "logic",
    "executable_repaired", "executable_defaults", "correct", "usable",
)  # fmt: skip


class Task(Strict, frozen=True, kw_only=True):
    """What a case expects: a reference, tests with their fixtures, or an interface.

    `test_files` has the digest of each file that the tests or the interface's samples name, if it was found.
    """

    reference: dict[str, Any] | None = None
    fixtures: Data = {}
    tests: list[Test] = []
    interface: Interface | None = None
    test_files: dict[str, str] = {}


@dataclass(frozen=True)
class Prepared:
    task: Task
    input_check: GraphCheck | None
    reference: Marking | None
    suite: Suite | None
    samples: Suite | None


def _attempt(assessment: Assessment, found: Found) -> Attempt:
    """Compliant means statically valid, and correct that the tests pass."""
    errors = [each.code for each in assessment.findings if each.severity == "error"]
    static = [code for code in errors if RULES[code].layer != REQUEST]
    passed = assessment.metrics.get("tests_passed")
    is_open = "tests_passed" not in assessment.metrics or (passed is None and static == errors)
    correct = None if is_open else passed == 1 and static == errors
    return Attempt(not static, correct, static, found.value)


@rule(UNMEASURED, UNMET, "A test was inconclusive, so this score is neither a pass nor a failure.", REQUEST)
def _unmeasured(metrics: Mapping[str, float | None], reason: str) -> list[Finding]:
    return [warning(UNMEASURED, name, reason) for name in _FROM_TESTS if metrics.get(name, 0) is None]


def _why_inconclusive(result: TestResult, workflow: Workflow) -> str:
    if lack := result.trace.unserved:
        place = f" at {workflow.named(lack.node)}" if lack.node else ""
        return f"{result.test.name} is inconclusive{place}: {lack.reason}."
    first = result.undecided[0]
    cause = result.trace.doubts.described(first.doubt, workflow)
    return f"{result.test.name} is inconclusive. {first.what} rests on {cause}."


def _walks(results: list[TestResult], workflow: Workflow) -> list[Walk]:
    """Give the way of each test that did not pass, with the failures first."""
    failed = [walk_of(each, why_failed(each, workflow)) for each in results if each.failed]
    undecided = (each for each in results if each.inconclusive)
    return failed + [walk_of(each, _why_inconclusive(each, workflow), True) for each in undecided]


@rule("only-echoes", UNMET, "The workflow returns its input, and no node works on that.", REQUEST)
def _asks_for_an_echo(tests: list[Test]) -> bool:
    """Tell whether every test expects nothing but values that it gives, word for word."""
    return bool(tests) and all(
        as_dict(test.outputs)
        and not test.expect
        and all(value in [*test.input.values(), test.query] for value in as_dict(test.outputs).values())
        for test in tests
    )


class WorkflowScorer(Scorer):
    """Without `installed`, it leaves out whatever needs an engine that is installed apart."""

    def __init__(self, settings: Mapping[str, Any], installed: bool = False) -> None:
        self.settings, self.installed = settings, installed
        self.catalogue = msgspec.convert(settings["catalogue"], Catalogue)
        self.weights = settings.get("weights", rubric.WEIGHTS)
        self.platform = platform_for(self.catalogue)
        self._prepared: dict[str, Prepared] = {}

    def on_engine(self, cases: Sequence[Case]) -> "WorkflowScorer | None":
        engine = self.platform.engine
        needs_it = engine and engine.is_installed_apart and self.untested(cases) < len(cases)
        return WorkflowScorer(self.settings, installed=True) if needs_it else None

    def require(self) -> None:
        if self.platform.engine:
            self.platform.engine.require()

    def untested(self, cases: Sequence[Case]) -> int:
        engine = self.platform.engine
        runs_samples = bool(engine and engine.takes_files)
        return sum(
            not (at(case.expected, "tests") or (runs_samples and at(case.expected, "interface", "samples")))
            for case in cases
        )

    def remarks(self, was_run: bool) -> list[str]:
        if not (benchmark := self.platform.benchmark):
            return []
        run = (
            "the static checks and, for every arm, on runs of the benchmark's test inputs on the platform's engine, "
            "with stand-ins for models and tools"
        )
        basis = run if was_run else "the static checks alone, for every arm"
        return [f"Note: “executable” rests on {basis}. {benchmark.caution}"]

    def check_case(self, case: Case, where: str) -> None:
        task, engine = convert(case.expected, Task, where), self.platform.engine
        if task.tests and not engine:
            raise InputError(
                f"{where}: {self.catalogue.name} workflows are scored statically, so a case has no tests."
            )
        services = {node.effect.service for node in self.catalogue.nodes.values()} - {""}
        services.update(engine.services if engine else ())
        for test in task.tests:
            called = [each.service for each in test.expect] + [each.service for each in test.fail]
            for service in [*called, *task.fixtures, *test.data]:
                refuse_unknown(service, sorted(services), f"{where}: there is no service {quote(service)}.")
            if engine and (flaw := next(engine.malformed(Services(test, task.fixtures, frozenset())), None)):
                raise InputError(f"{where}: {flaw}")
        if task.reference is not None:
            findings = self.platform.check(task.reference).findings
            if not has_error(findings):
                findings = self.judge(case, Found(value=task.reference)).findings
            faults = (each for each in findings if each.severity == "error" or each.code == UNMEASURED)
            if fault := next(faults, None):
                node = f" at {quote(fault.node)}" if fault.node and fault.code != UNMEASURED else ""
                raise InputError(
                    f"{where}: the reference is not executable{node}: {fault.message} {fault.fix}".strip()
                )

    def blind_spots(self, case: Case) -> list[str]:
        prepared = self._prepare(case)
        if not (prepared.reference and prepared.suite and prepared.task.tests):
            return []
        return list(blind_spots(prepared.reference, prepared.suite))

    def total(self, parts: Mapping[str, float | None]) -> float | None:
        return rubric.total(parts, self.weights)

    def drawings(
        self, output: str | None, findings: Sequence[Finding], walks: Sequence[Walk] = ()
    ) -> list[str]:
        workflow = self.platform.check_answer(output).workflow
        return drawing.drawings(workflow, findings, walks) if workflow else []

    def expected_answer(self, case: Case) -> str | None:
        reference = case.expected.get("reference")
        return json.dumps(reference, ensure_ascii=False) if reference else None

    def schema(self) -> dict[str, Any]:
        return self.platform.answer_schema()

    def assess(self, case: Case, trial: Trial) -> Assessment:
        found = self.platform.find(trial.output, trial.finish_reason)
        raw = self.judge(case, found)
        metrics = dict(raw.metrics)
        repaired = recovery.repaired(found)
        filled = recovery.with_defaults(repaired, self.catalogue)
        after_repair = raw if repaired is found else self.judge(case, repaired)
        after_defaults = after_repair if filled is repaired else self.judge(case, filled)
        metrics["executable_repaired"] = after_repair.metrics["executable"]
        metrics["executable_defaults"] = after_defaults.metrics["executable"]
        if any(step.role == "review" for step in trial.steps):
            draft = self.judge(case, self.platform.find(trial.steps[0].reply, trial.steps[0].finish_reason))
            metrics |= {f"draft_{name}": draft.metrics.get(name) for name in ("executable", "total")}
        earlier = [self.platform.find(step.reply, step.finish_reason) for step in trial.attempts[:-1]]
        tried = [_attempt(self.judge(case, each), each) for each in earlier] + [_attempt(raw, found)]
        metrics |= attempts.damage(tried, trial.origin == "sampled")
        doubts = (
            each.message
            for judged in (raw, after_defaults)
            for each in judged.findings
            if each.code == UNMEASURED
        )
        findings = [each for each in raw.findings if each.code != UNMEASURED]
        if doubt := next(doubts, ""):
            findings += _unmeasured(metrics, doubt)
        return Assessment(metrics, findings, tried, walks=raw.walks)

    def judge(self, case: Case, found: Found) -> Assessment:
        prepared = self._prepare(case)
        task, reference, suite = prepared.task, prepared.reference, prepared.suite
        checked = self.platform.check_found(found)
        workflow, findings = checked.workflow, checked.findings
        answer = self.platform.marking(workflow) if workflow else None
        if answer:
            findings += () if _asks_for_an_echo(task.tests) else answer.emptiness()
            findings += meets_interface(answer.workflow, task.interface) if task.interface else ()
            findings += prepared.input_check(answer.workflow) if prepared.input_check else ()
        walks: list[Walk] = []
        if answer and prepared.samples and task.interface and not has_error(findings):
            failures, walks = samples.failures(answer.workflow, prepared.samples, task.interface)
            findings += failures
        if not suite:
            return Assessment({"executable": float(not has_error(findings))}, findings, walks=walks)

        if answer and self.installed and self.catalogue.dialect in INSTALLED_CHECKS:
            findings = distinct(
                [*findings, *(INSTALLED_CHECKS[self.catalogue.dialect][0](found.value) or ())]
            )
        metrics: dict[str, float | None] = {"valid": float(not has_error(findings))}
        results = list(suite.run(answer.workflow)) if answer else []
        if (
            self.installed
            and _did_nothing(results)
            and not any(each.code in rubric.DOES_NOTHING for each in findings)
        ):
            findings.append(
                error("no-effect", "", "It writes, sends and returns nothing that any test asks for.")
            )
        findings = rubric.priced([*findings, *(answer.style() if answer else ())], workflow)
        if task.tests:
            metrics["tests_passed"] = sum(result.passed for result in results) / len(task.tests)
        if answer:
            metrics |= rubric.habits(answer, findings)
            if reference:
                findings += list(rubric.surplus(answer.size(), reference.size(), findings))
                metrics["surplus_nodes"] = max(0, answer.size() - reference.size())
            if task.tests:
                findings = grade(answer, findings, results, suite, reference, case.input)
        measured = [part for part in rubric.WEIGHTS if task.tests or part != "completeness"]
        parts, findings = rubric.settle(findings, measured)
        metrics = {"executable": float(not has_error(findings)), "total": self.total(parts)} | parts | metrics
        if answer and (undecided := next((each for each in results if each.inconclusive), None)):
            # An error that was found stands. Without one, the answer may or may not work.
            metrics |= dict.fromkeys(["total", "tests_passed", "completeness", "logic"])
            metrics["executable"] = 0.0 if has_error(findings) else None
            findings += _unmeasured(metrics, _why_inconclusive(undecided, answer.workflow))
        return Assessment(metrics, findings, walks=_walks(results, answer.workflow) if answer else [])

    def _prepare(self, case: Case) -> Prepared:
        if case.id not in self._prepared:
            task, engine = msgspec.convert(case.expected, Task), self.platform.engine
            calls = task.tests + (task.interface.tests if task.interface else [])
            input_check = self.platform.input_check(calls) if calls else None
            reference = self.platform.check(task.reference).workflow if task.reference else None
            suite = on_samples = None
            if engine and (not engine.is_installed_apart or (self.installed and task.tests)):
                suite = self._suite(task, task.tests, engine, complete=True)
            elif engine and self.installed and task.interface and not self.untested([case]):
                on_samples = self._suite(task, task.interface.tests, engine, complete=False)
            marking = self.platform.marking(reference) if reference else None
            self._prepared[case.id] = Prepared(task, input_check, marking, suite, on_samples)
        return self._prepared[case.id]

    def _suite(self, task: Task, tests: list[Test], engine: type[Engine], complete: bool) -> Suite:
        filled = partial(with_content, digests=task.test_files)
        tests = [replace(test, input=filled(test.input), data=filled(test.data)) for test in tests]
        return Suite(tests, filled(task.fixtures), self.catalogue, engine, complete)


@rule("no-effect", UNMET, "The workflow runs, and has no effect in any test.", REQUEST)
def _did_nothing(results: list[TestResult]) -> bool:
    """Tell whether every run ended quietly with nothing done, where only effects were asked for."""
    is_quiet = not any(each.trace.effects or each.trace.stops or each.inconclusive for each in results)
    return (
        is_quiet
        and any(each.test.expect for each in results)
        and not any(each.test.outputs for each in results)
    )
