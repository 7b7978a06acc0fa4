"""Scoring a run's trials, and keeping the scores while neither the trial nor the scorer changes."""

import contextlib
import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

import flowassay
from flowassay.kinds.kind import Assessment, Scorer
from flowassay.kinds.table import KINDS, REFUSED_INPUT
from flowassay.records import Case, Finding, Trial, TrialKey, digest
from flowassay.storage.store import Run, write_atomically

CACHE = "derived/scores.json"


@cache
def _scorer_version() -> str:
    sources = sorted(Path(flowassay.__file__).parent.rglob("*.py"))
    libraries = [
        sys.version,
        *map(version, ("jsonschema", "jsonschema-rs", "jinja2", "json-repair", "cronsim")),
    ]
    return hashlib.sha256(b"".join([*map(Path.read_bytes, sources), str(libraries).encode()])).hexdigest()


def _assess(scorer: Scorer, case: Case, trial: Trial) -> Assessment:
    """A refused input is graded as an empty answer, with the real reason in place of the finding for that."""
    assessment = scorer.assess(case, trial)
    if not trial.input_error:
        return assessment
    lost = assessment.findings[0].lost if assessment.findings else {}
    return replace(
        assessment, findings=[Finding(REFUSED_INPUT, "error", str(trial.steps[-1].error), lost=lost)]
    )


def assess_run(run: Run, keep: bool = True) -> dict[TrialKey, Assessment]:
    """Grade every trial but those lost to an outage. With `keep`, the scores are stored for the next time."""
    study = run.study
    if study.kind is None:
        return {}
    path = run.folder / CACHE
    try:
        known = msgspec.json.decode(path.read_bytes(), type=dict[str, Assessment])
    except (OSError, ValueError):
        known = {}
    scorer = KINDS[study.kind].scorer(study.settings)
    setting = digest([_scorer_version(), study.settings])
    cases = {case.id: (case, digest([setting, case])) for case in study.cases}
    used, assessments = {}, {}
    for trial in run.trials:
        if not trial.failed:
            case, context = cases[trial.case]
            key = digest([context, trial])
            assessments[trial.key] = used[key] = known.get(key) or _assess(scorer, case, trial)
    if keep and used.keys() != known.keys():
        with contextlib.suppress(OSError):  # A read-only run is scored each time.
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, msgspec.json.encode(used))
    return assessments
