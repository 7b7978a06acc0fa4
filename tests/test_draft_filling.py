"""`--draft` on a file that exists, and the keys that describe a text."""

import json
import re

import pytest

import flowassay
from flowassay.platforms.n8n.engine.database import columns_of
from flowassay.platforms.testing import fixtures
from flowassay.platforms.testing.markers import split_markers
from flowassay.platforms.testing.matching import FREE_TEXT_KEYS
from flowassay.platforms.testing.services import Services
from flowassay.platforms.unit.amending import amend
from flowassay.platforms.unit.drafting import write_draft
from flowassay.platforms.unit.testfile import content_of
from test_unit_tests import LARGE, orders
from workflows import flow, node

GIVEN = json.dumps(LARGE["input"])
FILES = {
    "block.yaml": f"# é😀\ntests:\n- name: a  # why\n  input: {GIVEN}  # so\n\n# next\n- name: b\n  skips: [tell]\n",
    "windows.yaml": f"\ufefftests:\r\n    -   name: a\r\n        input: {GIVEN}",
    "flow.yaml": f"tests: [{{name: a, input: {GIVEN},}}]  # end\n",
    "empty.yaml": f"tests:\n- name: a\n  expect:  # later\n  input: {GIVEN}\n  outputs: {{}}\n",
    "alias.yaml": f"tests:\n- name: a\n  input: &one {GIVEN}\n  comment: |\n    # text\n- name: b\n  input: *one\n",
    "tabs.json": json.dumps({"tests": [{"name": "a", "input": LARGE["input"]}]}, indent="\t"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_draft_only_adds_to_a_file(tmp_path, name):
    export, tests = tmp_path / "flow.json", tmp_path / name
    export.write_text(json.dumps(orders()))
    tests.write_bytes(FILES[name].encode())
    write_draft(export, tests)
    after = tests.read_bytes()
    characters = iter(after.decode())
    assert all(each in characters for each in FILES[name])
    assert flowassay.run_tests(export, tests, only="a")
    with pytest.raises(flowassay.InputError, match="every test has expectations"):
        write_draft(export, tests)
    assert tests.read_bytes() == after
    export.write_text(json.dumps(orders()).replace('"text": "', '"text": "Also: '))
    assert flowassay.run_tests(export, tests, only="a").status == "failed"


@pytest.fixture
def verdict(tmp_path):
    nodes = [
        node("hook", "webhook", path="/orders", fields={"id": "string"}),
        node("ask", "llm", prompt="Describe {{hook.id}} " + "at length " * 30),
        node("tell", "message", to="#orders", text="{{ask.text}} between {{ask.text}}"),
    ]
    (tmp_path / "flow.json").write_text(json.dumps(flow(nodes, "hook ask tell")))

    def judge(**told):
        test = {
            "name": "a",
            "input": {"id": "A-17"},
            "expect": [{"service": "message", "target": "#orders"} | told],
        }
        return flowassay.run_tests(tmp_path / "flow.json", {"tests": [test]}).verdicts[0]

    return judge


@pytest.mark.parametrize(
    ("key", "right", "wrong"),
    [
        ("mentions", ["between"], ["A-17"]),
        ("ai_from", ["A-17"], ["between"]),
        ("omits", ["A-17"], ["between"]),
        ("reads", ["[AI text]", "between  [AI text]"], "[AI text] between"),
    ],
)
def test_only_ai_from_sees_a_prompt(verdict, key, right, wrong):
    assert verdict(**{key: right}) and verdict(**{key: wrong}).status == "failed"


def test_a_printed_effect_with_a_models_text_passes_when_copied(verdict):
    printed = verdict().observed
    assert verdict(**json.loads(printed[printed.index("effects:") + 1].removeprefix("  - ")))


def test_a_marker_may_hold_others_or_be_cut():
    text = "a⟦AI text from: b⟦AI text from: c⟧⟦made-up⟧⟧d⟧⟦AI text from: e"
    assert split_markers(text) == (["a", "d⟧", ""], ["b⟦AI text from: c⟧⟦made-up⟧", "e"])


@pytest.mark.parametrize(
    "form", ["\n- name: a\n  outputs: {}  # end\n", " [{{outputs: {}, name: a}}]  # end\n"]
)
def test_comments_stay_in_a_key_that_they_emptied(tmp_path, form):
    (tests := tmp_path / "tests.yaml").write_text("tests:" + form.format("{ # was\n    # ok: false\n  }"))
    amend(tests, content_of(tests), {0: {"outputs": {"ok": True}}})
    assert content_of(tests) == {"tests": [{"name": "a", "outputs": {"ok": True}}]}
    assert re.findall("#.*", tests.read_text()) == ["# was", "# ok: false", "# end"]


def test_a_file_that_was_edited_during_the_run_keeps_the_edit(tmp_path):
    (tests := tmp_path / "tests.yaml").write_text(edited := "tests:\n- name: new\n- name: a\n")
    with pytest.raises(flowassay.InputError, match="the file is as it was"):
        amend(tests, {"tests": [{"name": "a"}]}, {0: {"expect": []}})
    assert tests.read_text() == edited


@pytest.mark.parametrize("key", FREE_TEXT_KEYS)
def test_a_column_whose_text_is_described_holds_text(key):
    row = fixtures.ExpectedEffect(service="database", target="notes", values={"note": {key: ["late"]}})
    services = Services(fixtures.Test(name="a", expect=[row]), {"database": {"notes": []}}, frozenset())
    assert columns_of(services, "database", "notes") == {"note": "text"}
