"""Why tests fail: a search for the few small edits that would make all of them pass."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.catalogue import TRIGGERS
from flowassay.platforms.graph import ABSENT, Edge, Node, Reference, Workflow, type_of_value
from flowassay.platforms.rules import CONDITIONS, REQUEST, WIRING, rule
from flowassay.platforms.testing.marking import Marking
from flowassay.platforms.testing.suite import Suite, TestResult

MAX_EDITS = 3
MAX_TRIES = 600
MAX_SLOW_TRIES = 24
MAX_NODES = 40


@dataclass(frozen=True)
class Edit:
    code: str
    node: str
    fix: str
    workflow: Workflow


Cures = list[tuple[Edit, list[TestResult]]]


def diagnose(answer: Marking, results: list[TestResult], suite: Suite, reference: Workflow | None) -> Cures:
    """Find edits, each with the failing results that it cures. Empty unless the edits cure every test."""
    workflow, is_slow = answer.workflow, suite.engine.is_installed_apart
    if len(workflow.nodes) > MAX_NODES or (workflow.order is None and not is_slow):
        return []
    # An edit that steers round a node that fails, or one that cannot be served, cures nothing.
    if is_slow and any(result.inconclusive or result.trace.stops for result in results):
        return []
    known = [
        (condition.operator, condition.right)
        for node in (reference.nodes.values() if reference else ())
        for condition in node.conditions
        if condition.right is not ABSENT and not isinstance(condition.right, Reference)
    ]
    tries = iter(range(MAX_SLOW_TRIES if is_slow else MAX_TRIES))

    def candidates(workflow: Workflow, failed: TestResult) -> Iterator[Edit]:
        if not is_slow:
            return edits(workflow, failed, known)
        return (
            Edit("wrong-condition", each.node, f"The tests pass if it {each.change}.", each.workflow)
            for each in type(answer)(workflow).near_misses()
            if each.node in failed.trace.ran
        )

    def search(workflow: Workflow, results: list[TestResult], depth: int) -> Cures:
        failing = [result for result in results if not result.passed]
        partial = []
        for edit, _ in zip(candidates(workflow, failing[0]), tries, strict=False):
            if next(suite.run(edit.workflow, [failing[0].test])).passed:
                after = list(suite.run(edit.workflow))
                cured = [
                    old for old, new in zip(results, after, strict=True) if new.passed and not old.passed
                ]
                left = sum(not result.passed for result in after)
                if not left:
                    return [(edit, cured)]
                if left == len(failing) - len(cured) and depth > 1:
                    partial.append((left, edit, cured, after))
        for _, edit, cured, after in islice(sorted(partial, key=lambda each: each[0]), 2):
            if rest := search(edit.workflow, after, depth - 1):
                return [(edit, cured), *rest]
        return []

    return search(workflow, results, MAX_EDITS)


@rule("missing-edge", WIRING, "The tests fail for lack of one edge.", REQUEST)
def edits(workflow: Workflow, failed: TestResult, known: list[tuple[str, Any]]) -> Iterator[Edit]:
    ran = dict.fromkeys([name for name, _ in failed.trace.taken] + [stop.node for stop in failed.trace.stops])
    for node in (workflow.nodes[name] for name in ran if name):
        if node.action == "condition":
            yield from condition_edits(workflow, node, known)
        if node.action in ("condition", "approve"):
            yield swapped(workflow, node)
    for source, port in failed.trace.taken:
        for target in workflow.nodes.values():
            closes_cycle = target.id == source or target.id in workflow.upstream[source]
            ends = "end" in (workflow.nodes[source].action, target.action)
            if not (closes_cycle or ends or target.action in TRIGGERS):
                branch = f" ({port})" if port else ""
                fix = f"Add an edge from {quote(source)}{branch} to {quote(target.id)}."
                edges = [*workflow.edges, Edge(source, port, target.id)]
                yield Edit("missing-edge", source, fix, replace(workflow, edges=edges))


@rule("wrong-condition", CONDITIONS, "A condition sends a test input the wrong way.", REQUEST)
def swapped(workflow: Workflow, node: Node) -> Edit:
    other = dict(zip(node.ports, reversed(node.ports), strict=True))
    edges = [
        Edge(edge.source, other.get(edge.port, edge.port), edge.target) if edge.source == node.id else edge
        for edge in workflow.edges
    ]
    return Edit("wrong-condition", node.id, "Swap its two branches.", replace(workflow, edges=edges))


def condition_edits(workflow: Workflow, node: Node, known: list[tuple[str, Any]]) -> Iterator[Edit]:
    rules = node.param("rules")
    if not (node.spec and isinstance(rules, list) and all(isinstance(test, dict) for test in rules)):
        return

    def edited(role: str, value: Any, fix: str) -> Edit:
        return Edit("wrong-condition", node.id, fix, workflow.with_param(node, role, value))

    operators = workflow.catalogue.operators
    for index, test in enumerate(rules[:10]):
        current, right = operators.get(str(test.get("op"))), test.get("right")
        names = sorted(operators, key=lambda name: not current or operators[name].types != current.types)
        options = [("op", name) for name in names if operators[name].unary or "right" in test]
        options += [("right", value) for _, value in known if type_of_value(value) == type_of_value(right)]
        changes = [(key, {**test, key: value}) for key, value in options if value != test.get(key)]
        # Several edits may pass the tests. The one that the reference agrees with is the likeliest fix.
        changes.sort(key=lambda change: (change[1].get("op"), change[1].get("right")) not in known)
        for key, changed in changes:
            fix = f"Use {quote(changed[key])} in place of {quote(test.get(key))}."
            yield edited("rules", [*rules[:index], changed, *rules[index + 1 :]], fix)
    if len(rules) > 1 and node.spec.effect.param("match") in node.spec.params:
        match = "all" if node.param("match") in ("any", "or") else "any"
        yield edited("match", match, f"Require {match} of its rules.")
