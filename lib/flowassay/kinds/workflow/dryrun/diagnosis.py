"""Why tests fail: a search for the few small edits that would make all of them pass."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from flowassay.errors import quote
from flowassay.kinds.workflow.dryrun.suite import Result, Suite
from flowassay.platforms.catalogue import TRIGGERS
from flowassay.platforms.graph import ABSENT, Edge, Node, Reference, Workflow, type_of_value

MAX_EDITS = 3
MAX_TRIES = 600
MAX_NODES = 40


@dataclass(frozen=True)
class Edit:
    code: str
    node: str
    fix: str
    workflow: Workflow


def diagnose(
    workflow: Workflow, results: list[Result], suite: Suite, reference: Workflow | None
) -> list[tuple[Edit, list[Result]]]:
    """Each edit with the failing results that it cures. Empty unless the edits cure every test."""
    if workflow.order is None or len(workflow.nodes) > MAX_NODES:
        return []
    known = [
        (comparison.operator, comparison.right)
        for node in (reference.nodes.values() if reference else ())
        for comparison in node.comparisons
        if comparison.right is not ABSENT and not isinstance(comparison.right, Reference)
    ]
    tries = iter(range(MAX_TRIES))

    def search(workflow: Workflow, results: list[Result], depth: int) -> list[tuple[Edit, list[Result]]]:
        failing = [result for result in results if not result.passed]
        partial = []
        for edit, _ in zip(edits(workflow, failing[0], known), tries, strict=False):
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


def edits(workflow: Workflow, failed: Result, known: list[tuple[str, Any]]) -> Iterator[Edit]:
    ran = dict.fromkeys(
        [name for name, _ in failed.outcome.taken] + [stop.node for stop in failed.outcome.stops]
    )
    for node in (workflow.nodes[name] for name in ran if name):
        if node.action == "condition":
            yield from condition_edits(workflow, node, known)
        if node.action in ("condition", "approve"):
            yield swapped(workflow, node)
    for source, port in failed.outcome.taken:
        for target in workflow.nodes.values():
            closes_cycle = target.id == source or target.id in workflow.upstream[source]
            if (
                target.action not in (*TRIGGERS, "end")
                and workflow.nodes[source].action != "end"
                and not closes_cycle
            ):
                branch = f" ({port})" if port else ""
                fix = f"Add an edge from {quote(source)}{branch} to {quote(target.id)}."
                edges = [*workflow.edges, Edge(source, port, target.id)]
                yield Edit("missing-edge", source, fix, replace(workflow, edges=edges))


def swapped(workflow: Workflow, node: Node) -> Edit:
    other = dict(zip(node.ports, reversed(node.ports), strict=True))
    edges = [
        Edge(edge.source, other.get(edge.port, edge.port), edge.target) if edge.source == node.id else edge
        for edge in workflow.edges
    ]
    return Edit("wrong-condition", node.id, "Swap its two branches.", replace(workflow, edges=edges))


def condition_edits(workflow: Workflow, node: Node, known: list[tuple[str, Any]]) -> Iterator[Edit]:
    rules = node.param("rules")
    if not (node.spec and isinstance(rules, list) and all(isinstance(rule, dict) for rule in rules)):
        return
    effect = node.spec.effect

    def edited(role: str, value: Any, fix: str) -> Edit:
        changed = replace(node, params={**node.params, effect.param(role): value})
        return Edit(
            "wrong-condition", node.id, fix, replace(workflow, nodes={**workflow.nodes, node.id: changed})
        )

    operators = workflow.catalogue.operators
    for index, rule in enumerate(rules[:10]):
        current, right = operators.get(str(rule.get("op"))), rule.get("right")
        names = sorted(operators, key=lambda name: not current or operators[name].types != current.types)
        options = [("op", name) for name in names if operators[name].unary or "right" in rule]
        options += [("right", value) for _, value in known if type_of_value(value) == type_of_value(right)]
        changes = [(key, {**rule, key: value}) for key, value in options if value != rule.get(key)]
        # Several edits may pass the tests. The one that the reference agrees with is the likeliest fix.
        changes.sort(key=lambda change: (change[1].get("op"), change[1].get("right")) not in known)
        for key, changed in changes:
            fix = f"Use {quote(changed[key])} in place of {quote(rule.get(key))}."
            yield edited("rules", [*rules[:index], changed, *rules[index + 1 :]], fix)
    if len(rules) > 1 and effect.param("match") in node.spec.params:
        match = "all" if node.param("match") in ("any", "or") else "any"
        yield edited("match", match, f"Require {match} of its rules.")
