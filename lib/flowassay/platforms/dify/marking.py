"""The rubric's questions, answered for Dify's nodes."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.reader import graph_in
from flowassay.platforms.graph import Edge, Node, Workflow
from flowassay.platforms.reading import as_list
from flowassay.platforms.reference.style import is_vague
from flowassay.platforms.rules import Findings, error, warning
from flowassay.platforms.testing.marking import Conditions, Marking, NearMiss

# These only mark where something starts or ends, so any name serves.
_MARKERS = ("start", "end", "answer", "iteration-start", "loop-start", "loop-end")
# The names that the editor gives, where they are not the type's own.
_DEFAULT_NAMES = (
    "template",
    "docextractor",
    "variableassigner",
    "代码执行",
    "条件分支",
    "模板转换",
    "问题分类器",
)
_NEAR_OPERATORS = [(">", "≥"), ("<", "≤"), ("=", "≠"), ("is", "is not"), ("contains", "not contains")]
_NEAR_OPERATORS += [("in", "not in"), ("empty", "not empty"), ("null", "not null")]
_CONDITIONS = Conditions(("comparison_operator",), "logical_operator", _NEAR_OPERATORS)
_REFERENCE = re.compile(r"\{\{#[^#]*#\}\}")


class DifyMarking(Marking):
    def emptiness(self) -> Findings:
        running = [node for node in self.nodes if node.id in self.workflow.reachable]
        if all(map(_only_passes_on, running)) and any(node.references for node in running):
            yield error("only-echoes", "", "It only returns its input: no node works on that.")

    def style(self) -> Findings:
        for node in self.nodes:
            plain = re.sub(r"[\W\d_]", "", node.title).casefold()
            is_default = plain in (node.type.replace("-", ""), *_DEFAULT_NAMES)
            if (is_default or is_vague(node.title)) and node.type not in _MARKERS:
                yield warning(
                    "vague-name", node.id, f"The title {quote(node.title)} does not say what it does."
                )

    def near_misses(self) -> Iterator[NearMiss]:
        for node in (each for each in self.nodes if each.type == "if-else"):
            cases = as_list(node.params.get("cases")) or [node.params | {"case_id": "true"}]
            for index, case in enumerate(cases):
                for change, changed in _CONDITIONS.changes(case):
                    export = copy.deepcopy(self.workflow.settings["export"])
                    raw = next(each for each in graph_in(export)["nodes"] if str(at(each, "id")) == node.id)
                    raw["data"]["cases"] = [*cases[:index], changed, *cases[index + 1 :]]
                    yield NearMiss(node.id, change, _with_export(self.workflow, export))
            if len(node.ports) == 2:
                yield NearMiss(node.id, "swaps its two branches", _swapped(self.workflow, node))


def _only_passes_on(node: Node) -> bool:
    if node.type == "answer":
        return not _REFERENCE.sub("", str(node.params.get("answer"))).strip()
    return node.type in ("start", "end", "variable-aggregator")


def _swapped(workflow: Workflow, node: Node) -> Workflow:
    other = dict(zip(node.ports, reversed(node.ports), strict=True))
    export = copy.deepcopy(workflow.settings["export"])
    for raw in as_list(graph_in(export).get("edges")):
        if str(at(raw, "source")) == node.id and str(raw.get("sourceHandle")) in other:
            raw["sourceHandle"] = other[str(raw["sourceHandle"])]
    edges = [
        Edge(edge.source, other.get(edge.port, edge.port), edge.target) if edge.source == node.id else edge
        for edge in workflow.edges
    ]
    return replace(_with_export(workflow, export), edges=edges)


def _with_export(workflow: Workflow, export: Any) -> Workflow:
    return replace(workflow, settings=workflow.settings | {"export": export})
