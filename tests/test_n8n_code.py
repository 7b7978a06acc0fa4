"""n8n's expressions, Code nodes, and the settings with which its nodes throw. None needs the descriptions."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exports import CHECKERS, errors, fields, found, n8n, step
from flowassay.platforms.javascript import syntax_fault
from test_n8n import AGENT, MODEL, A, reading, script

CASES = Path(__file__).with_name("n8n_cases")
EACH = {"mode": "runOnceForEachItem"}


def alone(type, version=1, /, **parameters):
    return n8n([step("it", type, version, **parameters)], "go it")


def request(**parameters):
    return alone("httpRequest", 4.2, **{"url": "https://shop.example"} | parameters)


def posting(body):
    return request(sendBody=True, specifyBody="json", jsonBody=body)


def sheet(operation, **columns):
    document = {"__rl": True, "mode": "id", "value": "a"}
    return alone("googleSheets", 4.5, operation=operation, documentId=document, columns=columns)


def scheduled(cron):
    rule = {"interval": [{"field": "cronExpression", "expression": cron}]}
    return n8n([A, step("it", "scheduleTrigger", 1.2, rule=rule)], "go a", "it a")


def answered(trigger, *between):
    path = " ".join(["it", *(each["name"] for each in between), "reply"])
    return n8n([A, trigger, *between, step("reply", "respondToWebhook", 1.1)], "go a", path)


@pytest.mark.parametrize(
    "text",
    [
        "={{ $json.a?.b ?? 1_000n }} and {{ $json.tags.map(({name}) => `#${name}`).join() }}",
        "={{ { a: { b: $now.toISO() } } }}",
        "={{ $if($json.a, DateTime.now(), $ifEmpty($vars.x, Math.max(1, 2))) }}",
        "={{ (() => { const x = /(?<y>\\p{L})'/u; return x.test($input.item.json.a) })() }}",
        "=Write \\{{ like this, or {{ $('a').first().json.x }} {{ $('a').all().length }}",
        "={{ $('a').item.json.x /* $('gone') */ }} {{ $('\\u0061').item.binary }}",
        "Hello {{ name }}",
    ],
)
def test_sound_expressions(text):
    assert found(reading(text)) == set()


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("script-syntax", "={{ $json.a.trim( }}"),
        ("script-syntax", "={{ $json.a }"),
        ("script-syntax", "={{ $json.first name }}"),
        ("script-syntax", "={{ JSON.stringify({a: {b: 1}}) }}"),
        ("script-syntax", "={{ if ($json.a) { 1 } }}"),
        ("script-syntax", "={{ }}"),
        ("undefined-name", "={{ json.a }}"),
        ("undefined-name", "={{ $json.first-name }}"),
        ("undefined-name", "={{ $('a').json.x }}"),
        ("undefined-name", "={{ $('a').first.json.x }}"),
        ("undefined-name", "={{ $('a').item().json.x }}"),
        ("undefined-name", "={{ $('a').item.x }}"),
        ("undefined-name", "={{ $input.all().json }}"),
        ("undefined-name", "={{ $node['a'].first().json }}"),
        ("unknown-variable", "={{ $(`gone`)?.item.json.x }}"),
    ],
)
def test_broken_expressions(code, text):
    assert errors(reading(text)) == {(code, "read")}


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("for (const [i, {json: j = {}}] of items.entries()) { total = i + j.n }\nreturn {total}", {}),
        ("class A { #x = 1; static { } }\nawait this.helpers.x(new A());\nreturn $input.all()", {}),
        ("function f(a, ...b) { return 'x' + a + b }\nreturn items.map(i => ({json: {n: f(i)}}))", {}),
        ("if (typeof fetch === 'undefined') return [];\nreturn [{a: 1, b: 2}]", {}),
        ("throw new Error('stop')", {}),
        ("// $input.all()\nif (!item.json.a) return null;\nreturn {json: $json, extra: 1}", EACH),
        ("", {"language": "python", "pythonCode": "# _('gone')\nreturn [each for each in _items]"}),
    ],
)
def test_sound_code(text, keys):
    assert found(script(text, **keys)) == set()


@pytest.mark.parametrize(
    ("code", "text", "keys"),
    [
        ("script-syntax", "const a = 1; const a = 2; return []", {}),
        ("script-syntax", "const a: number = 1; return []", {}),
        ("script-syntax", "import fs from 'fs'; return []", {}),
        ("script-syntax", "return [{a: /(/}]", {}),
        ("script-syntax", "", {"language": "python", "pythonCode": "if x\n  return []"}),
        ("missing-parameter", "", {"code": "return []"}),
        ("undefined-name", "return item", {}),
        ("undefined-name", "return items[0]", EACH),
        ("undefined-name", "return [await fetch('x')]", {}),
        ("refused-setting", "return $input.first()", EACH),
        ("wrong-return", "items.map(each => { return each })", {}),
        ("wrong-return", "return 'done'", {}),
        ("wrong-return", "if (!items.length) return []; const rows = items", {}),
        ("wrong-return", "return JSON.stringify(items)", {}),
        ("wrong-return", "return [1, 2]", {}),
        ("wrong-return", "const rows = []; return [{json: rows}]", {}),
        ("wrong-return", "return items.map(each => ({json: each.json, extra: 1}))", {}),
        ("wrong-return", "const rows = []; rows.push(item); return rows", EACH),
        ("wrong-return", "if ($json.a) { return [item] } else { return $json.b.map(String) }", EACH),
    ],
)
def test_broken_code(code, text, keys):
    assert errors(script(text, **keys)) == {(code, "read")}


def test_a_fault_that_only_some_runs_meet_is_a_warning():
    assert found(script("if (!$json.a) return []; return item", **EACH)) == {
        ("warning", "wrong-return", "read")
    }
    assert found(script("try { axios.get() } catch {} return []")) == {("warning", "undefined-name", "read")}


def test_what_depends_on_the_server_is_a_warning():
    assert found(script("return require('axios').get()")) == {("warning", "refused-setting", "read")}
    for language, severity in (("python", "warning"), ("pythonNative", "error")):
        export = script("", language=language, pythonCode="return _input.all()")
        assert found(export) == {(severity, "undefined-name", "read")}


def test_a_syntax_error_names_its_line():
    [finding] = CHECKERS["n8n"].check(script("const a = 1;\nconst b = [1, 2;\nreturn []")).findings
    assert "in line 2" in finding.message


def test_code_is_never_run():
    assert syntax_fault("}); throw new SyntaxError('ran'); (function () {") is None


@pytest.mark.parametrize(
    "text", ["(" * 90_000 + ")" * 90_000, "a" + ".b" * 9_000, "{{" * 90_000, "\0\ud800"], ids=len
)
def test_extreme_code_is_survived(text):
    assert all(CHECKERS["n8n"].check(each).workflow for each in (script(text), reading(f"={{{{ {text} }}}}")))


@given(
    st.lists(
        st.sampled_from([*"$()[]{}.,'`\\=\n", "$input", "$node", "a", "'a'", "return ", "=>", "json", "item"])
    )
)
def test_no_text_crashes_the_parser(pieces):
    text = "".join(pieces)
    assert all(CHECKERS["n8n"].check(each).workflow for each in (script(text), reading(f"={{{{{text}}}}}")))


WAIT = step("wait", "wait", resume="webhook", responseMode="responseNode")
ACCEPTED = [
    request(url="={{ $json.base }}/a"),
    request(url="=http{{ $json.s }}://shop.example"),
    posting('={"a": {{ $json.a }}, "b": "x {{ $json.b }}", {{ $json.more }} }'),
    posting("={{ $json }}"),
    sheet("append", mappingMode="autoMapInputData"),
    sheet("update", value={"id": 1}, matchingColumns=["id"]),
    scheduled("30 0 8 * * MON-FRI"),
    answered(step("it", "webhook", 2, responseMode="=responseNode")),
    answered(step("it", "webhook", 2), WAIT),
    alone("aggregate", aggregate="aggregateAllItemData"),
]
REFUSED = [
    request(url="shop.example/stock"),
    request(url="=/orders/{{ $json.id }}"),
    posting("{'a': 1}"),
    posting('={"a": "{{ $json.a }}",}'),
    sheet("append", value={"id": 1}),
    sheet("update", value={"id": 1}),
    alone("googleSheets", 4.5, documentId="abc"),
    scheduled("every day"),
    scheduled("0 25 * * *"),
    answered(step("it", "webhook", 2, responseMode="lastNode")),
    answered(step("it", "formTrigger", 2.2, responseMode="responseNode")),
    alone("respondToWebhook", 1.1),
    alone("form"),
    alone("aggregate"),
    alone("sort"),
    n8n([step("it", ".chainLlm", 1.5, text="Name a fruit"), MODEL], "go it", "model:ai_languageModel it"),
    alone("wait", amount=-1),
    alone("merge", 3, mode="combine", joinMode="keepEverything"),
    alone("splitOut", fieldToSplitOut="a, b", options={"destinationFieldName": "c"}),
    alone("set", 3.4, assignments={"assignments": [{"name": "n", "type": "number", "value": "many"}]}),
    n8n([step("it", ".agent", 2), MODEL, fields("set", a="b")], "go set it", "model:ai_languageModel it"),
    n8n(
        [AGENT, MODEL, fields("set", a="b"), step("it", ".memoryBufferWindow", 1.3)],
        "go set agent",
        "model:ai_languageModel agent",
        "it:ai_memory agent",
    ),
]


@pytest.mark.parametrize("export", ACCEPTED)
def test_settings_that_n8n_accepts(export):
    assert found(export) == set()


@pytest.mark.parametrize("export", REFUSED)
def test_settings_with_which_n8n_throws(export):
    assert {node for _, node in errors(export)} == {"it"}


def test_a_webhooks_fields_are_under_body():
    def after_webhook(text):
        export = n8n([A, step("hook", "webhook", 2), step("b", x=text)], "go a", "hook b")
        return CHECKERS["n8n"].check(export).findings

    assert after_webhook("={{ $json.body.email }}") == []
    assert "body.email" in after_webhook("={{ $json.email }}")[0].fix


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("unused-responder", {("error", "refused-setting")}),
        ("each-item-returns-list", {("error", "wrong-return")}),
        ("parser-not-enabled", {("warning", "ignored-parameter")}),
        ("parked-optional-part", {("warning", "unreachable-node")}),
        ("spare-trigger-and-leftover", {("warning", "orphan-node"), ("warning", "dead-end")}),
        ("loop-as-first-item", {("warning", "open-loop")}),
    ],
)
def test_reported_cases(name, expected):
    assert {each[:2] for each in found(json.loads((CASES / f"n8n-{name}.json").read_text()))} == expected
