"""The data behind the report's trial browser: an index for filtering, and the details in parts."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from math import isnan
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from flowassay.present.casefiles import write_files
from flowassay.present.colours import arm_colours
from flowassay.present.links import packed
from flowassay.present.marks import marks_of
from flowassay.present.trials import TrialViews, as_text, message_text
from flowassay.present.words import label, plain
from flowassay.records import Case, TrialKey
from flowassay.runs.details import Details
from flowassay.runs.results import KEY
from flowassay.storage.trials import uncollected
from flowassay.work.parallel import in_order
from flowassay.work.progress import progress

TRIALS_IN_A_PART = 500
MOST_BYTES_IN_THE_PAGE = 6_000_000
MOST_BYTES_OF_THE_INDEX = 2_000_000
PREVIEW = 140


class _ByCase:
    """Some columns of a table, from which the rows of a range of cases are taken quickly."""

    def __init__(self, table: pd.DataFrame, columns: Sequence[str], cases: pd.Index) -> None:
        codes, names = table["case"].factorize()
        ranks = cases.get_indexer(names)[codes]
        self.order = np.argsort(ranks, kind="stable")
        self.starts = np.searchsorted(ranks[self.order], np.arange(len(cases) + 1))
        coded = (table[name].factorize(use_na_sentinel=False) for name in columns)
        self._columns = [(own.astype("int32"), distinct.to_numpy(object)) for own, distinct in coded]

    def positions(self, cases: range) -> Any:
        return self.order[self.starts[cases.start] : self.starts[cases.stop]]

    def rows(self, cases: range) -> Iterator[tuple[Any, ...]]:
        positions = self.positions(cases)
        return zip(*(distinct[codes[positions]].tolist() for codes, distinct in self._columns), strict=True)


class _Parts:
    """Makes the parts one by one, so that only one part's trials are ever held, and then their index."""

    def __init__(self, results: Details, folder: Path, edited: pd.DataFrame | None) -> None:
        self._results, self._views = results, TrialViews(results)
        self._files = write_files(results.study.cases, results.folder, folder)
        others = (each for each in results.metrics.values() if each.group != "main")
        self._metrics = list(dict.fromkeys([*results.group("main"), *others]))
        self._arms = {name: number for number, name in enumerate(results.arms)}
        cases, scores = results.tags.index, results.scores
        self._distinct_marks, marks = marks_of(results, scores if edited is None else edited)
        if edited is not None:
            scores = pd.concat([scores, edited[edited["metric"].isin(results.metrics)]], join="inner")
            scores = scores.drop_duplicates([*KEY, "metric"], keep="last")
        self._trials = _ByCase(results.trials, [], cases)
        self._values = _ByCase(scores, [*KEY, "metric", "value"], cases)
        self._marks = _ByCase(marks, [*KEY, "mark"], cases)
        self._stored = results.run.trials
        self._tags = {tag: sorted(results.tags[tag].dropna().unique()) for tag in results.slices}
        self._listed: list[msgspec.Raw] = []

    def ranges(self) -> Iterator[range]:
        """Give the cases of each part."""
        starts, first = self._trials.starts, 0
        while first < len(starts) - 1:
            last = min(int(np.searchsorted(starts, starts[first] + TRIALS_IN_A_PART)), len(starts) - 1)
            yield range(first, last)
            first = last

    @uncollected()
    def part(self, number: int, cases: range) -> bytes:
        values: dict[TrialKey, dict[str, float]] = defaultdict(dict)
        for case, arm, repeat, metric, value in self._values.rows(cases):
            if not isnan(value):
                values[case, arm, repeat][metric] = value
        marks: dict[TrialKey, set[int]] = defaultdict(set)
        for case, arm, repeat, mark in self._marks.rows(cases):
            marks[case, arm, repeat].add(mark)
        details, names, stored = {}, [metric.name for metric in self._metrics], self._stored
        for rank in cases:
            case, rows, views = self._results.study.cases[rank], [], []
            for position in self._trials.positions(range(rank, rank + 1)).tolist():
                trial = stored[position]
                own, found = values[key := trial.key], sorted(marks.get(key, ()))
                rows.append([self._arms[trial.arm], trial.repeat, found, *map(own.get, names)])
                views.append(self._views.of(trial, own))
            listed = {"id": case.id, "request": _opening(case), "tags": case.tags, "part": str(number)}
            self._listed.append(msgspec.Raw(msgspec.json.encode(listed | {"trials": rows})))
            details[case.id] = {
                "request": case.input,
                "messages": [(each.get("role"), message_text(each)) for each in case.messages],
                "files": [(file.name, self._files[file.digest]) for file in case.files],
                "expected": as_text(case.expected) if case.expected else "",
                "trials": views,
            }
        return msgspec.json.encode(details)

    def index(self) -> bytes:
        results = self._results
        return msgspec.json.encode(
            {
                "arms": results.arms,
                "colours": list(arm_colours(results.arms).values()),
                "prompts": [arm.prompt for arm in results.study.arms],
                "metrics": [vars(metric) | {"label": label(metric)} for metric in self._metrics],
                "marks": self._distinct_marks,
                "words": _words(self._distinct_marks, results),
                "tags": self._tags,
                "cases": self._listed,
            }
        )


