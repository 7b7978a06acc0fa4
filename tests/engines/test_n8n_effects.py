"""A test that is drafted from a working export fails after an edit that changes what the export does."""

import json

import pytest
import yaml
from building import MODEL, code, flow, located, mapped, slack

import flowassay
from exports import step
from flowassay.platforms.unit.drafting import write_draft

BOOK, OTHER_BOOK = (
    "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms",
    "1CxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upmt",
)
TOKEN, KEY, COOKIE = "tok9fQ27xLm04ZpA81vvB3", "opensesame", "c00k1e-crumbs"
FILE = (
    "return [{ json: {}, binary: { data: { data: 'YSxi', mimeType: 'text/csv', fileName: 'order.csv' } } }]"
)
ID = "={{ $('Order').first().json.body.id }}"


def sending(**headers):
    listed = [{"name": name.replace("_", "-"), "value": value} for name, value in headers.items()]
    return {"sendHeaders": True, "headerParameters": {"parameters": listed}}


def orders():
    secrets = {"Authorization": f"Bearer {TOKEN}", "X_Api_Key": KEY, "Cookie": f"sid={COOKIE}"}
    body = {"sendBody": True, "bodyParameters": {"parameters": [{"name": "copy", "value": TOKEN}]}}
    row = {"columns": mapped({"order": ID})}
    attached = {"attachmentsUi": {"attachmentsBinary": [{"property": "data"}]}, "replyTo": "desk@x.example"}
    nodes = [
        step("Order", "webhook", 2, httpMethod="POST", path="orders"),
        step(
            "Rates", "httpRequest", 4.2, url="https://rates.example/now?to=eur", **sending(X_Region="north")
        ),
        step(
            "Book",
            "httpRequest",
            4.2,
            method="POST",
            url="https://erp.example/orders",
            **sending(X_Tenant="acme", **secrets),
            **body,
        ),
        step(
            "Log",
            "googleSheets",
            4.7,
            operation="append",
            documentId=located(BOOK, "id"),
            sheetName=located("gid=0", "list") | {"cachedResultName": "Orders"},
            **row,
        ),
        step(
            "Deal",
            "airtable",
            2.1,
            operation="create",
            base=located("appOne", "id"),
            table=located("Deals", "id"),
            **row,
        ),
        step("Store", "postgres", 2.6, schema=located("public"), table=located("orders"), **row),
        code(FILE, "File"),
        step(
            "Mail",
            "gmail",
            2.1,
            sendTo="ann@x.example, bo@x.example",
            subject="Order",
            message=ID,
            options=attached | {"bccList": "cy@x.example"},
        ),
        code(FILE, "Again"),
        step(
            "Post",
            "emailSend",
            2.1,
            fromEmail="shop@x.example",
            toEmail="di@x.example",
            subject="Copy",
            html="See the file.",
            options={"attachments": "data", "ccEmail": "ed@x.example"},
        ),
    ]
    pinned = {
        "Order": {"body": {"id": "A-17"}},
        "Rates": {"eur": 2},
        "Book": {"ok": True},
        "Deal": {"id": "r"},
    }
    return flow(nodes) | {"pinData": {name: [{"json": item}] for name, item in pinned.items()}}


def drafted(folder, export):
    (folder / "flow.json").write_text(json.dumps(export))
    return write_draft(folder / "flow.json", folder / "tests.yaml")


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    said = drafted(folder, orders())
    assert "expects what the workflow does now" in said, said
    return folder / "tests.yaml"


@pytest.fixture
def after(cli, draft, tmp_path):
    def edit(*changes, exit, tests=draft):
        text = json.dumps(orders())
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "edited.json").write_text(text)
        options = "--tests", tests, "--verbose", "--junit", tmp_path / "junit.xml"
        printed = cli("test", tmp_path / "edited.json", *options, exit=exit)
        for each in (printed, (tmp_path / "junit.xml").read_text(), draft.read_text()):
            assert not any(secret in each for secret in (TOKEN[:12], KEY, COOKIE)), each
        return printed

    return edit


def test_the_draft_passes_on_its_own_export(after):
    assert "passed: 1" in after(exit=0)


@pytest.mark.parametrize(
    ("changes", "node", "said"),
    [
        ((BOOK, OTHER_BOOK), "Log", f'the document is "{OTHER_BOOK}"; expected "{BOOK}"'),
        (("appOne", "appTwo"), "Deal", 'the document is "appTwo"; expected "appOne"'),
        ((", bo@x.example", "", "cy@x", "bo@x.example, cy@x"), "Mail", "is under bcc; expected to"),
        (("ccEmail", "bccEmail"), "Post", "is under bcc; expected cc"),
        (('[{"property": "data"}]', "[]"), "Mail", 'the attachments are []; expected ["order.csv"]'),
        (('"attachments": "data", ', ""), "Post", "the attachments are []"),
        (("desk@", "void@"), "Mail", 'the header reply-to is "void@x.example"'),
        (("acme", "other"), "Book", 'the header x-tenant is "other"; expected "acme"'),
        (("X-Api-Key", "X-Key"), "Book", "the header x-api-key is missing"),
        ((f"Bearer {TOKEN}", f"Bearer {TOKEN}x"), "Book", 'the header authorization is "Bearer [hidden-'),
        ((f'"{KEY}"', '"={{ `${$json.lost}` }}"'), "Book", 'the header x-api-key is "undefined"'),
        (("north", "south"), "Rates", 'the header x-region is "south"'),
        (("to=eur", "to=usd"), "Rates", "went to https://rates.example/now?to=usd"),
    ],
)
def test_an_edit_fails_and_names_its_node(after, changes, node, said):
    reason = after(*changes, exit=1).splitlines()[1]
    assert reason.startswith(f'    "{node}": ') and said in reason


