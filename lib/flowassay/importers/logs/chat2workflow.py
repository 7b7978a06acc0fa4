"""A clone of Chat2Workflow (github.com/zjunlp/Chat2Workflow): its models' answers.

Only the fields named here are read, because the result files also hold API keys.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from flowassay.errors import InputError, quote
from flowassay.importers.imported import Imported
from flowassay.inputs.files import read_json
from flowassay.inputs.sheets import cell_text
from flowassay.inputs.validation import convert
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.table import PLATFORMS
from flowassay.records import Case, Source, Trial

ANSWERS = "experiment_run_example"
CREDIT = "The requests, answers and recorded outcomes are the work of the Chat2Workflow authors (ZJUNLP)."


class _Answer(msgspec.Struct):
    task: str
    round: int
    workflow: Any = None
    valid: bool | None = None
    test1: bool | None = None
    test2: bool | None = None
    test3: bool | None = None
    fail_step: str | None = None
    # Only whether these are present is used. Their content is never decoded into the run.
    llm_output_test1: Any = msgspec.UNSET
    llm_output_test2: Any = msgspec.UNSET
    llm_output_test3: Any = msgspec.UNSET

    @property
    def outcome(self) -> str | None:
        tests = (self.test1, self.test2, self.test3)
        if self.valid is False:
            return "judged out" if self.fail_step == "step_1_4" else "rejected"
        if tests == (None, None, None):
            return None
        outputs = (self.llm_output_test1, self.llm_output_test2, self.llm_output_test3)
        if any(tests):
            return "resolved"
        return "no output" if outputs == (msgspec.UNSET,) * 3 else "wrong output"


def read(source: Path) -> Imported:
    """Read the clone, a folder of result files inside it, or one such file."""
    clone = PLATFORMS["chat2workflow"].benchmark
    assert clone
    root = clone.root(source)
    folder = source / ANSWERS if source.resolve() == root else source
    files = [source] if source.is_file() else sorted(folder.glob("*.json"))
    cases = {case.id: case for case in clone.cases(root)}
    trials = [trial for file in files for trial in _trials(file, cases)]
    origin = Source("chat2workflow", "Chat2Workflow", CREDIT)
    settings = {"catalogue": msgspec.to_builtins(bundled("chat2workflow"))}
    return Imported(origin, list(cases.values()), trials, kind="workflow", settings=settings)


def _trials(file: Path, cases: Mapping[str, Case]) -> Iterator[Trial]:
    for position, answer in enumerate(convert(read_json(file), list[_Answer], file), 1):
        name = f"{answer.task}_{answer.round}"
        if name not in cases:
            raise InputError(f"{file}, item {position}: {quote(name)} is not in dataset/query.json.")
        tests = [answer.test1, answer.test2, answer.test3]
        # An answer that failed the gate was never run, and counts as unresolved. One not yet run is unknown.
        ran = answer.valid is False or any(test is not None for test in tests)
        recorded = {
            "recorded_pass": None if answer.valid is None else float(answer.valid),
            "recorded_resolve": sum(map(bool, tests)) / len(tests) if ran else None,
        }
        output = cell_text(answer.workflow) or None
        yield Trial(name, file.stem, 1, "", "imported", [], output, None, recorded, answer.outcome)
