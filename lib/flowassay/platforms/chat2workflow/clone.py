"""A user's clone of Chat2Workflow (github.com/zjunlp/Chat2Workflow): its requests, and how it asks a model."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from flowassay.errors import InputError, quote
from flowassay.inputs.documents import MOST_BYTES
from flowassay.inputs.files import read_json, read_text
from flowassay.inputs.validation import convert
from flowassay.platforms.checks.interface import Interface
from flowassay.platforms.platform import Benchmark
from flowassay.records import Case

PARAMETERS = {"temperature": 0.7, "max_tokens": 32_768}
CAUTION = (
    "It is flowassay's own measure, and is not the resolve rate of the Chat2Workflow paper, "
    "which also needs its judge, real models and live tools. Do not compare the two."
)


class _Request(msgspec.Struct):
    task: str
    category: str


class _Gate(msgspec.Struct):
    input_var: list[str]
    output_var: list[str | list[str]]
    related_nodes: list[str]
    test1: dict[str, Any] | None = None
    test2: dict[str, Any] | None = None
    test3: dict[str, Any] | None = None

    @property
    def samples(self) -> list[dict[str, Any]]:
        """The tests' inputs, without what a test holds for the judge."""
        tests = filter(None, (self.test1, self.test2, self.test3))
        return [{name: test[name] for name in self.input_var if name in test} for test in tests]


def root_of(source: Path) -> Path:
    """Find the clone that a file or folder is in."""
    if not source.exists():
        raise InputError(f"{source}: there is no such file or folder.")
    start = source.resolve()
    root = next((each for each in (start, *start.parents) if (each / "dataset/query.json").is_file()), None)
    if root is None:
        raise InputError(f"{source}: this is not in a Chat2Workflow clone, which has dataset/query.json.")
    return root


def read_cases(source: Path) -> list[Case]:
    """Read a case for each round of each task. A round follows the one before it."""
    root, paths = root_of(source), defaultdict[str, list[Path]](list)
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in names:
            paths[name].append(Path(folder, name))
    return [_with_files(case, paths) for case in _cases(root / "dataset")]


def _with_files(case: Case, paths: dict[str, list[Path]]) -> Case:
    """The samples give only a file's name, so look for it in the whole clone, and first in its task's folder."""

    def path_of(name: str) -> Path | None:
        found = [path for path in paths.get(name, []) if path.is_file() and path.stat().st_size <= MOST_BYTES]
        return min(
            found, key=lambda path: (case.id not in path.parts, case.cluster not in path.parts), default=None
        )

    inputs = [test.input for test in msgspec.convert(case.expected["interface"], Interface).tests]
    # `flowassay check` reads no clone, and need not wait for this import.
    from flowassay.platforms.testing.testfiles import named_files, noted

    return replace(case, expected=noted(case.expected, named_files(inputs), path_of))


def read_prompt(source: Path) -> str:
    return read_text(root_of(source) / "prompts/builder_prompt.txt").replace("\r\n", "\n")


BENCHMARK = Benchmark(root_of, read_cases, read_prompt, PARAMETERS, CAUTION)


def _load(path: Path, shape: Any) -> Any:
    return convert(read_json(path), shape, path)


def _cases(dataset: Path) -> Iterator[Case]:
    gates = _load(dataset / "check_pass_stage.json", dict[str, _Gate])
    files = _load(dataset / "check_resolve_stage.json", dict[str, dict[str, Any]])
    path = dataset / "query.json"
    for raw in _load(path, list[dict[str, Any]]):
        request, before = convert(raw, _Request, path), ""
        for number in sorted(
            (key[5:] for key in raw if re.fullmatch(r"query\d+", key) and raw[key]), key=int
        ):
            name = f"{request.task}_{number}"
            if name not in gates:
                raise InputError(f"{dataset / 'check_pass_stage.json'}: there is no entry for {quote(name)}.")
            gate = gates[name]
            interface = {
                "inputs": gate.input_var,
                "outputs": [end for end in gate.output_var if isinstance(end, list)] or [gate.output_var],
                "node_types": gate.related_nodes,
                "files": {key: kind for key, kind in files.get(name, {}).items() if isinstance(kind, str)},
                "samples": gate.samples,
            }
            text, tags = str(raw[f"query{number}"]), {"scenario": request.category, "round": number}
            yield Case(name, request.task, text, {"interface": interface}, tags, follows=before)
            before = name
