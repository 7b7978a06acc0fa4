"""Reading a workflow and its test file, and refusing whatever would make a test check less than it seems to."""

import json
import re
from collections.abc import Collection, Iterator
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import replace

from flowassay.errors import InputError, closest, quote, suggest
from flowassay.inputs.files import read_json
from flowassay.inputs.validation import Strict, convert
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.platforms.graph import Workflow
from flowassay.platforms.linter import FileCheck, check_file
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing.fixtures import FILL_IN, STORES, Calls, Data, ExpectedEffect, Test
from flowassay.platforms.testing.matching import free_text_of, is_free_text
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import address, as_text

Tests = str | Path | dict[str, Any]

_WORD = re.compile(r"\d+|[A-Z]+[^\W\d_A-Z]*|[^\W\d_A-Z]+")
_CHANGED = (*STORES, "http", "approval", "message", "email", "ticket")
_ONLY_HELD = ("nodes", "ids", "vars", "env", "conversation")
_ONLY_OF = {
    "document": ("sheet", "crm"),
    "recipient": ("email", "approval"),
    "headers": ("http", "email", "approval"),
    "attachments": ("http", "email", "approval"),
}
# With one of these, the graph is not all that the file holds.
_UNREADABLE = ("wrong-shape", "duplicate-id")


class Outage(Calls, frozen=True, kw_only=True):
    """Calls that fail. They must name their service."""

    service: str


class UnitTest(Test, frozen=True, kw_only=True):
    """A test that may also name nodes: those that it `runs`, those that it `skips`, and one that it `stops_at`.

    `error` is text in the message of that last one. `parameters` are those of the trigger, and of nodes that a
    fixture replaces.
    """

    prompts_mention: ClassVar[bool] = False

    parameters: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}
    fail: list[Outage] = []  # type: ignore[assignment]
    runs: list[str] = []
    skips: list[str] = []
    stops_at: str = ""
    error: str = ""
    expect: list[ExpectedEffect] | None = None  # type: ignore[assignment]

    @property
    def expects_something(self) -> bool:
        """`expect: []` says that nothing is sent or written. Leaving the key out says nothing."""
        returns = self.outputs not in (None, {}) or self.status is not None
        names_nodes = self.runs or self.skips or self.stops_at or self.parameters
        return bool(self.expect is not None or returns or names_nodes)

    def as_run(self) -> Test:
        """Give the test as engines take it, always with a list of effects."""
        return replace(self, expect=self.expect or [])


class TestFile(Strict, frozen=True, kw_only=True):
    tests: list[UnitTest]
    fixtures: Data = {}


def read_workflow(path: Path, catalogue: str | Path | None) -> tuple[Workflow, FileCheck]:
    """Give the one workflow in a file, with what the static checks found."""
    check = check_file(path, catalogue)
    errors = [each for each in check.findings if each.severity == "error"]
    if unreadable := [each for each in errors if not check.graphs or each.code in _UNREADABLE]:
        raise InputError(str(FileCheck(path, check.platform, unreadable)))
    if len(check.graphs) != 1:
        raise InputError(f"{path}: the file holds {len(check.graphs)} workflows. Export the one to test.")
    return check.graphs[0][0], FileCheck(path, check.platform, errors)


def read_tests(source: Tests, workflow: Workflow, folder: Path) -> TestFile:
    """Read a test file, or what one would hold, and check each name in it against the workflow."""
    if isinstance(source, str | Path):
        where, data = str(source), content_of(Path(source))
    else:
        where, data = "The tests", source
    try:
        data = json.loads(json.dumps(data, allow_nan=False, default=str))
    except (ValueError, TypeError) as error:
        raise InputError(f"{where}: a workflow can only be given what JSON can hold. {error}.") from None
    file = convert(data, TestFile, where)
    if problems := list(_problems(file, workflow)) or list(_engine_problems(file, workflow, folder)):
        raise InputError("\n".join(f"{where}: {problem}".strip() for problem in problems[:10]))
    return file


def content_of(path: Path) -> Any:
    return read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)


def without_skeletons(file: TestFile) -> tuple[TestFile, list[str]]:
    """Leave out the fixtures that a draft wrote and nobody has filled in, and name them."""
    unfilled = [
        (service, target)
        for service, targets in file.fixtures.items()
        for target, content in targets.items()
        if FILL_IN in as_text(content)
    ]
    filled = {
        service: {target: content for target, content in targets.items() if (service, target) not in unfilled}
        for service, targets in file.fixtures.items()
    }
    return replace(file, fixtures=filled), [quote(target, 200) for _, target in unfilled]


def folder_of(source: Tests) -> Path:
    """Give the folder in which the files that tests name are looked for."""
    return Path(source).parent if isinstance(source, str | Path) else Path()


def _engine_problems(file: TestFile, workflow: Workflow, folder: Path) -> Iterator[str]:
    if kind := platform_for(workflow.catalogue).engine:
        engine = kind(workflow)
        asking = [each for name in engine.asking_nodes() for each in (workflow.title(name), name)]
        for number, test in enumerate(file.tests):
            services = Services(test.as_run(), file.fixtures, frozenset(), False, folder)
            yield from (f"tests[{number}]: {problem}" for problem in engine.problems(services))
            for target in (each.target for each in test.fail if each.service == "llm" and each.target):
                if address(target) not in map(address, asking):
                    hint = suggest(target, dict.fromkeys(asking))
                    yield f"tests[{number}].fail: no node that asks a model is called {quote(target)}. {hint}"


