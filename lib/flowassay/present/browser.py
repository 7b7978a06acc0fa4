"""The data behind the report's trial browser: an index for filtering, and the details in parts."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from flowassay.present.casefiles import write_files
from flowassay.present.colours import arm_colours
from flowassay.present.trials import TrialViews, as_text, message_text
from flowassay.records import Case, Trial, TrialKey
from flowassay.runs.details import Details
from flowassay.runs.results import KEY

TRIALS_IN_A_PART = 500
MOST_BYTES_IN_THE_PAGE = 6_000_000
PREVIEW = 140


def write_data(results: Details, folder: Path) -> dict[str, str]:
    """Pack the trials, and return the parts to put in the page.

    Those of a large run go to `folder`/trials, and load when wanted. The cases' files go to `folder`/files.
    """
    by_case: dict[str, list[Trial]] = {case.id: [] for case in results.study.cases}
    for trial in results.run.trials:
        by_case[trial.case].append(trial)
    views, parts = TrialViews(results), {}
    files = write_files(results.study.cases, results.folder, folder)
    part_of: dict[str, str] = {}
    for number, cases in enumerate(_batches(results.study.cases, by_case)):
        part_of |= {case.id: str(number) for case in cases}
        parts[str(number)] = _packed(
            {
                case.id: {
                    "request": case.input,
                    "messages": [(each.get("role"), message_text(each)) for each in case.messages],
                    "files": [(file.name, files[file.digest]) for file in case.files],
                    "expected": as_text(case.expected) if case.expected else "",
                    "trials": [views.of(trial) for trial in by_case[case.id]],
                }
                for case in cases
            }
        )
    if sum(map(len, parts.values())) > MOST_BYTES_IN_THE_PAGE:
        (folder / "trials").mkdir()
        for name, text in parts.items():
            (folder / f"trials/{name}.js").write_text(
                f'(window.flowassayParts ??= {{}})["{name}"] = "{text}";'
            )
        parts = {}
    return parts | {"index": _packed(_index(results, by_case, part_of))}


def _packed(value: Any) -> str:
    """Base64 cannot close a tag, whatever an answer holds."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), 5, mtime=0)).decode()


def _batches(cases: list[Case], by_case: dict[str, list[Trial]]) -> Iterator[list[Case]]:
    batch: list[Case] = []
    size = 0
    for case in cases:
        batch.append(case)
        size += len(by_case[case.id])
        if size >= TRIALS_IN_A_PART or case is cases[-1]:
            yield batch
            batch, size = [], 0


def _marks(results: Details) -> dict[TrialKey, set[str]]:
    """What a trial can be filtered by, each as "group:value"."""
    marks: dict[TrialKey, set[str]] = defaultdict(set)
    columns = {
        "finding": (results.findings, "code"),
        "class": (results.findings, "class"),
        "first": (results.first_faults, "class"),
        "ending": (results.trials.dropna(subset="termination"), "termination"),
        "cause": (results.causes, "cause"),
    }
    for group, (table, column) in columns.items():
        for case, arm, repeat, value in zip(*(table[name].tolist() for name in [*KEY, column]), strict=True):
            marks[case, arm, repeat].add(f"{group}:{value}")
    return marks


def _opening(case: Case) -> str:
    text = " · ".join(filter(None, [*(file.name for file in case.files), case.input]))
    return text if len(text) <= PREVIEW else f"{text[:PREVIEW]}…"


def _index(results: Details, by_case: dict[str, list[Trial]], part_of: dict[str, str]) -> dict[str, Any]:
    metrics = [*results.group("main"), *(each for each in results.metrics.values() if each.group != "main")]
    metrics = list(dict.fromkeys(metrics))
    marks = _marks(results)
    numbers = {mark: number for number, mark in enumerate(sorted(set().union(*marks.values())))}
    arms = {name: number for number, name in enumerate(results.arms)}

    def row(trial: Trial) -> list[Any]:
        values = results.scores_of.get(trial.key, {})
        found = sorted(numbers[mark] for mark in marks.get(trial.key, ()))
        return [arms[trial.arm], trial.repeat, found, *(values.get(metric.name) for metric in metrics)]

    return {
        "arms": results.arms,
        "colours": list(arm_colours(results.arms).values()),
        "prompts": [arm.prompt for arm in results.study.arms],
        "metrics": metrics,
        "marks": list(numbers),
        "tags": {tag: sorted(results.tags[tag].dropna().unique()) for tag in results.slices},
        "cases": [
            {
                "id": case.id,
                "request": _opening(case),
                "tags": case.tags,
                "part": part_of[case.id],
                "trials": [row(trial) for trial in by_case[case.id]],
            }
            for case in results.study.cases
        ],
    }
