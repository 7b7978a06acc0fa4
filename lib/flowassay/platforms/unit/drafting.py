"""Writing a first test file for a workflow."""

import re
from contextlib import suppress
from pathlib import Path

from flowassay.errors import InputError, quote
from flowassay.inputs.files import refuse_existing
from flowassay.inputs.yamlfiles import yaml_text
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing.engine import NoEngine
from flowassay.platforms.testing.fixtures import Data
from flowassay.platforms.testing.masks import MASK
from flowassay.platforms.unit.recording import Draft, NotRecorded, Recorder
from flowassay.platforms.unit.running import engine_for
from flowassay.platforms.unit.testfile import read_workflow
from flowassay.platforms.unit.verdicts import printable

_OPENING = """\
# A draft. Where a test has expectations, they are what the workflow did when this was written, so check that they
# are right. A test without any cannot pass. Run it to see what happens, and then add:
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

    Say what was written.
    """
    refuse_existing(out)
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
    fixtures = by_node(pinned) | engine.empty_tables()
    notes = _record(tests, Recorder(workflow, catalogue, engine, fixtures))
    fixtures = {service: targets for service, targets in fixtures.items() if targets}
    text = yaml_text(({"fixtures": fixtures} if fixtures else {}) | {"tests": tests})
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write(f"{_OPENING}{engine.guide or _GUIDE}\n{text}")
    hidden = len(set(re.findall(rf"{MASK.pattern}|hidden-\d+", text)))
    note = f" Values that could be credentials were replaced: {hidden}." if hidden else ""
    opening = f"Wrote {out}. Tests: {len(tests)}; nodes with pinned data: {len(pinned)}.{note}"
    return "\n".join(map(printable, [opening, *notes]))


def _record(tests: list[Draft], recorder: Recorder) -> list[str]:
    """Give each test its expectations, where its run allows. Say what came of it."""
    try:
        recorder.engine.require()
    except NoEngine as problem:
        return ["The tests expect nothing yet, as the workflow could not be run.", *str(problem).splitlines()]
    notes, recorded = [], []
    for test in tests:
        with suppress(InputError):
            recorder.unpin_requests(test)
    for test in tests:
        try:
            test |= recorder.completed(test)
        except (NotRecorded, InputError) as problem:
            notes.append(f"The test {quote(test['name'])} expects nothing yet. {problem}")
        else:
            recorded.append(test)
            notes.append(
                f"The test {quote(test['name'])} expects what the workflow does now. Check that it is right."
            )
    return notes + (recorder.run(*recorded).coverage.lines() if recorded else [])
