"""Writing a first test file for a workflow, and filling in the tests of a file that expect nothing."""

import re
from contextlib import suppress
from pathlib import Path

from flowassay.errors import InputError, quote
from flowassay.inputs.yamlfiles import yaml_text
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing.engine import NoEngine
from flowassay.platforms.testing.fixtures import FILL_IN, READING_METHODS, Data
from flowassay.platforms.testing.masks import MASK
from flowassay.platforms.testing.values import as_text
from flowassay.platforms.unit.amending import amend
from flowassay.platforms.unit.recording import Draft, NotRecorded, Recorder, merged
from flowassay.platforms.unit.running import engine_for
from flowassay.platforms.unit.testfile import content_of, read_tests, read_workflow
from flowassay.platforms.unit.verdicts import printable

_OPENING = """\
# A draft. Where a test has expectations, they are what the workflow did when this was written, so check that they
# are right. A test without any cannot pass. Give it an input and fixtures, and run --draft again, or add:
#
"""
_GUIDE = """\
#   expect:                  # all that is sent or written, or [] for nothing
#   - {service: message, target: "#orders", mentions: [A-17]}
#   - {service: database, target: orders, values: {id: A-17, total: 40}}
#   outputs: {ok: true}      # what the workflow returns
#
# What the services hold goes under fixtures: http (by URL), database and sheet (rows, by table), and
# nodes (by name, the items that a node gives in place of running).
"""


def write_draft(workflow: Path, out: Path, catalogue: Path | None = None) -> str:
    """Write a test for each trigger, with the data that the export has for it and what the workflow then does.

    If the file exists, only give expectations to its tests that have none. Say what was written.
    """
    lines = _fill_in(workflow, out, catalogue) if out.exists() else _write_first(workflow, out, catalogue)
    return "\n".join(map(printable, lines))


def _write_first(workflow: Path, out: Path, catalogue: Path | None) -> list[str]:
    if out.suffix.lower() == ".json":
        raise InputError(f"{out}: a draft is YAML, with comments. Give it a name that ends in .yaml.")
    graph, _ = read_workflow(workflow, catalogue)
    platform = platform_for(graph.catalogue)
    tests, pinned = platform.sample_tests(graph)
    if not tests:
        raise InputError(f"{workflow}: the workflow has no trigger, so no test can start it.")
    engine = engine_for(graph, workflow)(graph)
    hider = engine.hider()

    def by_node(items: dict[str, object]) -> Data:
        return {"nodes": {name: hider.data(each) for name, each in items.items()}}

    for test in tests:
        test |= {key: hider.data(test[key]) for key in ("input", "query", "headers") if key in test}
        test |= {"data": by_node(test["data"]["nodes"])} if "data" in test else {}
    recorder = Recorder(workflow, catalogue, engine, by_node(pinned) | engine.empty_tables(), out.parent)
    notes = _record(tests, recorder)
    fixtures = {service: targets for service, targets in recorder.fixtures.items() if targets}
    text = yaml_text(({"fixtures": fixtures} if fixtures else {}) | {"tests": tests})
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write(f"{_OPENING}{engine.guide or _GUIDE}\n{text}")
    hidden = len(set(re.findall(rf"{MASK.pattern}|hidden-\d+", text)))
    note = f" Values that could be credentials were replaced: {hidden}." if hidden else ""
    opening = f"Wrote {out}. Tests: {len(tests)}; nodes with pinned data: {len(pinned)}.{note}"
    if any("expect" not in test for test in tests):
        blanks = f" and each {FILL_IN}" if FILL_IN in as_text(fixtures) else " and fixtures"
        notes.append(f"Next: put real values in the file's inputs{blanks}, and run this command again.")
    return [opening, *notes]


def _record(tests: list[Draft], recorder: Recorder) -> list[str]:
    """Give each test its expectations where its run allows, or else skeletons of its fixtures. Say what came of it."""
    try:
        recorder.engine.require()
    except NoEngine as problem:
        return ["The tests expect nothing yet, as the workflow could not be run.", *str(problem).splitlines()]
    notes = []
    for test in tests:
        with suppress(InputError):
            recorder.unpin_requests(test)
    for test in tests:
        keys, note, lacking = _attempt(test, recorder, may_do_nothing=False)
        recorder.fixtures = merged(recorder.fixtures, lacking)
        if lacking and FILL_IN not in as_text(lacking):
            keys, note, _ = _attempt(test, recorder, may_do_nothing=False)
        test |= keys
        notes.append(note)
    recorded = [test for test in tests if "expect" in test]
    return notes + (recorder.run(*recorded).coverage.lines() if recorded else [])


def _fill_in(workflow: Path, out: Path, catalogue: Path | None) -> list[str]:
    graph, _ = read_workflow(workflow, catalogue)
    file, content = read_tests(out, graph, out.parent), content_of(out)
    numbers = [number for number, test in enumerate(file.tests) if not test.expects_something]
    if not numbers:
        raise InputError(
            f"{out}: every test has expectations, and --draft never changes those. "
            "To draft a test again, remove its expectations."
        )
    engine = engine_for(graph, workflow)(graph)
    engine.require()
    recorder, notes = Recorder(workflow, catalogue, engine, file.fixtures, out.parent), []
    additions: dict[int, Draft] = {}
    missing: Data = {}
    for number in numbers:
        keys, note, lacking = _attempt(content["tests"][number], recorder, may_do_nothing=True)
        additions |= {number: keys} if keys else {}
        missing = merged(missing, lacking)
        notes.append(note)
    if additions:
        amend(out, content, additions)
        notes += recorder.run(*content_of(out)["tests"]).coverage.lines()
    if missing:
        notes += ["Next: add these under fixtures, with real values, and run this command again."]
        notes += [f"  {line}" for line in yaml_text(missing).splitlines()]
    elif len(additions) < len(numbers):
        blanks = (
            f"replace each {FILL_IN}" if FILL_IN in as_text(file.fixtures) else "mend the inputs or fixtures"
        )
        notes += [f"Next: {blanks} in the file, and run this command again."]
    done = f"Added expectations to {out}" if additions else f"Left {out} as it was"
    return [f"{done}. Tests that had none: {len(numbers)}; filled in: {len(additions)}.", *notes]


def _attempt(test: Draft, recorder: Recorder, may_do_nothing: bool) -> tuple[Draft, str, Data]:
    """Give the keys to add to a test, a sentence about it, and skeletons of the fixtures that it lacks."""
    name = f"The test {quote(test['name'])}"
    try:
        keys = recorder.expectations(test, may_do_nothing)
    except NotRecorded as problem:
        return {}, f"{name} expects nothing yet. {problem}", recorder.lacking(test, problem.trace)
    except InputError as problem:
        return {}, f"{name} expects nothing yet. {problem}", {}
    acts = any(each.get("values", {}).get("method") not in READING_METHODS for each in keys["expect"])
    acts = acts or keys.get("parameters", {}).keys() - set(recorder.engine.workflow.starts)
    idle = "" if acts else ", which is to send and write nothing"
    return keys, f"{name} expects what the workflow does now{idle}. Check that it is right.", {}
