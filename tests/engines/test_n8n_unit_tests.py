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


def test_a_draft_from_pinned_data_expects_what_the_logic_makes_of_it(run, tmp_path):
    pinned = {"Order": [{"json": {"body": {"id": "A", "total": 10}}}], "Rates": [{"json": {"eur": 2}}]}
    workflow = orders() | {"pinData": pinned | {"Convert": [{"json": {"eur": 999}}]}}
    assert 'No test took the branch true of "Large", to "Tell"' in run(workflow, None, "--draft")
    assert "outputs:\n    eur: 20\n" in (tmp_path / "tests.yaml").read_text()
    run(workflow)
    assert "eur is 5; expected 20" in run(orders("10 / $json.eur"), exit=1)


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


def hook(mode):
    return step("hook", "webhook", 2, httpMethod="POST", path="p", responseMode=mode)


@pytest.mark.parametrize(("mode", "exit"), [("lastNode", 0), ("responseNode", 1), ("onReceived", 1)])
def test_only_what_the_caller_gets_is_the_response(run, mode, exit):
    skipped = [step("reply", "respondToWebhook", 1.4)] * (mode == "responseNode")
    nodes = [hook(mode), code("return [{ a: 1 }]", "one"), when("if", "true"), *skipped]
    workflow = flow(nodes, "hook > one > if", *["if:1 > reply"] * len(skipped))
    printed = run(workflow, "tests: [{name: a, status: 200, outputs: {a: 1}}]", exit=exit)
    assert ("a is missing" in printed) == bool(exit)


def test_what_a_filter_discards_is_not_returned_and_a_disabled_node_does_not_run(run):
    discard = when("keep", "false") | {"type": "n8n-nodes-base.filter"}
    assert "passed: 1" in run(flow([code("return [{ a: 1 }]"), discard]), "tests: [{name: a, outputs: []}]")
    assert "did not run" in run(
        flow([step("off", beside={"disabled": True})]), 'tests: [{name: a, runs: ["off"]}]', exit=1
    )


def test_a_file_is_returned_as_its_text(run):
    reply = step("reply", "respondToWebhook", 1.4, respondWith="binary")
    workflow = flow(
        [hook("responseNode"), code("return [{ id: 'A-2' }]"), step("csv", "convertToFile", 1.1), reply]
    )
    assert "passed: 1" in run(workflow, "tests: [{name: a, outputs: {body: {mentions: [A-2]}}}]")


@pytest.mark.parametrize(
    ("links", "said"), [(["Lookup:ai_tool > Agent"], '"Lookup" failed'), ([], "no tool Lookup")]
)
def test_an_agents_broken_or_missing_tool_fails(run, links, said):
    agent = step("Agent", ".agent", 1.7, promptType="define", text="Where is it?")
    nodes = [agent, MODEL, step("Lookup", "httpRequestTool", 4.2, url="shop.example")]
    workflow = flow(nodes, "go > Agent", "model:ai_languageModel > Agent", *links)
    assert said in run(workflow, "tests: [{name: a, ai: [{tools: {Lookup: {}}}], expect: []}]", exit=1)


def test_a_body_cannot_speak_for_its_request(run):
    body = {"sendBody": True, "specifyBody": "json", "jsonBody": '{"method": "POST"}'}
    workflow = flow([step("call", "httpRequest", 4.2, url="https://a.example", method="PUT", **body)])
    tests = "tests: [{name: a, expect: [{service: http, target: 'https://a.example', values: VALUES}]}]"
    assert "passed: 1" in run(workflow, tests.replace("VALUES", "{method: PUT, body: {method: POST}}"))
    assert 'method is "PUT"' in run(workflow, tests.replace("VALUES", "{method: POST}"), exit=1)
    assert "owner is missing" in run(workflow, tests.replace("VALUES", "{owner: null}"), exit=1)


@pytest.mark.parametrize(
    ("test", "exit", "said"),
    [
        ("ai: [{text: ok}], outputs: {text: {ai_from: [lamp]}}", 0, "passed: 1"),
        ("ai: [{text: ok}], outputs: {text: {ai_from: [sofa]}}", 1, "no LLM text"),
        ("ai: [{when: sofa, text: a}, {text: ok}], outputs: {text: ok}", 3, 'No prompt contained "sofa"'),
        ("fail: [{service: llm, target: Ask}], stops_at: Ask", 0, "passed: 1"),
        ("fail: [{service: llm, target: go}], stops_at: Ask", 2, "no node that asks a model"),
    ],
)
def test_what_a_test_says_of_a_model_is_held_to(run, test, exit, said):
    ask = step("Ask", ".chainLlm", 1.5, promptType="define", text="Where is my lamp?")
    workflow = flow([ask, MODEL], "go > Ask", "model:ai_languageModel > Ask")
    assert said in run(workflow, f"tests: [{{name: a, {test}}}]", exit=exit)
