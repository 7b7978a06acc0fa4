"""How rules and checks are declared. Each rule stands in the file of the check that reports it.

To add one, write a generator in any file of checks, and mark it with `@rule` and `@check`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from flowassay.inputs.jsontext import JSON_PROBLEMS
from flowassay.platforms.graph import Workflow
from flowassay.records import Finding, Rule

FAULTS = {
    "Broken structure": "no JSON, cut off, the wrong shape, or a required parameter missing",
    "Invented": "node types, parameters or enum values that the platform does not have",
    "Broken wiring": "nodes that never run, edges to nothing, cycles, or references that lead nowhere",
    "Wrong conditions": "an operator or value of the wrong type, or a case sent the wrong way",
    "Unmet request": "a valid workflow that does not do what was asked",
    "Over-design": "duplicate nodes, results that nothing uses, or many more nodes than needed",
    "Hard to read": "names that say nothing, or records passed on without naming their fields",
}
STRUCTURE, INVENTED, WIRING, CONDITIONS, UNMET, OVER_DESIGN, STYLE = FAULTS

LAYERS = ("schema", "references and graph", "parameter enums", "request")
SCHEMA, GRAPH, ENUMS, REQUEST = LAYERS

Findings = Iterator[Finding]
GraphCheck = Callable[[Workflow], Findings]
InstalledCheck = Callable[[Any], list[Finding] | None]
F = TypeVar("F")

RULES = {code: Rule(STRUCTURE, SCHEMA, about, adjusts) for code, (about, adjusts) in JSON_PROBLEMS.items()}
_CHECKS: dict[str, list[GraphCheck]] = defaultdict(list)
INSTALLED_CHECKS: dict[str, tuple[InstalledCheck, str]] = {}


def rule(code: str, fault: str, about: str, layer: str = GRAPH, adjusts: bool = False) -> Callable[[F], F]:
    """Declare a rule, above the function that reports it. `about` is its line in docs/rules.md."""
    RULES[code] = Rule(fault, layer, about, adjusts)
    return lambda function: function


def check(function: GraphCheck) -> GraphCheck:
    """Mark a function to be run by every platform that lists its module."""
    _CHECKS[function.__module__].append(function)
    return function


def installed_check(dialect: str, left_out: str) -> Callable[[InstalledCheck], InstalledCheck]:
    """Mark a check of files that needs something installed. Without it the check gives None, and `left_out` is said."""

    def register(function: InstalledCheck) -> InstalledCheck:
        INSTALLED_CHECKS[dialect] = function, left_out
        return function

    return register


def checks_in(*modules: ModuleType) -> list[GraphCheck]:
    """List the checks of these modules, in the order in which they are written."""
    return [function for module in modules for function in _CHECKS[module.__name__]]


def error_if(harmful: bool, code: str, node: str, message: str, fix: str = "") -> Finding:
    """Make an error if the fault is sure to do harm, and otherwise a warning."""
    return Finding(code, "error" if harmful else "warning", message[:600], node[:200], fix[:600])


error, warning = partial(error_if, True), partial(error_if, False)


def has_error(findings: list[Finding]) -> bool:
    return any(each.severity == "error" for each in findings)