@contextmanager
def writing_data(
    results: Details, folder: Path, edited: pd.DataFrame | None = None
) -> Iterator[Future[dict[str, str]]]:
    """Pack the trials while the caller does other work. The result is the parts to put in the page.

    Those of a large run go to `folder`/trials, and load when wanted. The cases' files go to `folder`/files.
    `edited` are the scores that the report rests on, if they are not the run's own.
    """
    parts, is_left = _Parts(results, folder, edited), threading.Event()
    results.release_tables()
    ranges = progress(list(parts.ranges()), "Writing the trial browser", "parts")
    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(_write, parts, takewhile(lambda _: not is_left.is_set(), ranges), folder)
        finally:
            is_left.set()


def write_data(results: Details, folder: Path, edited: pd.DataFrame | None = None) -> dict[str, str]:
    """Do as `writing_data` does, and wait for the parts."""
    with writing_data(results, folder, edited) as parts:
        return parts.result()


def _write(parts: _Parts, ranges: Iterable[range], folder: Path) -> dict[str, str]:
    cores = os.cpu_count() or 1
    in_page: dict[str, str] = {}
    size = 0
    # Compressing needs no lock, so it goes on beside the making of the next part.
    with ThreadPoolExecutor(cores) as threads:
        made = (parts.part(number, cases) for number, cases in enumerate(ranges))
        for number, text in enumerate(in_order(threads, packed, made, cores)):
            in_page[str(number)], size = text, size + len(text)
            while size > MOST_BYTES_IN_THE_PAGE and in_page:
                _put_beside(folder, *in_page.popitem())
    if len(index := packed(parts.index())) <= MOST_BYTES_OF_THE_INDEX:
        return in_page | {"index": index}
    _put_beside(folder, "index", index)
    return in_page


def _put_beside(folder: Path, name: str, text: str) -> None:
    (folder / "trials").mkdir(exist_ok=True)
    (folder / f"trials/{name}.js").write_text(f'(window.flowassayParts ??= {{}})["{name}"] = "{text}";')


def _words(marks: list[dict[str, str]], results: Details) -> dict[str, dict[str, str]]:
    """Give the plain words for those values of the marks that are codes."""
    meanings = results.meanings
    wording = {
        "ending": plain,
        "cause": plain,
        "finding": lambda code: f"{meanings[code].rstrip('.')} ({code})",
    }
    return {
        field: {mark[field]: write(mark[field]) for mark in marks if field in mark}
        for field, write in wording.items()
    }


def _opening(case: Case) -> str:
    text = " · ".join(filter(None, [*(file.name for file in case.files), case.input]))
    return text if len(text) <= PREVIEW else f"{text[:PREVIEW]}…"
