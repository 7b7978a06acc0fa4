"""From a model's answer to a graph and its static findings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.inputs.jsontext import Found, find_json
from flowassay.platforms.catalogue import Catalogue
from flowassay.platforms.checks import (
    conditions,
    dify_flow,
    dify_variables,
    economy,
    n8n_flow,
    n8n_reads,
    references,
    scripts,
    structure,
    style,
    wiring,
)
from flowassay.platforms.dialects import chat2workflow, dify, n8n, reference
from flowassay.platforms.dialects.shapes import Reading, Shapes
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import error, warning
from flowassay.platforms.schema import Schema, workflow_schema
from flowassay.records import Finding

Check = Callable[[Workflow], Iterable[Finding]]

_ON_DIFY: tuple[Check, ...] = (
    dify_flow.starts_and_ends,
    dify_flow.every_node_runs,
    dify_flow.no_dead_ends,
    wiring.legal_edges,
    wiring.no_cycles,
    wiring.wired_branches,
    references.references_resolve,
    conditions.conditions_fit_types,
    dify_variables.aggregators_choose,
    dify_variables.assignments_fit,
    scripts.scripts_fit,
    economy.no_idle_nodes,
)
DIALECTS: dict[str, tuple[Any, tuple[Check, ...]]] = {
    "reference": (
        reference,
        (
            structure.one_trigger,
            structure.has_result,
            structure.valid_schedules,
            wiring.every_node_runs,
            wiring.legal_edges,
            wiring.no_cycles,
            wiring.wired_branches,
            references.references_resolve,
            conditions.conditions_fit_types,
            economy.no_idle_nodes,
            style.readable,
        ),
    ),
    "chat2workflow": (chat2workflow, _ON_DIFY),
    "dify": (dify, _ON_DIFY),
    "n8n": (
        n8n,
        (
            n8n_flow.every_node_runs,
            n8n_flow.inputs_are_wired,
            n8n_flow.outputs_are_wired,
            n8n_flow.loops_close,
            n8n_flow.webhooks_respond,
            n8n_reads.references_resolve,
            n8n_reads.conditions_fit_types,
        ),
    ),
}
# These stop a platform from loading the workflow, even on a node that never runs.
_FATAL_ANYWHERE = {"wrong-shape", "duplicate-id", "dangling-edge", "cycle", "orphan-node", "unreachable-node"}


def answer_schema(catalogue: Catalogue) -> Schema:
    """What constrained decoding is held to."""
    dialect = DIALECTS[catalogue.dialect][0]
    if dialect is reference:
        return workflow_schema(catalogue)
    return dify.DOCUMENT if dialect is dify else dialect.ENVELOPE


@dataclass(frozen=True)
class Checked:
    """`workflow` is None if the answer holds nothing that can be read as one."""

    workflow: Workflow | None
    findings: list[Finding]


class Checker:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.dialect, self.checks = DIALECTS[catalogue.dialect]
        self.shapes = Shapes(catalogue, self.dialect.ENVELOPE)

    def find(self, answer: str | None, finish_reason: str | None = None) -> Found:
        if self.dialect is dify and (found := dify.find_yaml(answer or "")):
            return found
        return find_json(answer, self.dialect.NODES_KEY, cut_off=finish_reason == "length")

    def check_found(self, found: Found) -> Checked:
        if found.problem:
            return Checked(None, [error(found.problem, "", found.detail)])
        checked = self.check(found.value)
        for key in dict.fromkeys(found.repeated_keys):
            checked.findings.append(
                warning("repeated-key", "", f"The key {quote(key)} appears twice in one object.")
            )
        return checked

    def check_answer(self, answer: str | None, finish_reason: str | None = None) -> Checked:
        return self.check_found(self.find(answer, finish_reason))

    def check(self, data: Any) -> Checked:
        reading = Reading(self.shapes)
        workflow = self.dialect.read(data, reading)
        findings = reading.findings
        if workflow is not None:
            findings += [finding for check in self.checks for finding in check(workflow)]
            if self.dialect in (dify, n8n):
                findings = _softened_where_idle(findings, workflow)
        severity = self.catalogue.severity
        return Checked(
            workflow, [replace(f, severity=severity[f.code]) if f.code in severity else f for f in findings]
        )


def _softened_where_idle(findings: list[Finding], workflow: Workflow) -> list[Finding]:
    """A fault in a node that never runs harms no run."""
    running = n8n_flow.running(workflow) if workflow.catalogue.dialect == "n8n" else workflow.reachable
    idle = {
        name for name, node in workflow.nodes.items() if node.disabled or (running and name not in running)
    }
    return [
        replace(each, severity="warning") if each.node in idle and each.code not in _FATAL_ANYWHERE else each
        for each in findings
    ]
