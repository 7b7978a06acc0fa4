"""`flowassay test` on n8n itself."""

import json
import re
from pathlib import Path

import pytest
from building import MODEL, code, flow, slack, when

from exports import step

MANUAL = (Path(__file__).parents[2] / "docs/testing.md").read_text()
EXAMPLE = re.search(r"(?s)```yaml\n(.*?)```", MANUAL)[1]


def orders(total="$('Order').first().json.body.total * $json.eur"):
    body = "={{ { eur: $('Convert').first().json.eur } }}"
    nodes = [
        step("Order", "webhook", 2, httpMethod="POST", path="orders", responseMode="responseNode"),
        step("Rates", "httpRequest", 4.2, url="https://rates.example/latest"),
        code(f"return [{{ id: $('Order').first().json.body.id, eur: {total} }}]", "Convert"),
        when("Large", "$json.eur > 100"),
        slack("Tell", "#orders", "=Order {{ $json.id }}: {{ $json.eur }} EUR"),
        step("Reply", "respondToWebhook", 1.4, respondWith="json", responseBody=body),
    ]
    return flow(nodes, "Order > Rates > Convert > Large:0 > Tell > Reply", "Large:1 > Reply")


@pytest.fixture
def run(cli, tmp_path):
    def command(workflow, tests=None, *options, exit=0):
        (tmp_path / "flow.json").write_text(json.dumps(workflow))
        if tests:
            (tmp_path / "tests.yaml").write_text(tests)
        return cli("test", tmp_path / "flow.json", "--tests", tmp_path / "tests.yaml", *options, exit=exit)

    return command


def test_the_example_in_the_manual_passes_and_a_broken_workflow_fails_as_shown(run):
    assert "Branches taken: 2 of 2.\nTests: 3; passed: 3" in run(orders(), EXAMPLE)
    printed = run(orders("$('Order').first().json.body.total / $json.eur"), EXAMPLE, exit=1)
    assert re.search(r"(?s)```text\n(.*?)```", MANUAL)[1] == printed


def test_a_node_that_throws_is_named_with_its_input(run):
    printed = run(orders("$json.rates.eur"), EXAMPLE, exit=1)
    assert re.search(
        r'"Convert" failed: Cannot read properties of undefined.* input was {"eur": 0.5}', printed
    )


def test_a_missing_fixture_is_inconclusive(run):
    printed = run(orders(), "tests: [{name: a, expect: []}]", exit=3)
    assert '"Rates" cannot be run here: no fixture has the URL https://rates.example/latest' in printed


def test_a_draft_from_pinned_data_needs_only_its_expectations(run, tmp_path):
    pinned = {"Order": [{"json": {"body": {"id": "A", "total": 10}}}], "Rates": [{"json": {"eur": 2}}]}
    workflow = orders() | {"pinData": pinned | {"Convert": [{"json": {"eur": 999}}]}}
    run(workflow, None, "--draft")
    assert 'outputs: {"eur": 20}' in run(workflow, exit=3)
    printed = run(workflow, (tmp_path / "tests.yaml").read_text() + "  outputs: {eur: 20}\n")
    assert 'No test took the branch true of "Large", to "Tell"' in printed


def test_a_fixture_stands_in_for_an_agents_tool(run):
    nodes = [
        step("Agent", ".agent", 1.7, promptType="define", text="Where is it?"),
        step("Memory", ".memoryBufferWindow", 1.3, sessionIdType="customKey", sessionKey="a"),
        step("Lookup", ".toolWorkflow", 2.2, workflowId={"__rl": True, "mode": "id", "value": "7"}),
        MODEL,
    ]
    links = "model:ai_languageModel > Agent", "Memory:ai_memory > Agent", "Lookup:ai_tool > Agent"
    workflow = flow(nodes, "go > Agent", *links)
    assert '"Agent" cannot be run here' in run(workflow, "tests: [{name: a, expect: []}]", exit=3)
    tests = "tests: [{name: a, ai: [{tools: {Lookup: {id: 7}}}], outputs: {output: {ai_from: [Oslo]}}}]"
    assert '"Lookup" cannot be run here' in run(workflow, tests, exit=3)
    run(workflow, tests + "\nfixtures: {nodes: {Lookup: {city: Oslo}}}")
    assert "only tools" in run(workflow, tests + "\nfixtures: {nodes: {Memory: {}}}", exit=2)


def test_a_dropped_table_loses_its_rows(run):
    workflow = flow([step("drop", "postgres", 2.6, operation="executeQuery", query="DROP TABLE stock")])
    tests = "{fixtures: {database: {stock: [{sku: A}]}}, tests: [{name: a, expect: []}]}"
    assert "removed in database stock was not asked for" in run(workflow, tests, exit=1)


@pytest.mark.parametrize(("sent", "exit"), [("firstEntryJson", 1), ("allEntries", 0)])
def test_a_webhook_returns_the_items_that_it_is_set_to(run, sent, exit):
    hook = step("hook", "webhook", 2, httpMethod="POST", path="p", responseMode="lastNode", responseData=sent)
    tests = "tests: [{name: a, status: 200, outputs: [{a: 1}, {a: 2}]}]"
    printed = run(flow([hook, code("return [{ a: 1 }, { a: 2 }]", "two")]), tests, exit=exit)
    assert ("the number of items is 1" in printed) == bool(exit)
