"""The table of kinds. Nothing else branches on a study's kind."""

from pathlib import Path

from flowassay.agent.kind import AGENT
from flowassay.extraction.kind import EXTRACTION
from flowassay.kind import Kind
from flowassay.records import Study
from flowassay.study import read_study
from flowassay.workflow.kind import WORKFLOW

KINDS: dict[str, Kind] = {"workflow": WORKFLOW, "extraction": EXTRACTION, "agent": AGENT}


def kind_of(study: Study) -> Kind:
    assert study.kind
    return KINDS[study.kind]


def load_study(path: str | Path) -> Study:
    return read_study(Path(path), KINDS)
