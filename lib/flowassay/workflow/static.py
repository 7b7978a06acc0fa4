"""From a model's answer to a graph and its static findings."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.jsontext import Found, find_json
from flowassay.records import Finding
from flowassay.workflow.catalogue import Catalogue
from flowassay.workflow.checks import conditions, economy, references, structure, style, wiring
from flowassay.workflow.dialects import chat2workflow, reference
from flowassay.workflow.dialects.shapes import Reading, Shapes
from flowassay.workflow.graph import Workflow
from flowassay.workflow.rules import error, warning

DIALECTS: dict[str, Any] = {"reference": reference, "chat2workflow": chat2workflow}
CHECKS = (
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
)


@dataclass(frozen=True)
class Checked:
    """`workflow` is None if the answer holds nothing that can be read as one."""

    workflow: Workflow | None
    findings: list[Finding]


class Checker:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.dialect = DIALECTS[catalogue.dialect]
        self.shapes = Shapes(catalogue, self.dialect.ENVELOPE)

    def find(self, answer: str | None, finish_reason: str | None = None) -> Found:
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
            findings += [finding for check in CHECKS for finding in check(workflow)]
        severity = self.catalogue.severity
        return Checked(workflow, [replace(f, severity=severity.get(f.code, f.severity)) for f in findings])
