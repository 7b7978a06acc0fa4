"""Scoring a run's trials, and keeping the scores while neither the trial nor the scorer changes."""

import contextlib
import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec

from flowassay.kind import Assessment
from flowassay.kinds import KINDS
from flowassay.records import TrialKey, digest
from flowassay.store import Run, write_atomically

CACHE = "derived/scores.json"


@cache
def _scorer_version() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    libraries = [
        sys.version,
        *map(version, ("jsonschema", "jsonschema-rs", "jinja2", "json-repair", "cronsim")),
    ]
    return hashlib.sha256(b"".join([*map(Path.read_bytes, sources), str(libraries).encode()])).hexdigest()


def assess_run(run: Run) -> dict[TrialKey, Assessment]:
    """A provider error is no answer, so it has no assessment."""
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
            assessments[trial.key] = used[key] = known.get(key) or scorer.assess(case, trial)
    if used.keys() != known.keys():
        with contextlib.suppress(OSError):  # A read-only run is scored each time.
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, msgspec.json.encode(used))
    return assessments
