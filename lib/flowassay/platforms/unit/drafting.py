"""Writing a first test file for a workflow."""

import re
from pathlib import Path

from flowassay.errors import InputError
from flowassay.inputs.files import refuse_existing
from flowassay.inputs.yamlfiles import yaml_text
from flowassay.platforms.table import platform_for
from flowassay.platforms.unit.credentials import hider_for
from flowassay.platforms.unit.testfile import read_workflow

_OPENING = """\
# A draft. No test passes until it says what must happen. Run it to see what does happen, and then add:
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
    """Write a test for each trigger, with the data that the export has for it. Say what was written."""
    refuse_existing(out)
    if out.suffix.lower() == ".json":
        raise InputError(f"{out}: a draft is YAML, with comments. Give it a name that ends in .yaml.")
    graph, _ = read_workflow(workflow, catalogue)
    platform = platform_for(graph.catalogue)
    tests, pinned = platform.sample_tests(graph)
    if not tests:
        raise InputError(f"{workflow}: the workflow has no trigger, so no test can start it.")
    hider = hider_for(graph)

    def by_node(items: dict[str, object]) -> dict[str, object]:
        return {"nodes": {name: hider.data(each) for name, each in items.items()}}

    for test in tests:
        test |= {key: hider.data(test[key]) for key in ("input", "query", "headers") if key in test}
        test |= {"data": by_node(test["data"]["nodes"])} if "data" in test else {}
    text = yaml_text(({"fixtures": by_node(pinned)} if pinned else {}) | {"tests": tests})
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write(f"{_OPENING}{(platform.engine and platform.engine.guide) or _GUIDE}\n{text}")
    hidden = len(set(re.findall(r"hidden-\d+|\[key\]", text)))
    note = f" Values that could be credentials were replaced: {hidden}." if hidden else ""
    return f"Wrote {out}. Tests: {len(tests)}; nodes with pinned data: {len(pinned)}.{note}"
