"""Matching a log's cases to those that a run or a study already has."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from flowassay.errors import InputError, quote
from flowassay.importers.imported import Imported
from flowassay.importers.sameinput import StudyInputs
from flowassay.records import Case, Study


def on_study(imported: Imported, study: Study, trusts_ids: bool) -> Imported:
    """Put the log on the study's cases, which must hold all of its own."""
    found, by_id = _matches(imported.cases, study.cases), {case.id: case for case in study.cases}
    name, inputs = imported.source.name, StudyInputs(study)
    for case in (case for case in imported.cases if case.id not in found):
        if case.id not in by_id:
            raise InputError(f"{name}: the study has no case with the id or input of {quote(case.id)}.")
        if not trusts_ids:
            inputs.refuse_another(by_id[case.id], case.input, f"{name}, case {quote(case.id)}")
    return _renamed(imported, {case.id: found.get(case.id) or by_id[case.id] for case in imported.cases})


def on_run(imported: Imported, run: Study | None, several_tasks: bool) -> Imported:
    """Give the log the ids that its cases have in the run. Among several tasks, a case is a task and an id."""
    known, task = run.cases if run else [], imported.task
    of_task = [case for case in known if run and _task_of(case, run.name) == task]
    found = _matches(imported.cases, known)
    named_by_task = any(case.id.startswith(f"{task}/") for case in of_task)
    # A task of another name on the same inputs is a variant to compare, so its cases are the same ones.
    clashes = {case.id for case in known} & {case.id for case in imported.cases} - found.keys()
    new_task = bool(known) and not of_task and (not found or bool(clashes))
    cases = {case.id: case for case in imported.cases}
    if task and (several_tasks or named_by_task or new_task):
        found = _matches(imported.cases, of_task, f"{task}/")
        for name, case in cases.items():
            tags = case.tags | {"task": task}
            cases[name] = replace(case, id=f"{task}/{name}", cluster=f"{task}/{case.cluster}", tags=tags)
    for name, old in found.items():
        new = cases[name]
        # A log that names clusters knows better than one that did not.
        cluster = new.cluster if old.cluster == old.id and new.cluster != new.id else old.cluster
        cases[name] = replace(old, cluster=cluster, expected=new.expected)
    return _renamed(imported, cases)


def _task_of(case: Case, otherwise: str) -> str:
    task = case.tags.get("task", "")
    return task if case.id.startswith(f"{task}/") else otherwise


def _matches(cases: Collection[Case], known: Collection[Case], prefix: str = "") -> dict[str, Case]:
    """Find the known case for each id. Inputs pair them where the ids disagree, as they do after a shuffle."""
    by_id = {case.id: case for case in known}
    by_input: dict[str, list[Case]] = {}
    for case in known:
        by_input.setdefault(case.input.strip(), []).append(case)
    uses = Counter(case.input.strip() for case in cases)
    found = {}
    for case in cases:
        text = case.input.strip()
        alike, namesake = by_input.get(text, []), by_id.get(prefix + case.id) or by_id.get(case.id)
        if len(alike) == 1 and uses[text] == 1 and text:
            found[case.id] = alike[0]
        elif namesake and namesake.input.strip() == text:
            found[case.id] = namesake
    return found


def _renamed(imported: Imported, cases: dict[str, Case]) -> Imported:
    if len({case.id for case in cases.values()}) < len(cases):
        raise InputError(f"{imported.source.name}: its ids belong to other inputs in the cases before.")
    trials = [replace(trial, case=cases[trial.case].id) for trial in imported.trials]
    return replace(imported, cases=list(cases.values()), trials=trials)
