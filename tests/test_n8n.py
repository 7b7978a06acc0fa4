import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exports import CHECKERS, errors, fields, found, n8n, step
from flowassay.platforms.drawing import drawings
from flowassay.platforms.rules import RULES
from test_static_checks import damaged

A, B = step("a"), step("b")
AGENT, MODEL = step("agent", ".agent", 2, promptType="define", text="Hi"), step("model", ".lmChatOpenAi")
HOOK = step("hook", "webhook", 2, responseMode="responseNode")


def if_node(left="={{ $json.amount }}", type="number", operation="gt", right=5, **group):
    condition = {"leftValue": left, "rightValue": right, "operator": {"type": type, "operation": operation}}
    return step(
        "if",
        "if",
        2.2,
        conditions={"combinator": "and", "conditions": [condition], "options": {"typeValidation": "strict"}}
        | group,
    )


def deciding(**keys):
    return n8n([if_node(**keys), A, B], "go if a", "if:1 b")


def batches(version, body, done):
    return n8n(
        [step("split", "splitInBatches", version), A, B], f"go split:{body} a split", f"split:{done} b"
    )


def reading(expression, *paths, nodes=()):
    return n8n([A, fields("read", value=expression), *nodes], *(paths or ["go a read"]))


def script(text, **keys):
    return n8n([A, step("read", "code", 2, **({"jsCode": text} | keys))], "go a read")


def merging(order, **parameters):
    return n8n([A, step("merge", "merge", 3, **parameters)], "go merge", "a merge/1", order=order)


