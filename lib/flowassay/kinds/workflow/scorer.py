"""Scoring one answer to one workflow case. It sees the answer and the task, never a recorded outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from flowassay.defence import attempts
from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.jsontext import Found
from flowassay.inputs.validation import Strict, convert
from flowassay.kinds.kind import Assessment, Scorer
from flowassay.kinds.workflow import recovery, rubric
from flowassay.kinds.workflow.audit import blind_spots
from flowassay.kinds.workflow.grading import grade
from flowassay.platforms import drawing
from flowassay.platforms.catalogue import Catalogue
from flowassay.platforms.checks.interface import Interface, meets_interface
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import REQUEST, RULES, has_error
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing.fixtures import Data, Test
from flowassay.platforms.testing.suite import Suite
from flowassay.records import Attempt, Case, Finding, Trial


class Task(Strict, frozen=True, kw_only=True):
    """What a case expects: a reference, tests with their fixtures, or an interface."""

    reference: dict[str, Any] | None = None
    fixtures: Data = {}
    tests: list[Test] = []
    interface: Interface | None = None


@dataclass(frozen=True)
class Prepared:
    task: Task
    reference: Workflow | None
    suite: Suite | None


def _attempt(assessment: Assessment, found: Found) -> Attempt:
    """Compliant means statically valid, and correct that the tests pass."""
    errors = [each.code for each in assessment.findings if each.severity == "error"]
    static = [code for code in errors if RULES[code].layer != REQUEST]
    passed = assessment.metrics.get("tests_passed")
    correct = None if passed is None else passed == 1 and static == errors
    return Attempt(not static, correct, static, found.value)


class WorkflowScorer(Scorer):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.catalogue = msgspec.convert(settings["catalogue"], Catalogue)
        self.weights = settings.get("weights", rubric.WEIGHTS)
        self.platform = platform_for(self.catalogue)
        self._prepared: dict[str, Prepared] = {}

    def check_case(self, case: Case, where: str) -> None:
        task = convert(case.expected, Task, where)
        if task.tests and (not self.platform.engine or self.platform.engine.is_installed_apart):
            raise InputError(
                f"{where}: {self.catalogue.name} workflows are scored statically, so a case has no tests."
            )
        services = sorted({node.effect.service for node in self.catalogue.nodes.values()} - {""})
        for test in task.tests:
            called = [each.service for each in test.expect] + [each.service for each in test.fail]
            for service in [*called, *task.fixtures, *test.data]:
                refuse_unknown(service, services, f"{where}: there is no service {quote(service)}.")
        if task.reference is not None:
            findings = self.platform.check(task.reference).findings
            if not has_error(findings):
                findings = self.judge(case, Found(value=task.reference)).findings
            if fault := next((each for each in findings if each.severity == "error"), None):
                node = f" at {quote(fault.node)}" if fault.node else ""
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

    def draw(self, output: str | None, findings: Sequence[Finding]) -> str | None:
        workflow = self.platform.check_answer(output).workflow
        return drawing.draw(workflow, findings) if workflow else None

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
        return Assessment(metrics | attempts.damage(tried, trial.origin == "sampled"), raw.findings, tried)

    def judge(self, case: Case, found: Found) -> Assessment:
        prepared = self._prepare(case)
        task, reference = prepared.task, prepared.reference
        checked = self.platform.check_found(found)
        workflow, findings = checked.workflow, checked.findings
        if workflow and task.interface:
            findings += meets_interface(workflow, task.interface)
        if not prepared.suite:
            return Assessment({"executable": float(not has_error(findings))}, findings)

        metrics: dict[str, float | None] = {"valid": float(not has_error(findings))}
        findings = rubric.priced(findings, workflow)
        if task.tests:
            metrics["tests_passed"] = 0.0
        if workflow:
            metrics |= rubric.habits(workflow, findings)
            if reference:
                findings += list(rubric.surplus(workflow, reference, findings))
                metrics["surplus_nodes"] = max(0, rubric.size(workflow) - rubric.size(reference))
            if task.tests:
                findings, passed = grade(workflow, findings, prepared.suite, reference, case.input)
                metrics["tests_passed"] = passed
        measured = [part for part in rubric.WEIGHTS if task.tests or part != "completeness"]
        parts, findings = rubric.settle(findings, measured)
        executable = float(not has_error(findings))
        return Assessment({"executable": executable, "total": self.total(parts)} | parts | metrics, findings)

    def _prepare(self, case: Case) -> Prepared:
        if case.id not in self._prepared:
            task = msgspec.convert(case.expected, Task)
            reference = self.platform.check(task.reference).workflow if task.reference else None
            engine = self.platform.engine
            built_in = engine if engine and not engine.is_installed_apart else None
            suite = Suite(task.tests, task.fixtures, self.catalogue, built_in) if built_in else None
            self._prepared[case.id] = Prepared(task, reference, suite)
        return self._prepared[case.id]