def test_what_a_test_does_not_mention_is_not_checked(after, draft, tmp_path):
    file = yaml.safe_load(draft.read_text())
    del file["tests"][0]["exact"]
    expect = file["tests"][0]["expect"]
    expect[:] = [{key: each[key] for key in ("service", "target", "values")} for each in expect[1:]]
    (tmp_path / "plain.json").write_text(json.dumps(file))
    changes = BOOK, OTHER_BOOK, "acme", "b", "ccEmail", "bccEmail", '[{"property": "data"}]', "[]"
    after(*changes, exit=0, tests=tmp_path / "plain.json")


@pytest.mark.parametrize(
    ("headers", "exit"),
    [
        ({"X-API-Key": KEY, "x-debug": None}, 0),
        ({"x-api-key": f"{KEY}2"}, 1),
        ({"cookie": None}, 1),
    ],
)
def test_a_secret_that_a_test_gives_is_compared_and_not_shown(after, draft, tmp_path, headers, exit):
    file = yaml.safe_load(draft.read_text())
    file["tests"][0]["expect"][1]["headers"] = headers
    del file["tests"][0]["exact"]
    (tmp_path / "own.json").write_text(json.dumps(file))
    after(exit=exit, tests=tmp_path / "own.json")
    trace = flowassay.run_tests(tmp_path / "edited.json", file).verdicts[0].trace
    assert KEY not in repr(trace)


@pytest.mark.parametrize(
    "tab", [located("77", "id"), located(f"https://docs.google.com/spreadsheets/d/{BOOK}/edit#gid=77", "url")]
)
def test_a_draft_knows_a_tab_by_its_number(tmp_path, tab):
    place = {"documentId": located(BOOK, "id"), "sheetName": tab}
    drafted(
        tmp_path,
        flow([step("Log", "googleSheets", 4.7, operation="append", columns=mapped({"a": "b"}), **place)]),
    )
    (verdict,) = flowassay.run_tests(tmp_path / "flow.json", tmp_path / "tests.yaml").verdicts
    assert verdict and [(each.document, each.values) for each in verdict.trace.effects] == [
        (BOOK, {"a": "b"})
    ]


def test_a_draft_expects_a_models_text_by_its_prompt(tmp_path):
    ask = step("Ask", ".chainLlm", 1.5, promptType="define", text="Sum this up:\nThe lamp is broken.")
    nodes = [ask, MODEL, slack("Tell", "#desk", "=Summary: {{ $json.text }}")]
    drafted(tmp_path, flow(nodes, "go > Ask > Tell", "model:ai_languageModel > Ask"))
    (test,) = yaml.safe_load((tmp_path / "tests.yaml").read_text())["tests"]
    told = {"reads": "Summary: [AI text]", "ai_from": ["The lamp is broken."]}
    assert test["expect"] == [{"service": "message", "target": "#desk", **told}] and "outputs" not in test


@pytest.mark.parametrize(
    ("node", "said"),
    [
        (code("throw new Error('no')", "It"), '"It" failed'),
        (step("It", "httpRequest", 4.2, url="https://a.example"), "no fixture has the URL"),
        (code("return []", "It"), "sends, writes and returns nothing"),
    ],
)
def test_a_run_that_shows_nothing_is_not_made_a_test(tmp_path, node, said):
    assert said in drafted(tmp_path, flow([node]))
    assert not flowassay.run_tests(tmp_path / "flow.json", tmp_path / "tests.yaml")


STARTED = {"message": "Workflow was started"}


@pytest.mark.parametrize(
    ("settings", "gets"),
    [
        ({}, STARTED),
        ({"options": {"responseData": "Thanks"}}, {"body": "Thanks"}),
        ({"options": {"responseData": '={"n": {{ 1 + 1 }}}'}}, {"n": 2}),
        ({"options": {"noResponseBody": True}}, {}),
        ({"responseMode": "lastNode", "options": {"responsePropertyName": "order"}}, {"id": 7}),
        ({"responseMode": "lastNode", "responseData": "firstEntryBinary"}, {"body": "a,b"}),
    ],
)
def test_outputs_are_what_a_webhooks_caller_gets(tmp_path, settings, gets):
    hook = step("Hook", "webhook", 2, httpMethod="POST", path="p", **settings)
    export = flow([hook, code(FILE.replace("json: {}", "json: { order: { id: 7 } }"))])
    (tmp_path / "flow.json").write_text(json.dumps(export))
    tests = {"tests": [{"name": "a", "outputs": {"order": {"id": 7}}}]}
    (verdict,) = flowassay.run_tests(tmp_path / "flow.json", tests).verdicts
    assert (verdict.status, verdict.trace.outputs, verdict.trace.status) == ("failed", gets, 200)
    assert ("answers at once" in verdict.reasons[0]) == ("responseMode" not in settings)


def test_a_respond_node_is_not_heard_by_a_caller_who_was_answered_at_once(tmp_path):
    reply = step("Reply", "respondToWebhook", 1, respondWith="json", responseBody='{"a": 1}')
    (tmp_path / "flow.json").write_text(json.dumps(flow([step("Hook", "webhook", 1, path="p"), reply])))
    (verdict,) = flowassay.run_tests(
        tmp_path / "flow.json", {"tests": [{"name": "a", "outputs": {"a": 1}}]}
    ).verdicts
    assert (verdict.status, verdict.trace.outputs) == ("failed", STARTED)