SOUND = {
    "a note": n8n([A, step("memo", "stickyNote", content="Uses {{ $json.x }}")], "go a"),
    "a model under its agent": n8n([AGENT, MODEL], "go agent", "model:ai_languageModel agent"),
    "nested sub-nodes": n8n(
        [
            AGENT,
            MODEL,
            step("store", ".vectorStoreInMemory"),
            step("embed", ".embeddingsOpenAi", key="={{ $('go').item.json.key }}"),
        ],
        "go agent",
        "model:ai_languageModel agent",
        "embed:ai_embedding store:ai_tool agent",
    ),
    "batches in version 3": batches(3, 1, 0),
    "batches in version 2": batches(2, 0, 1),
    "an expression": reading("={{ $json.city }} {{ $('a').item.json.town }} {{ $node[\"a\"].json.x }}"),
    "a name in a string or a comment": script(
        "// $('gone')\nconst s = \"$('gone')\".replace(/'/g, ''); return $('a').all();"
    ),
    "cheerio's dollar": script("const $ = $json.cheerio.load($json.page); return $('div');"),
    "a guarded read": reading(
        "={{ $('a').isExecuted ? $('a').item.json.x : 0 }}", "go if a read", "if:1 read", nodes=[if_node()]
    ),
    "a read after a merge": reading(
        "={{ $('a').item.json.x }}", "go a merge read", "go b merge/1", nodes=[B, step("merge", "merge", 3)]
    ),
    "a merge in the legacy order": merging(None, mode="combine", combineBy="combineByPosition"),
    "two triggers": n8n([A, B, step("daily", "scheduleTrigger")], "go a", "daily b"),
    "an MCP trigger": n8n(
        [A, step("mcp", ".mcpTrigger"), step("tool", "gmailTool")], "go a", "tool:ai_tool mcp"
    ),
    "polling": n8n([if_node(), A, B], "go a if b", "if:1 a"),
    "an error output": n8n([step("a", beside={"onError": "continueErrorOutput"}), B], "go a:1 b"),
    "loose types": deciding(right="5", options={"typeValidation": "loose"}),
    "a response": n8n([A, HOOK, step("reply", "respondToWebhook")], "go a", "hook reply"),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_exports_have_no_finding(name):
    assert found(SOUND[name]) == set()


BY_ID = n8n([A]) | {"connections": {"id-1": {"main": [[{"node": "a"}]]}}}
BY_ID["nodes"][0]["id"] = "id-1"
BROKEN = [
    ("open-loop", "split", batches(3, 0, 1)),
    ("open-loop", "split", batches(2, 1, 0)),
    ("open-loop", "split", n8n([step("split", "splitInBatches", 3), A, B], "go split:1 a", "split b")),
    ("dangling-edge", "a", n8n([A], "go a gone")),
    ("dangling-edge", "go", BY_ID),
    ("duplicate-id", "a", n8n([A, A], "go a")),
    ("unknown-branch", "a", n8n([A, B], "go a:1 b")),
    ("unknown-branch", "if", n8n([if_node(), A], "go if:2 a")),
    (
        "unknown-branch",
        "route",
        n8n([step("route", "switch", 3, mode="expression", numberOutputs=2), A], "go route:2 a"),
    ),
    ("illegal-edge", "agent", n8n([AGENT, MODEL], "go agent", "model agent")),
    ("illegal-edge", "a", n8n([A], "go a/1")),
    ("missing-input", "agent", n8n([AGENT], "go agent")),
    ("missing-input", "merge", merging("v1", mode="chooseBranch")),
    ("unreachable-node", "a", n8n([A, B], "a b")),
    ("no-trigger", "", n8n([A, B], "a b") | {"nodes": [A, B]}),
    ("no-result", "hook", n8n([A, HOOK], "go a", "hook a")),
    ("missing-parameter", "get", n8n([step("get", "httpRequest", 4.2)], "go get")),
    ("unknown-variable", "read", reading("={{ $('A').item.json.x }}")),
    ("unknown-variable", "read", reading('={{ $items("gone", 0)[0].json.x }}')),
    ("unknown-variable", "read", script("return [{text: `Hi ${$('gone').first().json.name}`}];")),
    ("unknown-variable", "read", script("", language="python", pythonCode="return _('gone').all()")),
    ("not-upstream", "read", reading("={{ $('a').first().json.x }}", "go read a")),
    ("not-upstream", "read", reading("={{ $('a').item.json.x }}", "go a", "go read")),
    (
        "not-upstream",
        "read",
        reading("={{ $('a').first().json.x }}", "go if a", "if:1 read", nodes=[if_node()]),
    ),
    ("malformed-reference", "read", reading("Hello {{ $json.city }}")),
    ("malformed-reference", "read", reading("=$json.city")),
    ("unreachable-node", "b", n8n([step("wait", "wait"), A, B], "go wait", "b a")),
    ("value-type", "if", deciding(type="boolean", operation="true", right="")),
    ("value-type", "if", deciding(type="array", operation="lengthGt")),
    ("unknown-operator", "if", deciding(operation="larger")),
    ("unknown-operator", "if", deciding(combinator="all")),
    ("value-type", "if", deciding(right="5")),
    ("operator-type", "if", n8n([fields("set", amount="7"), if_node(), A], "go set if a")),
    ("unknown-node-type", "a", n8n([step("a", "sendSlack")], "go a")),
]


@pytest.mark.parametrize(("rule", "node", "export"), BROKEN, ids=[each[0] for each in BROKEN])
def test_errors(rule, node, export):
    assert (rule, node) in errors(export)


DOUBTFUL = [
    ("unwired-branch", "if", n8n([if_node(), A, B], "go if a", "if b")),
    ("malformed-reference", "read", reading("$json.city")),
    ("malformed-reference", "read", reading("An expression looks like {{ $json.city }}")),
    ("malformed-reference", "read", reading("={{ $json.city")),
    (
        "misplaced-setting",
        "get",
        n8n([step("get", "httpRequest", 4.2, url="http://127.0.0.1/", retryOnFail=True)], "go get"),
    ),
    ("orphan-node", "b", n8n([A, B], "go a")),
    ("not-upstream", "read", reading("={{ $('a').first().json.x }}", "go a", "go read")),
    (
        "skipped-variable",
        "read",
        reading("={{ $('a').item.json.x }}", "go if a read", "if:1 read", nodes=[if_node()]),
    ),
    (
        "unknown-variable",
        "read",
        n8n([fields("set", town="Bonn"), fields("read", x="={{ $json.city }}")], "go set read"),
    ),
    ("unknown-variable", "b", n8n([step("b", beside={"disabled": True}, x="={{ $('gone').item }}")], "go b")),
]


@pytest.mark.parametrize(("rule", "node", "export"), DOUBTFUL, ids=[each[0] for each in DOUBTFUL])
def test_what_is_doubtful_is_one_warning(rule, node, export):
    assert found(export) == {("warning", rule, node)}


@settings(max_examples=400)
@given(st.data())
def test_no_damage_crashes_the_reader(data):
    export = damaged(data, data.draw(st.sampled_from(list(SOUND.values()))))
    checked = CHECKERS["n8n"].check_answer(json.dumps(export))
    assert {each.code for each in checked.findings} <= RULES.keys()
    assert checked.findings or drawings(checked.workflow)
