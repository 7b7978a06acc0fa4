"""The rubric. Each part starts at 100 and loses only the points written on findings."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from flowassay.platforms import rules
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import OVER_DESIGN, REQUEST, RULES, Findings, rule, warning
from flowassay.platforms.testing.marking import Marking
from flowassay.records import Finding

WEIGHTS: dict[str, float] = {
    "structure": 25,
    "completeness": 30,
    "logic": 25,
    "economy": 10,
    "readability": 10,
}

# Points for a static (error, warning), by class of fault.
_PRICES = {
    rules.STRUCTURE: ("structure", 20, 5),
    rules.INVENTED: ("structure", 20, 5),
    rules.WIRING: ("structure", 20, 5),
    rules.CONDITIONS: ("logic", 20, 10),
    rules.OVER_DESIGN: ("economy", 20, 20),
    rules.STYLE: ("readability", 20, 20),
}
DOES_NOTHING = ("no-result", "no-effect", "only-echoes")
_ALL_NAMES_VAGUE = 80
_SURPLUS_NODE = 10
_FREE_SURPLUS = 1
_UNTRACEABLE = {"malformed-reference", "unknown-variable", "not-upstream", "out-of-scope", "skipped-variable"}


def priced(findings: list[Finding], workflow: Workflow | None) -> list[Finding]:
    """Give static findings their points. An answer that is no workflow, or does nothing, loses all."""

    def lost(finding: Finding) -> dict[str, float]:
        if workflow is None or (finding.code in DOES_NOTHING and not finding.node):
            return dict.fromkeys(WEIGHTS, 100.0) if finding.severity == "error" else {}
        if finding.code == "vague-name":
            return {"readability": _ALL_NAMES_VAGUE / len(workflow.nodes)}
        if RULES[finding.code].fault not in _PRICES:
            return {}
        metric, for_error, for_warning = _PRICES[RULES[finding.code].fault]
        return {metric: for_error if finding.severity == "error" else for_warning}

    return [replace(finding, lost=lost(finding)) for finding in findings]


@rule("surplus-nodes", OVER_DESIGN, "There are clearly more nodes than the reference needs.", REQUEST)
def surplus(size: int, needed: int, findings: list[Finding]) -> Findings:
    already_charged = sum(RULES[finding.code].fault == OVER_DESIGN for finding in findings)
    excess = size - needed - already_charged - _FREE_SURPLUS
    if excess > 0:
        message = f"It has {size} nodes where {needed} are enough."
        yield replace(warning("surplus-nodes", "", message), lost={"economy": _SURPLUS_NODE * excess})


def settle(findings: list[Finding], measured: list[str]) -> tuple[dict[str, float | None], list[Finding]]:
    """Give each part's score, and the findings with their points scaled so that no part falls below zero."""
    charged: Counter[str] = Counter()
    for finding in findings:
        charged.update(finding.lost)
    scale = {part: min(1, 100 / charged[part]) for part in measured if charged[part]}
    settled = []
    for each in findings:
        lost = {part: points * scale[part] for part, points in each.lost.items() if part in scale}
        settled.append(replace(each, lost=lost))
    scores: dict[str, float | None] = dict.fromkeys(WEIGHTS)
    scores.update({part: round(max(0, 100 - charged[part]), 6) for part in measured})
    return scores, settled


def total(parts: Mapping[str, float | None], weights: Mapping[str, float]) -> float | None:
    """Work out the weighted mean of the parts that were measured."""
    measured = {part: value for part, value in parts.items() if value is not None and weights.get(part)}
    weight = sum(weights[part] for part in measured)
    points = sum(value * weights[part] for part, value in measured.items())
    return round(points / weight, 6) if weight else None


def habits(marking: Marking, findings: list[Finding]) -> dict[str, float | None]:
    """Tell whether the answer keeps each habit; None where it had no occasion to."""
    codes = {finding.code for finding in findings}
    refers = any(node.references for node in marking.nodes) or "malformed-reference" in codes
    occasions = {
        "explicit_mapping": (marking.writes_records(), {"implicit-mapping"}),
        "fallback_branches": (marking.decides(), {"unwired-branch"}),
        "traceable_references": (refers, _UNTRACEABLE),
        "meaningful_names": (True, {"vague-name"}),
    }
    return {
        habit: float(not codes & lapses) if arose else None for habit, (arose, lapses) in occasions.items()
    }
