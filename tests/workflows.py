"""Short ways to write and score workflows on the reference platform."""

import itertools
import json
from functools import cache
from pathlib import Path

import msgspec

from flowassay.kinds.table import load_study
from flowassay.kinds.workflow.scorer import WorkflowScorer
from flowassay.platforms.catalogue import bundled
from flowassay.records import Case, Trial

STUDY = Path(__file__).parents[1] / "data/studies/workflow/study.yaml"


@cache
def suite():
    return load_study(STUDY)


@cache
def scorer(platform="reference"):
    return WorkflowScorer({"catalogue": msgspec.to_builtins(bundled(platform))})


def node(id, type, **params):
    return {"id": id, "type": type, "params": params}


def flow(nodes, *paths):
    """A path reads "a b:true c": from a to b, and from b's true branch to c."""
    edges = []
    for path in paths:
        steps = [step.partition(":") for step in path.split()]
        for (source, _, branch), (target, _, _) in itertools.pairwise(steps):
            edges.append({"from": source, "to": target} | ({"branch": branch} if branch else {}))
    return {"nodes": nodes, "edges": edges}


def rule(left, op, *right):
    return {"left": left, "op": op} | ({"right": right[0]} if right else {})


def case(request="", **expected):
    return Case(json.dumps(expected), "cluster", request, expected)


def assess(answer, task=None, platform="reference"):
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return scorer(platform).assess(task or case(), Trial("c", "a", 1, "", "imported", output=text))


def codes(assessment, severity=None):
    return {finding.code for finding in assessment.findings if severity in (None, finding.severity)}
