"""The table of kinds. Nothing else branches on a study's kind."""

from dataclasses import replace
from pathlib import Path

from flowassay.kinds.agent.kind import AGENT
from flowassay.kinds.extraction.kind import EXTRACTION
from flowassay.kinds.kind import Kind
from flowassay.kinds.loading import read_study
from flowassay.kinds.workflow.kind import WORKFLOW
from flowassay.records import Rule, Study

REFUSED_INPUT = "refused-input"


def _with_refusals(kind: Kind) -> Kind:
    """Any kind of arm can fail before it answers, on an input that its provider will never take."""
    fault, about = "Refused input", "the input overflows the context, is filtered, or brings a malformed call"
    rule = Rule(fault, kind.layers[0], "The provider gives an error for this input every time.")
    return replace(kind, faults={**kind.faults, fault: about}, rules={**kind.rules, REFUSED_INPUT: rule})


KINDS = {
    name: _with_refusals(kind)
    for name, kind in {"workflow": WORKFLOW, "extraction": EXTRACTION, "agent": AGENT}.items()
}


def kind_of(study: Study) -> Kind:
    assert study.kind
    return KINDS[study.kind]


def load_study(path: str | Path) -> Study:
    """Read and check a study file, and every file that it names."""
    return read_study(Path(path), KINDS)
