"""Drafts of exports that have no pinned data, and the edits that they must catch."""

import json

import pytest
from building import code, flow, located, mapped

import flowassay
from exports import step
from flowassay.cli import main
from flowassay.platforms.unit.drafting import write_draft

SCRIPT = """const order = $('Hook').first().json.body;
const { rates } = $input.first().json;
return [{ id: order.id, eur: order.total * $json.rates.eur }]"""


def picked(value, name):
    return located(value, "list") | {"cachedResultName": name}


def export():
    place = {"documentId": located("book", "id"), "sheetName": picked("<YOUR_GID>", "Orders")}
    entry = {"path": "in", "authentication": "headerAuth", "responseMode": "lastNode"}
    task = {"workspace": "12", "name": "=Check {{ $('Convert').first().json.id }}"}
    nodes = [
        step("Hook", "webhook", 2, httpMethod="POST", **entry),
        step("Rates", "httpRequest", 4.2, url="https://rates.example/now"),
        code(SCRIPT, "Convert"),
        step(
            "Log",
            "googleSheets",
            4.7,
            operation="append",
            columns=mapped({"eur": "={{ $json.eur }}"}),
            **place,
        ),
        step("Passing_message", "discord", 2, authentication="webhook", content="Logged"),
        step("Task", "asana", 1) | {"parameters": task},
    ]
    return flow(nodes)


@pytest.fixture(scope="module")
def tests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    files = folder / "flow.json", folder / "tests.yaml"
    files[0].write_text(json.dumps(export()))
    assert "Next: put real values" in write_draft(*files)
    first = files[1].read_text()
    assert "eur: <fill in>" in first and "total: example" in first
    assert "Replace each <fill in>" in str(flowassay.run_tests(*files))
    files[1].write_text(first.replace("<fill in>", "2").replace("total: example", "total: 5"))
    assert "filled in: 1" in write_draft(*files)
    return files[1]


@pytest.fixture
def after(tests, tmp_path):
    def edit(old="", new="", tests=tests):
        (tmp_path / "edited.json").write_text(json.dumps(export()).replace(old, new))
        return flowassay.run_tests(tmp_path / "edited.json", tests)

    return edit


def test_the_filled_draft_passes(after):
    results = after()
    assert results and not results.coverage.unchecked


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"path": "in"', '"path": "out"', 'path is "out"'),
        ("headerAuth", "none", 'authentication is "none"'),
        ('"lastNode"', '"lastNode", "responseData": "allEntries"', "it is a list of 1"),
        ("<YOUR_GID>", "99", 'its target_id is "99"'),
        ('"Logged"', '"Logged", "options": {"username": "bot"}', 'username is "bot", and the test is exact'),
        ("json.id }}", "json.eur }}", 'name is "Check 10"'),
    ],
)
def test_an_edit_fails(after, old, new, said):
    results = after(old, new)
    assert results.status == "failed" and said in str(results)


def test_a_replaced_node_that_nothing_checks_is_named(after):
    file = {"fixtures": {"nodes": {"Rates": {}}}, "tests": [{"name": "a", "stops_at": "Convert"}]}
    assert 'A fixture replaces "Rates"' in after(tests=file).summary()
    file["tests"][0]["parameters"] = {"Convert": {"mode": "any"}}
    assert after(tests=file).status == "inconclusive"


@pytest.mark.parametrize(("name", "is_suggested"), [("Failing_message", False), ("Pasing_message", True)])
def test_only_a_slip_gets_a_suggestion(after, name, is_suggested):
    with pytest.raises(flowassay.InputError) as refusal:
        after(tests={"tests": [{"name": "a", "runs": [name]}]})
    assert ("Did you mean" in str(refusal.value)) == is_suggested


@pytest.mark.parametrize(
    "find",
    [
        step("Find", "mailchimp", 1, operation="getAll", list="1"),
        step("Find", "mailchimp", 1, {"onError": "continueRegularOutput"}, operation="getAll", list="1"),
        step("Find", "totp", 1),
    ],
)
def test_a_node_that_cannot_use_a_made_up_credential_is_inconclusive(tmp_path, find):
    (tmp_path / "flow.json").write_text(json.dumps(flow([find])))
    results = flowassay.run_tests(tmp_path / "flow.json", {"tests": [{"name": "a", "expect": []}]})
    assert results.status == "inconclusive" and "made-up credential" in str(results)


def test_an_installed_engine_asks_for_nothing(capsys):
    assert main(["engine", "install", "n8n"]) == 0
    assert capsys.readouterr().out.startswith("The n8n engine is already installed")