def _problems(file: TestFile, workflow: Workflow) -> Iterator[str]:
    own = [node.effect for node in workflow.catalogue.nodes.values() if node.effect.action != "receive"]
    engine = platform_for(workflow.catalogue).engine
    served = (engine and engine.services) or (*_CHANGED, "llm", *_ONLY_HELD)
    held = list(dict.fromkeys([*served, *(each.service for each in own if each.service)]))
    services = [each for each in held if each not in _ONLY_HELD]
    nodes = list(dict.fromkeys([*map(workflow.title, workflow.nodes), *workflow.nodes]))
    triggers = [workflow.title(node.id) for node in workflow.triggers if not node.disabled]
    if not file.tests:
        yield "there is no test under tests."
    yield from _fixture_problems(file.fixtures, "fixtures", held, nodes)
    for number, test in enumerate(file.tests):
        place = f"tests[{number}]"
        if not test.name.strip() or test.name in (each.name for each in file.tests[:number]):
            yield f"{place}.name: each test needs a name of its own, and this one is {quote(test.name)}."
        try:
            date.fromisoformat(test.today)
        except ValueError:
            yield f"{place}.today: {quote(test.today)} is no date. Write one such as 2027-03-15."
        if test.trigger:
            yield from _unknown(test.trigger, triggers, "trigger", f"{place}.trigger")
        if test.stops_at:
            yield from _unknown(test.stops_at, nodes, "node", f"{place}.stops_at")
        elif test.error:
            yield f"{place}.error: name the node that fails, with stops_at."
        for key in ("runs", "skips", "parameters"):
            for name in getattr(test, key):
                yield from _unknown(name, nodes, "node", f"{place}.{key}")
        for key in ("expect", "fail", "rejects"):
            for index, each in enumerate(getattr(test, key) or []):
                known = ["approval"] if key == "rejects" else services
                yield from _unknown(each.service, known, "service", f"{place}.{key}[{index}]")
        yield from _fixture_problems(test.data, f"{place}.data", held, nodes)
        for name, wanted in _parts(test.outputs):
            yield from _text_problems(wanted, f"{place}.outputs{name}")
        for name, calls in test.parameters.items():
            for part, wanted in _parts(calls):
                yield from _text_problems(wanted, f"{place}.parameters.{name}{part}")
        for index, effect in enumerate(test.expect or []):
            for key, owners in _ONLY_OF.items():
                if getattr(effect, key) not in (None, {}) and effect.service not in owners:
                    yield f"{place}.expect[{index}].{key}: only an effect of {' or '.join(owners)} has this."
            yield from _text_problems(free_text_of(effect), f"{place}.expect[{index}]")
            for name, wanted in _parts(effect.values):
                yield from _text_problems(wanted, f"{place}.expect[{index}].values{name}")


def _parts(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [(f"[{index}]", each) for index, each in enumerate(value)]
    return [(f".{key}", each) for key, each in value.items()] if isinstance(value, dict) else []


def _text_problems(wanted: Any, place: str) -> Iterator[str]:
    """Refuse a list of facts that any text would meet."""
    if not is_free_text(wanted):
        for name, each in _parts(wanted):
            yield from _text_problems(each, place + name)
        return
    for key, facts in wanted.items():
        is_list = isinstance(facts, list) and all(each is not None and str(each).strip() for each in facts)
        if key != "reads" and not (is_list and any(wanted.values())):
            yield f"{place}.{key}: {quote(facts)} would check nothing. Give a list of words or numbers."


def _fixture_problems(data: Data, place: str, services: list[str], nodes: list[str]) -> Iterator[str]:
    for service, targets in data.items():
        yield from _unknown(service, services, "service", place)
        for target, content in targets.items():
            inner = f"{place}.{service}"
            if service == "nodes":
                yield from _unknown(target, nodes, "node", inner)
                if not (isinstance(content, dict) or _are_objects(content)):
                    yield f"{inner}: the items of {quote(target)} must be an object, or a list of them."
            elif service in STORES:
                for key in content if isinstance(content, dict) else ():
                    yield from _unknown(key, ("columns", "key", "rows"), "key", f"{inner}.{target}")
                if not _are_objects(content.get("rows", []) if isinstance(content, dict) else content):
                    yield f"{inner}: the rows of {quote(target)} must be a list of objects."


def _unknown(name: str, known: Collection[str], what: str, place: str) -> Iterator[str]:
    if name not in known:
        hint = _other_node(name, known) if what in ("node", "trigger") else suggest(name, known)
        yield f"{place}: there is no {what} {quote(name)}. {hint}"


def _other_node(name: str, known: Collection[str]) -> str:
    """Suggest a node only for a slip of the pen. One whose name differs by a word often does the opposite."""
    if near := closest(name, known):
        ours, theirs = ([word.casefold() for word in _WORD.findall(each)] for each in (name, near))
        is_slip = len(ours) == len(theirs) and all(
            get_close_matches(each, theirs, cutoff=0.75) for each in ours
        )
        if is_slip or "".join(ours) == "".join(theirs):
            return f"Did you mean {quote(near)}?"
    listed = ", ".join(map(quote, list(known)[:30])) + (", …" if len(known) > 30 else "")
    return f"If it was renamed, rename it here too. The workflow has: {listed}." if known else ""


def _are_objects(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(each, dict) for each in content)
