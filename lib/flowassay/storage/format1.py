"""Reading users' scores from a run of format 1. Its other files are valid in format 2 as they are."""

from collections.abc import Iterator
from pathlib import Path

from flowassay.records import Record, Study, digest
from flowassay.storage.durable import read_record
from flowassay.storage.scores import Applied, Grade, Scored, subject_of
from flowassay.storage.trials import stored_trials

SCORES, GRADES = "user-scores.json", "derived/scores.json"


class _Function(Record, frozen=True):
    values: dict[str, dict[str, float | None]]
    higher_is_better: bool = True
    packed: bool = False


def score_lines(folder: Path, study: Study) -> Iterator[Applied | Scored]:
    """Give the scores as lines of a log. Only the snapshot's own scorers have a known version."""
    cases = {case.id: digest(case) for case in study.cases}
    subjects = [
        (digest([case, trial.key, trial.fingerprint, trial.output]), subject_of(case, trial))
        for trial in stored_trials(folder)
        if (case := cases.get(trial.case)) and not trial.failed
    ]
    for name, function in read_record(folder / SCORES, dict[str, _Function]).items():
        version = next((handle for handle in study.scorers if f":{name}@" in handle), "")
        yield Applied(name, version, function.higher_is_better, function.packed)
        for old, subject in subjects:
            if old in function.values:
                yield Scored(name, version, subject, Grade(function.values[old]))
